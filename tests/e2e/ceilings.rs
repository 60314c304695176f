//! The kernel's ceilings on traffic that a machine did not ask for.

use std::net::IpAddr;

use anyhow::{Context, Result};
use glacis_lab::{Lab, Reflection, Tenant, wait_until};
use serde_json::Value;

/// The defaults for UDP from amplifier ports, at a 1 Gbit/s port.
const PACKETS_PER_SECOND: f64 = 5000.0;
const BITS_PER_SECOND: f64 = 20e6;
const BURST_SECONDS: f64 = 0.1;

/// Floods `target`, and checks that no more than the ceiling passed. Returns the share of it that did.
pub(crate) fn flood_to_ceiling(lab: &Lab, target: IpAddr, payload: usize) -> Result<f64> {
    let flood @ Reflection { sent, passed, frame_bytes } = lab.router().reflect(target, payload)?;
    let rate = PACKETS_PER_SECOND.min(BITS_PER_SECOND / 8.0 / frame_bytes as f64);
    let ceiling = rate * (sent.elapsed.as_secs_f64() + BURST_SECONDS);
    assert!(sent.packets as f64 > 1.5 * ceiling, "the flood was too weak to tell: {flood:?}");
    // The kernel's clock ticks coarsely, and each CPU holds a few tokens.
    assert!(passed as f64 <= ceiling * 1.05, "the ceiling for {target} is {ceiling:.0}: {flood:?}");
    Ok(passed as f64 / ceiling)
}

#[test]
#[ignore = "needs root"]
fn a_reflection_flood_is_cut_to_its_ceiling_in_packets_and_in_bytes() -> Result<()> {
    let lab = Lab::start()?;
    let tenants = [lab.tenant("small")?, lab.tenant("large")?];
    for (Tenant { lease, api, .. }, payload) in tenants.iter().zip([48, 1400]) {
        let before = lab.dropped()?;
        for address in lease.addresses() {
            flood_to_ceiling(&lab, address, payload)?;
        }
        let (mut dropped, mut reported) = (0, Value::Null);
        wait_until("the API to report the drops that the driver counted", || {
            dropped = lab.dropped()? - before;
            reported = api.traffic(lease)?["totals"].take();
            Ok(reported["filtered_packets"] == dropped)
        })
        .with_context(|| format!("the driver counted {dropped}, and the API reports {reported}"))?;
    }
    Ok(())
}
