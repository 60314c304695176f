//! How many changes a second the API takes from one client and from many, on SQLite.

use std::{
    net::{Ipv4Addr, SocketAddr},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use glacis_lab::{Api, Daemon, Host, api_config};
use serde_json::json;

pub(crate) const CLIENTS: u32 = 16;
pub(crate) const SECONDS: u64 = 5;
const LEAST_GAIN: f64 = 2.0;

/// The PTRs a second that `clients` set, each over its own connection to one of `replicas`. `address` gives a leased
/// address for a client and the number of its request.
pub(crate) fn ptr_rate(
    replicas: &[Api],
    clients: u32,
    address: impl Fn(u32, u32) -> Ipv4Addr + Sync,
) -> Result<f64> {
    let (start, address) = (Instant::now(), &address);
    let rename = move |client: u32| {
        let numbers = (0..).take_while(move |_| start.elapsed() < Duration::from_secs(SECONDS));
        replicas[client as usize % replicas.len()].put_all(numbers.map(move |number| {
            let name = format!("n{number}-of-{clients}.example.org");
            (format!("/v1/addresses/{}/ptr", address(client, number)), json!({"name": name}))
        }))
    };
    let count: usize = thread::scope(|scope| {
        let threads = Vec::from_iter((0..clients).map(|client| scope.spawn(move || rename(client))));
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a client panicked"))?)
            .sum::<Result<_>>()
    })?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

pub(crate) fn run() -> Result<()> {
    let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
    let mut daemon = Daemon::new(&Host::new("api")?, &api_config(listen))?;
    daemon.start()?;
    let operator = [daemon.operator(listen)?];
    let address = |client: u32, _| Ipv4Addr::new(203, 0, 113, 1 + client as u8);
    let rows = (0..CLIENTS).map(|client| {
        json!({"site": "ams", "country": "NL", "city": "Amsterdam", "pool": "203.0.113.0/24", "sku": "1x-l40s",
            "machine": format!("n{client}"), "customer": "acme", "address": address(client, 0)})
    });
    operator[0].post("/v1/import", json!({"rows": Vec::from_iter(rows)}))?;

    let (one, many) = (ptr_rate(&operator, 1, address)?, ptr_rate(&operator, CLIENTS, address)?);
    let gain = many / one;
    println!(
        "On SQLite, one client changes {one:.0} PTRs a second, and {CLIENTS} change {many:.0}: {gain:.1} times."
    );
    ensure!(gain >= LEAST_GAIN, "the target is {LEAST_GAIN} times");
    Ok(())
}
