//! Two sites, three routers, two API replicas and PostgreSQL.

use std::{os::unix::net::UnixDatagram, time::Duration};

use anyhow::{Context, Result};
use glacis_lab::{DOMAIN, Drill, Fleet, Internet, Node, wait_until};
use serde_json::json;

use crate::floods::turn;

#[test]
#[ignore = "needs root"]
fn nothing_is_lost_whichever_part_fails() -> Result<()> {
    let _turn = turn();
    let lasts = Duration::from_millis(300)..Duration::from_secs(1);
    let summary = Fleet::start()?.drill(&Drill { seed: 7, rounds: 1, lasts, together: true })?;
    println!("{summary:#?}");
    assert!(summary.writes > 50 && summary.queries > 500 && summary.flood_packets > 300_000, "{summary:?}");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn changes_reach_every_node_and_a_router_boots_from_them_with_the_api_down() -> Result<()> {
    let mut fleet = Fleet::start()?;
    // These leave port 25 closed for IPv4 and open for IPv6.
    (0..3).try_for_each(|round| fleet.time_changes(round).map(drop))?;
    fleet.settle()?;
    for node in fleet.control.operator.0[1].get("/v1/nodes")?["items"].as_array().context("no items")? {
        assert_eq!(
            (&node["version"], &node["lag_ms"]),
            (&json!(env!("CARGO_PKG_VERSION")), &json!(0)),
            "{node}"
        );
    }
    fleet.control.replicas.iter_mut().try_for_each(|replica| replica.kill())?;

    // A reboot leaves the disk, and nothing in the kernel.
    fleet.nodes[0].daemon.kill()?;
    let (node, [ipv4, ipv6]) = (&fleet.nodes[0], fleet.tenants[0].lease.addresses());
    let host = node.daemon.host();
    host.run("rm -r /sys/fs/bpf/glacis")?;
    wait_until("the filter to be gone", || fleet.passes(node, ipv4, 25))?;

    let socket = node.daemon.folder().join("notify");
    let systemd = UnixDatagram::bind(&socket)?;
    systemd.set_read_timeout(Some(Duration::from_millis(100)))?;
    let environment = ["env".into(), format!("NOTIFY_SOCKET={}", socket.display()).into()];
    let _serving = host.spawn(environment.into_iter().chain(node.daemon.command("serve")?))?;
    let mut word = [0; 7];
    wait_until("a word to systemd", || Ok(systemd.recv(&mut word).is_ok()))?;
    assert_eq!(&word, b"READY=1");

    // Forwarding waits for that word, so nothing here may need more time.
    assert!(!fleet.passes(node, ipv4, 25)?);
    assert!(fleet.passes(node, ipv6, 25)? && fleet.passes(node, ipv4, 80)?);
    assert!(!fleet.passes(node, Internet::V4.into(), 80)?, "a forged source passed");
    assert_eq!(node.dig.ask(&format!("-x {ipv4}"))?.data, ["round2.example.org."]);
    Ok(())
}

fn serial(node: &Node) -> Result<u32> {
    let soa = node.dig.ask(&format!("{DOMAIN} SOA"))?.data.concat();
    Ok(soa.split(' ').nth(2).context("no SOA")?.parse()?)
}

#[test]
#[ignore = "needs root"]
fn nodes_go_back_with_a_restored_database_and_serials_go_on() -> Result<()> {
    let fleet = Fleet::start()?;
    let (replica, address) = (&fleet.control.replicas[0], fleet.tenants[0].lease.address4());
    let (operator, file) = (&fleet.control.operator.0[1], replica.folder().join("backup"));
    operator.set_ptr(address, "kept.example.org")?;
    replica.run(&format!("backup {}", file.display()))?.success()?;

    fleet.time_changes(0)?;
    for label in 0..20 {
        operator.put(&format!("/v1/customers/acme/records/n{label}"), json!({"addresses": [address]}))?;
    }
    fleet.settle()?;
    let before = serial(&fleet.nodes[0])?;
    replica.run(&format!("restore --replace {}", file.display()))?.success()?;

    fleet.settle()?;
    for node in &fleet.nodes {
        assert_eq!(node.dig.ask(&format!("-x {address}"))?.data, ["kept.example.org."]);
        assert_eq!(node.dig.ask(&format!("n0.acme.{DOMAIN} A"))?.status, "NXDOMAIN");
        assert!(serial(node)?.wrapping_sub(before).cast_signed() > 0);
        assert!(!fleet.passes(node, fleet.tenants[node.site].lease.address4(), 25)?);
    }
    operator.add_address(&fleet.tenants[0].lease)?;
    fleet.time_changes(1).map(drop)
}

/// Opens port 25 everywhere and runs `keep`. Then it makes changes that `lose` takes out of the database again, and
/// checks that the routers bring them back.
fn routers_mend(keep: impl Fn(&Fleet) -> Result<()>, lose: impl Fn(&mut Fleet) -> Result<()>) -> Result<()> {
    let mut fleet = Fleet::start()?;
    (0..2).try_for_each(|family| fleet.set_smtp(family, true))?;
    keep(&fleet)?;
    let (operator, leases) =
        (fleet.control.operator.clone(), [0, 1].map(|site| fleet.tenants[site].lease.clone()));
    let get = |path: String| operator.call(0, "GET", &path, &json!(null));
    operator.0[0].set_smtp(leases[0].address4(), false)?;
    operator.0[0].put(&format!("/v1/leases/{}/suspension", leases[1].id), json!({"reason": "spam"}))?;
    let extra = operator.0[0].add_address(&leases[0])?;
    fleet.settle()?;
    let before = serial(&fleet.nodes[0])?;

    lose(&mut fleet)?;
    wait_until("the three routers to hand their state back", || {
        for node in &fleet.nodes {
            assert!(!fleet.passes(node, leases[node.site].address4(), 25)?, "port 25 opened again");
            assert_eq!(fleet.passes(node, leases[node.site].address6(), 25)?, node.site == 0);
        }
        Ok(get("/v1/events?action=site.recover".into())?["items"][2].is_object())
    })?;
    fleet.settle()?;
    for node in &fleet.nodes {
        assert!(!fleet.passes(node, leases[node.site].address4(), 25)?);
        assert_eq!(fleet.passes(node, leases[node.site].address6(), 25)?, node.site == 0);
        assert!(serial(node)?.wrapping_sub(before).cast_signed() > 0);
    }
    assert_eq!(get(format!("/v1/addresses/{}", leases[0].address4()))?["smtp"]["state"], "closed");
    assert!(get(format!("/v1/leases/{}", leases[1].id))?["suspension"].is_object());
    assert_eq!(get(format!("/v1/addresses/{extra}"))?["state"], "held");
    assert_ne!(operator.0[0].add_address(&leases[0])?, extra);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_promoted_standby_gets_back_from_the_routers_what_it_lost() -> Result<()> {
    routers_mend(|fleet| fleet.control.postgres.make_standby(), |fleet| fleet.control.postgres.fail_over())
}

#[test]
#[ignore = "needs root"]
fn a_backup_that_replaces_a_lost_database_gets_the_rest_from_the_routers() -> Result<()> {
    let run = |fleet: &Fleet, command: &str| {
        let replica = &fleet.control.replicas[0];
        replica.run(&format!("{command} {}", replica.folder().join("backup").display()))?.success()
    };
    routers_mend(
        |fleet| run(fleet, "backup").map(drop),
        |fleet| {
            fleet.control.postgres.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public")?;
            assert!(run(fleet, "restore")?.contains("glacis site confirm ams"));
            Ok(())
        },
    )
}
