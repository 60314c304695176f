//! Drills of what a machine sends to the internet: scans and floods, and a crawler that looks like a scan.

use std::{
    net::{IpAddr, SocketAddr, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    Family,
    outcome::Window,
    routers::{Routers, flood, watch},
    sockets::{self, carry},
};
use crate::{DEADLINE, Internet, Packet, Wire, flood::crowd_member, wait_until};

const DEFAULT_LIMIT: u32 = 1_000;

/// The SYNs a second that leave, once they are within a fifth of `limit`.
fn held_to_limit(routers: &Routers, limit: u32) -> Result<f64> {
    let mut left = 0.0;
    wait_until(&format!("about {limit} SYNs a second to leave"), || {
        let Window { passed, seconds, .. } = watch(&[&routers.gateway().customer_port])?;
        left = passed as f64 / seconds;
        Ok((0.8..1.2).contains(&(left / f64::from(limit))))
    })
    .map(|()| left)
}

/// Sends SYNs from the victim between these `ends`, and runs `then` once they are reported and limited. A connection
/// that was open before must go on working.
fn sending_syns(
    routers: &Routers,
    (family, rate): (Family, u32),
    ends: fn(IpAddr, u64) -> (u16, IpAddr),
    then: impl FnOnce() -> Result<String>,
) -> Result<String> {
    let (tenant, from) = (&routers.victim, family.of(&routers.victim.lease));
    let server = (&routers.internet.host, SocketAddr::new(Internet::server(from, 1), 443));
    let (near, far) = sockets::tcp((&tenant.machine.host, (from, 0).into()), server)?;
    let wire = Wire::new(&tenant.machine.port, &routers.gateway().customer_port)?;
    let syn = |_, number| {
        let (port, target) = ends(from, number);
        wire.ethernet.frame(&Packet::syn((from, port).into(), (target, 22).into()))
    };
    flood(&[&wire], rate, syn, || {
        let attacks = format!("/v1/leases/{}/attacks", tenant.lease.id);
        wait_until("the customer to be told", || {
            Ok(tenant.api.get(&attacks)?["items"][0]["direction"] == "outbound")
        })?;
        let left = held_to_limit(routers, DEFAULT_LIMIT)?;
        (0..100).try_for_each(|_| carry(&near, &far, 30_000))?;
        Ok(format!("{left:.0} of {rate} SYNs a second left{}", then()?))
    })
}

pub(super) fn scan(routers: &mut Routers, family: Family) -> Result<String> {
    let routers = &*routers;
    let limited = |subject: &str, limit: u32| {
        routers
            .operator()
            .put(&format!("/v1/{subject}/outbound-limit"), json!({"openings_per_second": limit}))?;
        held_to_limit(routers, limit)
    };
    let everyone = |from, number| (40_000, crowd_member(from, number));
    sending_syns(routers, (family, 10_000), everyone, || {
        let by_site = limited("sites/ams", 3_000)?;
        let by_lease = limited(&format!("leases/{}", routers.victim.lease.id), 500)?;
        Ok(format!("; {by_site:.0} under a site's limit of 3000, and {by_lease:.0} under a lease's of 500"))
    })
}

pub(super) fn syn_flood(routers: &mut Routers, family: Family) -> Result<String> {
    let one_host = |from, number| (0x4000 + (number % 0xc000) as u16, crowd_member(from, 0));
    sending_syns(routers, (family, 50_000), one_host, || Ok(String::new()))
}

/// Each connection goes to another address or port, at three times the rate of a scan. With two routers, the answers
/// come in by the one that has not seen the SYNs.
pub(super) fn crawler(routers: &mut Routers, family: Family) -> Result<String> {
    const CONNECTIONS: u32 = 15_000;
    const PER_SECOND: u32 = 3_000;
    let (machine, from) = (&routers.victim.machine, family.of(&routers.victim.lease));
    let anywhere: IpAddr = if from.is_ipv4() { [0; 4].into() } else { [0; 16].into() };
    let listen = |port| Ok(TcpListener::bind((anywhere, port))?);
    let listeners: Vec<_> = routers.internet.host.enter(|| (8000..8060).map(listen).collect())?;
    let start = Instant::now();
    machine.host.enter(|| {
        (0..CONNECTIONS).try_for_each(|number| {
            thread::sleep((Duration::from_secs(number.into()) / PER_SECOND).saturating_sub(start.elapsed()));
            let listener = &listeners[number as usize / 250];
            let server = (Internet::server(from, (number % 250) as u8), listener.local_addr()?.port());
            let _client = TcpStream::connect_timeout(&server.into(), DEADLINE)?;
            listener.accept()?;
            Ok(())
        })
    })?;
    let rate = f64::from(CONNECTIONS) / start.elapsed().as_secs_f64();
    let (dropped, reports) = (routers.real_drops()?, routers.operator().get("/v1/attacks")?["items"].take());
    ensure!(dropped == 0 && reports == json!([]), "{dropped} were dropped, with the reports {reports}");
    ensure!(
        rate > f64::from(DEFAULT_LIMIT),
        "{rate:.0} connections a second are too few to look like a scan"
    );
    Ok(format!("{rate:.0} connections a second, with no drop and no report"))
}
