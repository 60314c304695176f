//! How long a change takes from the API's reply to its effect. The time includes one run of `dig`, or one
//! connection.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use glacis_lab::{Connection, DOMAIN, Greeter, Internet, Lab, Packet, Tenant, wait_until};
use serde_json::{Value, json};

const ROUNDS: usize = 20;
const TARGET: Duration = Duration::from_secs(1);

pub(crate) fn run() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine, lease, api } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    let wire = lab.outbound_wire(&machine)?;
    println!("| Change | Median, ms | Worst of {ROUNDS}, ms |\n|---|--:|--:|");
    for (address, family, kind) in [(lease.address4(), "IPv4", "A"), (lease.address6(), "IPv6", "AAAA")] {
        let name = |round| format!("host{round}.acme.{DOMAIN}");
        measure(
            &format!("PTR, {family}"),
            |round| api.set_ptr(address, &name(round)),
            |round| lab.dig.wait_for_ptr(address, &name(round)),
        )?;
        measure(
            &format!("Forward record, {family}"),
            |round| {
                api.put(&format!("/v1/customers/acme/records/host{round}"), json!({"addresses": [address]}))
            },
            |round| lab.dig.wait_for(&format!("{} {kind}", name(round)), &[&address.to_string()]),
        )?;
        measure(
            &format!("Port 25 opened or closed, {family}"),
            |round| lab.operator.set_smtp(address, round % 2 == 0),
            |round| {
                // A connection that the closing overtakes would only wait for its greeting, so single SYNs go first.
                let syn = Packet::syn((address, 9).into(), (Internet::facing(address), 25).into());
                let syn = wire.ethernet.frame(&syn);
                wait_until("port 25 to change", || Ok(wire.passes(&syn)? == (round % 2 == 0)))?;
                machine.wait_for_dial(address, 25, [Connection::Greeted, Connection::Refused][round % 2])
            },
        )?;
    }
    Ok(())
}

fn measure(
    what: &str,
    change: impl Fn(usize) -> Result<Value>,
    wait_for_effect: impl Fn(usize) -> Result<()>,
) -> Result<()> {
    let mut times = Vec::new();
    for round in 0..ROUNDS {
        change(round)?;
        let start = Instant::now();
        wait_for_effect(round)?;
        times.push(start.elapsed());
    }
    times.sort();
    let (median, worst) = (times[ROUNDS / 2], times[ROUNDS - 1]);
    println!("| {what} | {} | {} |", median.as_millis(), worst.as_millis());
    ensure!(worst <= TARGET, "{what} took {worst:?}, and the target is {TARGET:?}");
    Ok(())
}
