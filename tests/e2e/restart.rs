//! The kernel filters whether or not the daemon lives, until it is detached.

use std::{
    iter,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::Result;
use glacis_lab::{
    Connection::{Greeted, Refused},
    Counter, DEADLINE, DOMAIN, Daemon, Greeter, Internet, Lab, Pace, Packet, Tenant, wait_until,
};
use serde_json::json;

use crate::{ceilings::flood_to_ceiling, harness::plain, smtp::syn};

#[test]
#[ignore = "needs root"]
fn after_kill_9_port_25_stays_as_it_was_and_the_ceilings_hold() -> Result<()> {
    let mut lab = Lab::start()?;
    let (closed, open) = (lab.tenant("acme")?, lab.tenant("mailer")?);
    let _server = Greeter::new(&lab.internet.host, 25)?;
    for address in open.lease.addresses() {
        lab.operator.set_smtp(address, true)?;
        open.machine.wait_for_dial(address, 25, Greeted)?;
    }
    lab.daemon.kill()?;

    for (Tenant { machine, lease, .. }, expected, payload) in [(&closed, Refused, 48), (&open, Greeted, 1400)]
    {
        for address in lease.addresses() {
            assert_eq!(machine.dial(address, 25)?, expected, "from {address}");
            let share = flood_to_ceiling(&lab, address, payload)?;
            assert!(share > 0.25, "a ceiling limits and never blocks, yet {share:.2} of it passed");
            assert_eq!(lab.explain(address)?["lease"], lease.id.as_str());
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn nothing_that_was_acknowledged_is_missing_after_a_restart() -> Result<()> {
    let mut lab = Lab::start()?;
    let Tenant { machine, lease, api } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    let [ipv4, ipv6] = lease.addresses();
    lab.operator.set_smtp(ipv6, true)?;
    machine.wait_for_dial(ipv6, 25, Greeted)?;

    let extra = lab.operator.add_address(&lease)?;
    api.set_ptr(ipv6, "six.example.org")?;
    api.put("/v1/customers/acme/records/www", json!({"addresses": [extra]}))?;
    lab.operator.set_smtp(ipv4, true)?;
    lab.operator.set_smtp(ipv6, false)?;
    lab.daemon.kill()?;
    lab.restart()?;

    let lease = api.lease(&lease.id)?;
    assert_eq!(lease.ipv4[1..], [extra]);
    lab.wait_for_filter(&lease)?;
    lab.dig.wait_for_ptr(ipv6, "six.example.org")?;
    lab.dig.wait_for(&format!("www.acme.{DOMAIN} A"), &[&extra.to_string()])?;
    machine.wait_for_dial(ipv4, 25, Greeted)?;
    machine.wait_for_dial(ipv6, 25, Refused)
}

/// Runs `during` while the machine sends SYNs to port 25 and datagrams to port 443, and asserts that no SYN gets past
/// the filter. `during` gets the count of the datagrams that do. Returns that count at the end.
pub(crate) fn while_sending_mail(
    lab: &mut Lab,
    Tenant { machine, lease, .. }: &Tenant,
    during: impl FnOnce(&mut Lab, &Counter) -> Result<()>,
) -> Result<u64> {
    let port = lab.router().customer_port.clone();
    let (mail, web) = (Counter::inbound(&port, "tcp dport 25")?, Counter::inbound(&port, "udp dport 443")?);
    let wire = lab.outbound_wire(machine)?;
    let datagram = Packet::udp((lease.address4(), 40000).into(), (Internet::V4, 443).into(), &[0; 20]);
    let frames = [syn(lease.address4(), 25), syn(lease.address6(), 25), datagram];
    let frames = frames.map(|packet| wire.ethernet.frame(&packet));

    let done = AtomicBool::new(false);
    let stream = iter::repeat(&frames).take_while(|_| !done.load(Ordering::Relaxed)).flatten();
    let pace = Pace { packets_per_second: 4000, duration: DEADLINE * 4 };
    let outcome = thread::scope(|scope| {
        let sender = scope.spawn(|| wire.flood(pace, stream));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            wait_for_more(&web).and_then(|()| during(lab, &web)).and_then(|()| wait_for_more(&web))
        }));
        done.store(true, Ordering::Relaxed);
        sender.join().expect("the sender panicked").map(|_| outcome)
    });
    outcome?.unwrap_or_else(|panic| resume_unwind(panic))?;
    assert_eq!(mail.read()?.packets, 0, "packets to port 25 that passed");
    Ok(web.read()?.packets)
}

pub(crate) fn wait_for_more(counter: &Counter) -> Result<()> {
    let before = counter.read()?.packets;
    wait_until("more packets", || Ok(counter.read()?.packets > before))
}

#[test]
#[ignore = "needs root"]
fn restarts_swap_only_a_program_that_differs_with_no_gap_and_count_nothing_twice() -> Result<()> {
    let mut lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let port = lab.router().customer_port.clone();
    // Whether the daemon is killed, and a `max_machines` for which it then needs larger or smaller maps.
    let rounds = [(true, None), (false, None), (true, Some(200)), (true, Some(70)), (true, None)];
    let passed = while_sending_mail(&mut lab, &tenant, |lab, web| {
        rounds.into_iter().try_for_each(|(killed, machines)| {
            let before = port.xdp_program()?;
            if killed { lab.daemon.kill() } else { lab.daemon.stop() }?;
            assert_eq!(port.xdp_program()?, before, "the program left with the daemon");
            if let Some(machines) = machines {
                // No report has these packets, so they must be read from the old maps.
                wait_for_more(web)?;
                lab.daemon.configure(&Lab::config(&format!("{}\nmax_machines = {machines}", Lab::PORTS)))?;
            }
            lab.restart()?;
            assert_eq!(port.xdp_program()? != before, machines.is_some(), "whether the program was swapped");
            Ok(())
        })
    })?;

    assert_eq!(lab.dropped()?, 0, "every SYN is answered with a reset, and nothing else is stopped");
    wait_until(&format!("the API to report {passed} packets"), || {
        Ok(tenant.api.traffic(&tenant.lease)?["totals"]["out_packets"] == passed)
    })
}

#[test]
#[ignore = "needs root"]
fn maps_of_a_later_format_are_replaced_from_the_saved_state_with_no_gap() -> Result<()> {
    let mut lab = Lab::start()?;
    let tenant = lab.tenant("acme")?;
    let (program, folders) = (lab.router().customer_port.xdp_program()?, lab.router().map_folders()?);
    while_sending_mail(&mut lab, &tenant, |lab, _| {
        lab.daemon.kill()?;
        lab.router().relabel_maps_as_later_format()?;
        lab.restart()
    })?;
    assert_ne!(lab.router().customer_port.xdp_program()?, program);
    assert_eq!((lab.dropped()?, lab.router().map_folders()?), (0, folders));
    assert_eq!(lab.explain(tenant.lease.address4())?["lease"], tenant.lease.id.as_str());
    assert!(lab.daemon.log().contains("are lost"), "the log does not mention the unreadable counts");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn only_detach_takes_the_filter_out() -> Result<()> {
    let mut lab = Lab::start()?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    lab.daemon.stop()?;
    assert_eq!(machine.dial(lease.address4(), 25)?, Refused);

    lab.daemon.run("detach")?.success()?;
    for link in [&lab.router().uplink, &lab.router().customer_port] {
        wait_until("the program to go", || Ok(link.xdp_program()?.is_none()))?;
    }
    assert_eq!(lab.router().pins()?, "");
    assert_eq!(machine.dial(lease.address4(), 25)?, Greeted);
    lab.daemon.run("detach")?.success()?;

    lab.restart()?;
    machine.wait_for_dial(lease.address4(), 25, Refused)
}

#[test]
#[ignore = "needs root"]
fn a_filter_whose_site_does_not_exist_closes_port_25_and_passes_the_rest() -> Result<()> {
    let (internet, site, machine, lease) = plain()?;
    let mut daemon = Daemon::new(&site.routers[0].host, &Lab::config(Lab::PORTS))?;
    daemon.start()?;
    daemon.operator(Lab::API)?;
    let _servers = (Greeter::new(&internet.host, 25)?, Greeter::new(&internet.host, 80)?);
    for address in lease.addresses() {
        machine.wait_for_dial(address, 25, Refused)?;
        assert_eq!(machine.dial(address, 80)?, Greeted, "from {address}");
    }
    Ok(())
}
