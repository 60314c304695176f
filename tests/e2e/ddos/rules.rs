//! Rules that people write, on real packets.

use std::{
    fs, iter,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

use anyhow::Result;
use glacis_lab::{
    Connection::Greeted, Counter, Greeter, Internet, Lab, Pace, Packet, Tenant, text, wait_until,
};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{cli, during_reflection, ntp_reply, wait_for_share, wait_for_verdict};

fn udp(from: IpAddr, to: IpAddr, port: u16) -> Packet {
    Packet::udp((from, 40_000).into(), (to, port).into(), b"a datagram")
}

#[test]
#[ignore = "needs root"]
fn each_action_works_in_each_direction() -> Result<()> {
    let lab = Lab::start()?;
    let (acme, other) = (lab.tenant("acme")?, lab.tenant("other")?);
    for (flag, port, arrival) in
        [("", 7000, &lab.router().uplink), ("--outbound", 8000, &lab.router().customer_port)]
    {
        let create = |action: &str, scope: &str, ports: String| {
            cli(
                &lab,
                &lab.operator,
                &format!("rule create {action} {scope} {flag} --protocol udp --destination-ports {ports}"),
            )
        };
        let lease = format!("--lease {}", acme.lease.id);
        create("limit --rate 100pps", &lease, (port + 2).to_string())?;
        create("allow", &lease, port.to_string())?;
        let drop = create("drop", "--site ams", format!("{port}-{}", port + 1))?;

        let path = |tenant: &Tenant| {
            if flag.is_empty() { lab.inbound_wire() } else { lab.outbound_wire(&tenant.machine) }
        };
        let packet = |own, port| {
            if flag.is_empty() {
                udp(Internet::facing(own), own, port)
            } else {
                udp(own, Internet::facing(own), port)
            }
        };
        let (wire, others_wire) = (path(&acme)?, path(&other)?);
        for (own, others) in iter::zip(acme.lease.addresses(), other.lease.addresses()) {
            wait_for_verdict(&wire, &packet(own, port + 1), false)?;
            assert!(wire.passes(&wire.ethernet.frame(&packet(own, port)))?, "the allow comes first");
            assert!(wire.passes(&wire.ethernet.frame(&packet(own, port - 1)))?);
            assert!(
                !others_wire.passes(&others_wire.ethernet.frame(&packet(others, port)))?,
                "the allow is one lease's"
            );

            let counter = Counter::inbound(arrival, &format!("udp dport {}", port + 2))?;
            let pace = Pace { packets_per_second: 1000, duration: Duration::from_millis(500) };
            let sent = wire.flood(pace, iter::repeat(wire.ethernet.frame(&packet(own, port + 2))))?;
            let (passed, most) =
                (counter.read()?.packets as f64, 100.0 * (sent.elapsed.as_secs_f64() + 0.15));
            assert!((10.0..=most).contains(&passed), "{passed} of {sent:?} passed {flag} for {own}");
        }
        cli(&lab, &lab.operator, &format!("rule delete {}", text(&drop["id"])?))?;
        wait_for_verdict(&wire, &packet(acme.lease.address4(), port + 1), true)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_list_of_100_000_prefixes_drops_just_those_and_survives_a_restart() -> Result<()> {
    let mut lab = Lab::start()?;
    let Tenant { lease, .. } = lab.tenant("acme")?;
    // The even numbers are listed. IPv6's multicast range must not be taken for IPv4 addresses.
    let source = |number: u32| -> [IpAddr; 2] {
        let v6 = Ipv6Addr::from_bits(0x2001_0db8_8000_1111_2222_3333_4444_0000 + u128::from(number));
        [Ipv4Addr::from_bits(0x6440_0000 + number).into(), v6.into()]
    };
    let listed =
        (0..50_000).flat_map(|number| source(2 * number)).skip(1).map(|address| format!("{address}\n"));
    let file = NamedTempFile::new()?;
    fs::write(&file, listed.chain(["ff00::/12\n".to_owned()]).collect::<String>())?;
    let rule = cli(
        &lab,
        &lab.operator,
        &format!("rule create drop --site ams --prefix-file {}", file.path().display()),
    )?;
    assert_eq!(rule["prefix_count"], 100_000);

    let wire = lab.inbound_wire()?;
    let expect = |number, passes| {
        iter::zip(source(number), lease.addresses())
            .try_for_each(|(from, to)| wait_for_verdict(&wire, &udp(from, to, 7000), passes))
    };
    [2, 3, 54_320, 99_998, 99_999, 100_000]
        .into_iter()
        .try_for_each(|number| expect(number, number % 2 == 1 || number == 100_000))?;
    lab.daemon.kill()?;
    lab.restart()?;
    assert!(text(&lab.explain(lease.address4())?["rules"][0]["text"])?.contains("100000 listed prefixes"));
    lab.operator.delete(&format!("/v1/rules/{}", text(&rule["id"])?))?;
    expect(99_998, true)
}

#[test]
#[ignore = "needs root"]
fn a_rule_expires_in_the_kernel_with_no_daemon() -> Result<()> {
    let mut lab = Lab::start()?;
    let Tenant { lease, .. } = lab.tenant("acme")?;
    let (wire, packet) = (lab.inbound_wire()?, udp(Internet::V4.into(), lease.address4(), 7000));
    let rule = cli(
        &lab,
        &lab.operator,
        &format!("rule create drop --lease {} --protocol udp --expires 6s", lease.id),
    )?;
    wait_for_verdict(&wire, &packet, false)?;
    lab.daemon.kill()?;
    wait_for_verdict(&wire, &packet, true)?;
    let early = text(&rule["expires_at"])?.parse::<jiff::Timestamp>()?.duration_since(jiff::Timestamp::now());
    assert!(early.as_millis() < 100, "it ended {early:#} early");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_rule_on_all_of_tcp_leaves_the_machines_own_connections() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 80)?;
    let rules = format!("/v1/leases/{}/rules", lease.id);
    assert_eq!(lab.operator.request("POST", &rules, json!({"action": "drop"}))?.problem(422)?, "invalid");
    lab.operator.post(&rules, json!({"action": "drop", "protocol": 6}))?;
    for own in lease.addresses() {
        let syn = Packet::syn((Internet::facing(own), 40_000).into(), (own, 22).into());
        wait_for_verdict(&lab.inbound_wire()?, &syn, false)?;
        assert_eq!(machine.dial(own, 80)?, Greeted);
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_customers_allow_lets_a_source_through_a_flood() -> Result<()> {
    let lab = Lab::start()?;
    let Tenant { lease, api, machine: _machine } = lab.tenant("acme")?;
    let (wire, friend) = (lab.inbound_wire()?, ntp_reply(Internet::V4.into(), lease.address4()));
    during_reflection(&lab, lease.address4(), || {
        wait_for_share(&lab, 0.0..0.02)?;
        wait_for_verdict(&wire, &friend, false)?;
        cli(&lab, &api, &format!("rule create allow --lease {} --prefix {}", lease.id, Internet::V4))?;
        wait_until("the allow to be in the kernel", || {
            Ok(lab.explain(lease.address4())?["rules"][0]["action"] == "allow")
        })?;
        for _ in 0..10 {
            assert!(wire.passes(&wire.ethernet.frame(&friend))?);
        }
        wait_for_share(&lab, 0.0..0.02)
    })
}
