//! What people see of floods, and do about them.

mod overrides;
mod reports;
mod rules;

use std::{
    iter,
    net::{IpAddr, Ipv4Addr},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::Result;
use glacis_lab::{Api, Counter, DEADLINE, Lab, Pace, Packet, Wire, glacis_binary, wait_for, wait_until};
use serde_json::Value;

/// Runs a client command on the router, with the token of `api`.
fn cli(lab: &Lab, api: &Api, line: &str) -> Result<Value> {
    let line = format!("env GLACIS_TOKEN={} {} {line} --json", api.token, glacis_binary()?.display());
    Ok(serde_json::from_str(&lab.router().host.run(&line)?)?)
}

fn wait_for_verdict(wire: &Wire, packet: &Packet, passes: bool) -> Result<()> {
    let frame = wire.ethernet.frame(packet);
    wait_until(&format!("passing to be {passes} for {packet:?}"), || Ok(wire.passes(&frame)? == passes))
}

/// Sends `packets` over and over for as long as `work` takes.
pub(crate) fn during_flood<T>(
    wire: &Wire,
    packets_per_second: u32,
    packets: &[Packet],
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let _turn = crate::floods::turn();
    let frames: Vec<_> = packets.iter().map(|packet| wire.ethernet.frame(packet)).collect();
    let (pace, stopped) = (Pace { packets_per_second, duration: DEADLINE * 2 }, AtomicBool::new(false));
    thread::scope(|scope| {
        let flood = scope.spawn(|| {
            wire.flood(pace, iter::repeat(&frames).flatten().take_while(|_| !stopped.load(Ordering::Relaxed)))
        });
        let stop = Stop(&stopped);
        let result = work();
        drop(stop);
        flood.join().expect("the flood does not panic").and(result)
    })
}

fn ntp_reply(from: IpAddr, to: IpAddr) -> Packet {
    Packet::udp((from, 123).into(), (to, 4444).into(), &[0xd7; 440])
}

/// Floods an IPv4 address with NTP replies, at three times their ceiling, for as long as `work` takes.
pub(crate) fn during_reflection<T>(lab: &Lab, target: IpAddr, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let reflectors = (0..1000).map(|number| Ipv4Addr::from_bits(0x6440_0000 + number * 4099));
    let packets: Vec<_> = reflectors.map(|reflector| ntp_reply(reflector.into(), target)).collect();
    during_flood(&lab.inbound_wire()?, 15_000, &packets, work)
}

/// Waits until the share of such a flood that gets past the filter is within `range`.
fn wait_for_share(lab: &Lab, range: std::ops::Range<f64>) -> Result<()> {
    let counter = Counter::inbound(&lab.router().uplink, "udp sport 123")?;
    wait_until(&format!("a share of {range:?} to pass"), || {
        let before = (counter.read()?.packets, lab.dropped()?);
        thread::sleep(Duration::from_millis(300));
        let (passed, dropped) = (counter.read()?.packets - before.0, lab.dropped()? - before.1);
        Ok(passed + dropped > 1000 && range.contains(&(passed as f64 / (passed + dropped) as f64)))
    })
}

/// Waits until the newest item of a list of attacks is as wanted.
fn wait_for_attack(api: &Api, path: &str, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
    wait_for(&format!("an attack in {path}"), || Ok(Some(api.get(path)?["items"][0].clone()).filter(&wanted)))
}
