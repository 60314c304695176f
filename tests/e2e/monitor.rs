//! Monitor mode counts what it would drop, and drops nothing.

use anyhow::{Context, Result};
use glacis_lab::{Connection::Greeted, Greeter, Internet, Lab, Packet, Segment, Tenant, wait_until};
use serde_json::json;

use crate::smtp::syn;

#[test]
#[ignore = "needs root"]
fn a_monitoring_router_drops_nothing() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\nmode = \"monitor\"", Lab::PORTS))?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    let wire = lab.outbound_wire(&machine)?;
    for address in lease.addresses() {
        assert_eq!(machine.dial(address, 25)?, Greeted, "from {address}");
        assert!(wire.passes(&wire.ethernet.frame(&syn(Internet::server(address, 9), 80)))?);
        let flood = lab.router().reflect(address, 48)?;
        assert!(flood.passed > 10_000, "{flood:?}");
    }
    let drops = lab.explain(lease.address4())?["drops"].take();
    let reasons = drops.as_array().context("no list of drops")?;
    assert!(reasons.iter().all(|reason| reason["packets"] == 0), "{drops}");
    let counted =
        |name: &str| reasons.iter().find(|reason| reason["reason"] == name)?["monitored_packets"].as_u64();
    assert!(counted("smtp") >= Some(2) && counted("spoofed_source") == Some(2), "{drops}");
    assert!(counted("ceiling_amplifier") > Some(1000), "{drops}");
    assert_eq!(lab.dropped()?, 0);
    Ok(())
}

/// Waits until just these of the `ddos`, `smtp` and `source` jobs let a bad packet through.
fn wait_for_passing(lab: &Lab, Tenant { machine, lease, .. }: &Tenant, expected: [bool; 3]) -> Result<()> {
    let (inbound, outbound) = (lab.inbound_wire()?, lab.outbound_wire(machine)?);
    for own in lease.addresses() {
        let far = Internet::facing(own);
        let impossible = Segment::new(Segment::SYN | Segment::FIN);
        let attack = inbound.ethernet.frame(&Packet::tcp((far, 40000).into(), (own, 80).into(), impossible));
        let mail = outbound.ethernet.frame(&syn(own, 25));
        let forged = outbound.ethernet.frame(&syn(Internet::server(own, 9), 80));
        wait_until(&format!("ddos, smtp and source to pass {expected:?} for {own}"), || {
            Ok([inbound.passes(&attack)?, outbound.passes(&mail)?, outbound.passes(&forged)?] == expected)
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn each_job_monitors_by_site_or_by_lease() -> Result<()> {
    let lab = Lab::start()?;
    let (acme, other) = (lab.tenant("acme")?, lab.tenant("other")?);
    let lease_modes = format!("/v1/leases/{}/modes", acme.lease.id);
    for job in ["ddos", "smtp", "source"] {
        let only_this = ["ddos", "smtp", "source"].map(|name| name == job);
        lab.operator.put("/v1/sites/ams/modes", json!({}))?;
        lab.operator.put(&lease_modes, json!({job: "monitor"}))?;
        wait_for_passing(&lab, &acme, only_this)?;
        wait_for_passing(&lab, &other, [false; 3])?;

        lab.operator.put("/v1/sites/ams/modes", json!({job: "monitor"}))?;
        lab.operator.put(&lease_modes, json!({job: "enforce"}))?;
        wait_for_passing(&lab, &acme, [false; 3])?;
        wait_for_passing(&lab, &other, only_this)?;
    }
    Ok(())
}
