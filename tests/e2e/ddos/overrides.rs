//! Ceilings, suspension and lifts, on real packets.

use anyhow::Result;
use glacis_lab::{Connection::Greeted, Greeter, Internet, Lab, Packet, Tenant, text, wait_until};
use serde_json::json;

use super::{cli, during_reflection, wait_for_attack, wait_for_share, wait_for_verdict};

const STOPPED: std::ops::Range<f64> = 0.0..0.02;
/// With its rule lifted, the flood is still held to its ceiling, which is a third of it.
const AT_CEILING: std::ops::Range<f64> = 0.15..0.6;

#[test]
#[ignore = "needs root"]
fn a_raised_ceiling_lets_more_through_with_no_alarm() -> Result<()> {
    let lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let (id, address) = (&tenant.lease.id, tenant.lease.address4());
    let defaults = lab.explain(address)?["ceilings"].take();
    cli(&lab, &lab.operator, &format!("lease ceilings {id} amplifier=200kpps"))?;
    wait_until("the ceiling to change", || Ok(lab.explain(address)?["ceilings"] != defaults))?;
    during_reflection(&lab, address, || {
        (0..3).try_for_each(|_| wait_for_share(&lab, 1.0..1.1))?;
        assert_eq!((lab.dropped()?, lab.alarms(&tenant)?), (0, 0));
        cli(&lab, &lab.operator, &format!("lease ceilings {id} --defaults"))?;
        wait_for_share(&lab, STOPPED)
    })
}

#[test]
#[ignore = "needs root"]
fn a_suspended_lease_cannot_send_even_after_a_move() -> Result<()> {
    let lab = Lab::start()?;
    let (Tenant { machine, lease, .. }, neighbour) = (lab.tenant("acme")?, lab.tenant("other")?);
    let _server = Greeter::new(&lab.internet.host, 80)?;
    cli(&lab, &lab.operator, &format!("lease suspend {} --reason scanning", lease.id))?;
    let syn = |from, to| Packet::syn((from, 40_000).into(), (to, 81).into());
    for own in lease.addresses() {
        wait_for_verdict(&lab.outbound_wire(&machine)?, &syn(own, Internet::facing(own)), false)?;
        wait_for_verdict(&lab.inbound_wire()?, &syn(Internet::facing(own), own), true)?;
    }
    assert_eq!(neighbour.machine.dial(neighbour.lease.address4(), 80)?, Greeted);

    let spare = lab.machine("spare", json!({}))?;
    lab.operator.post(&format!("/v1/leases/{}/move", lease.id), json!({"machine": "spare"}))?;
    lab.site.configure(&spare, &lease)?;
    let mac = spare.port.mac()?.to_string();
    wait_until("the move to reach the kernel", || Ok(lab.explain(lease.address4())?["macs"][0] == mac))?;
    let wire = lab.outbound_wire(&spare)?;
    assert!(!wire.passes(&wire.ethernet.frame(&syn(lease.address4(), Internet::V4.into())))?);

    cli(&lab, &lab.operator, &format!("lease resume {}", lease.id))?;
    lease
        .addresses()
        .into_iter()
        .try_for_each(|own| wait_for_verdict(&wire, &syn(own, Internet::facing(own)), true))
}

#[test]
#[ignore = "needs root"]
fn an_automatic_rule_is_lifted_through_the_api() -> Result<()> {
    let mut lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let rule = during_reflection(&lab, tenant.lease.address4(), || {
        let attack = wait_for_attack(&lab.operator, "/v1/attacks", |attack| attack["rules"][0].is_object())?;
        let rule = text(&attack["rules"][0]["id"])?.to_owned();
        wait_for_share(&lab, STOPPED)?;
        cli(&lab, &lab.operator, &format!("rule lift {rule} --for 10m"))?;
        wait_for_share(&lab, AT_CEILING).map(|()| rule)
    })?;
    // The next daemon must not take the lift for one that was made on the router.
    lab.daemon.kill()?;
    lab.restart()?;
    during_reflection(&lab, tenant.lease.address4(), || {
        (0..3).try_for_each(|_| wait_for_share(&lab, AT_CEILING))?;
        cli(&lab, &lab.operator, &format!("rule restore {rule}"))?;
        wait_for_share(&lab, STOPPED)
    })
}

#[test]
#[ignore = "needs root"]
fn an_automatic_rule_is_lifted_on_the_router_with_the_api_down() -> Result<()> {
    let mut lab = Lab::with_filter(&format!("{}\nstand_down_seconds = 600", Lab::PORTS))?;
    let tenant = lab.tenant("acme")?;
    let address = tenant.lease.address4();
    during_reflection(&lab, address, || wait_for_share(&lab, STOPPED))?;
    lab.daemon.kill()?;
    let rule = lab.explain(address)?["rules"][0]["id"].clone();
    during_reflection(&lab, address, || {
        wait_for_share(&lab, STOPPED)?;
        lab.daemon.run(&format!("lift {} --for 10m", text(&rule)?))?.success()?;
        wait_for_share(&lab, AT_CEILING)
    })?;
    lab.restart()?;
    during_reflection(&lab, address, || {
        (0..3).try_for_each(|_| wait_for_share(&lab, AT_CEILING))?;
        lab.daemon.run(&format!("lift {} --for 1s", text(&rule)?))?.success()?;
        wait_for_share(&lab, STOPPED)
    })
}
