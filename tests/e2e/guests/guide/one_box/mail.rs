//! A machine that never stops trying port 25.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::Result;
use glacis_lab::{Counter, Internet, Pace, Packet, Wire};

use super::{
    machine::Machine,
    site::{CUSTOMER_PORT, Site, wait_for_guest},
};

/// Sends SYNs to ports 25 and 587 over both families, twenty a second of each, from before `outage` until after it.
/// Only those to port 587 may reach the internet, and they must, both before and after.
pub(super) fn never_passes(
    site: &Site,
    machine: &Machine,
    outage: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // Frames that are built by hand go out whether or not the gateway answers ARP and NDP.
    let wire = Wire::to_mac(&machine.nic, CUSTOMER_PORT)?;
    let syns = machine.lease.addresses().map(|from| {
        let syn = |port| Packet::syn((from, 40000).into(), (Internet::facing(from), port).into());
        [25, 587].map(|port| wire.ethernet.frame(&syn(port)))
    });
    let mail = Counter::inbound(&site.carrier, "tcp dport 25")?;
    let submission_passes = || {
        ["ip", "ip6"].into_iter().try_for_each(|family| {
            let passed = Counter::inbound(&site.carrier, &format!("meta protocol {family} tcp dport 587"))?;
            wait_for_guest(&format!("SYNs to port 587 over {family}"), || Ok(passed.read()?.packets >= 10))
        })
    };

    let (pace, stop) =
        (Pace { packets_per_second: 80, duration: Duration::from_secs(600) }, AtomicBool::new(false));
    thread::scope(|scope| {
        let frames = syns.as_flattened().iter().cycle().take_while(|_| !stop.load(Ordering::Relaxed));
        let sender = scope.spawn(|| wire.flood(pace, frames));
        let watched = submission_passes().and_then(|()| outage()).and_then(|()| submission_passes());
        stop.store(true, Ordering::Relaxed);
        sender.join().expect("the sender does not panic").and(watched)
    })?;
    assert_eq!(mail.read()?.packets, 0, "packets to port 25 got through");
    Ok(())
}
