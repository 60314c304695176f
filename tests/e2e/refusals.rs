//! What cannot work gets one clear message, and changes nothing.

use anyhow::Result;
use glacis_lab::{Daemon, Internet, Lab, Router, Site};
use serde_json::Value;

/// Runs `check` and `serve` with these `setpriv` options. Both must fail, mention each of `words`, and leave
/// the router as it was.
fn assert_refused(router: &Router, config: &str, setpriv: &[&str], words: &[&str]) -> Result<()> {
    let daemon = Daemon::new(&router.host, config)?;
    let kernel = || -> Result<_> { Ok((router.host.run("ip link show")?, router.pins()?)) };
    let before = kernel()?;
    for command in ["check", "serve"] {
        let output = router.host.spawn_with(setpriv, daemon.command(command)?)?.finish()?;
        let message = format!("{}{}", output.stdout, output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{command} ended with {}:\n{message}",
            output.status
        );
        for word in words {
            assert!(message.contains(word), "{command} does not mention {word}:\n{message}");
        }
        assert!(output.stderr.lines().count() <= 3, "{command} has more than one thing to say:\n{message}");
        assert_eq!(kernel()?, before, "{command} changed the kernel");
        assert!(!daemon.state_dir().exists(), "{command} wrote its state");
    }
    Ok(())
}

fn site() -> Result<Site> {
    Site::new(&Internet::new()?, "ams", 0, 1)
}

#[test]
#[ignore = "needs root"]
fn a_bad_config_is_refused() -> Result<()> {
    let site = site()?;
    let misspelt = Lab::config(&Lab::PORTS.replace("uplinks", "uplniks"));
    // The daemon's file has `state_dir` before these lines.
    let line = misspelt.lines().take_while(|line| !line.starts_with("uplniks")).count() + 2;
    assert_refused(&site.routers[0], &misspelt, &[], &["uplniks", "uplinks", &line.to_string()])?;
    let bad_vlan = Lab::config(&Lab::PORTS.replace("cust0", "cust0:5000"));
    assert_refused(&site.routers[0], &bad_vlan, &[], &["5000"])?;
    let both_roles = Lab::config(&Lab::PORTS.replace("cust0", "up0"));
    assert_refused(&site.routers[0], &both_roles, &[], &["up0"])
}

#[test]
#[ignore = "needs root"]
fn a_missing_interface_is_refused() -> Result<()> {
    assert_refused(&site()?.routers[0], &Lab::config(&Lab::PORTS.replace("cust0", "cust9")), &[], &["cust9"])
}

#[test]
#[ignore = "needs root"]
fn missing_privileges_are_named() -> Result<()> {
    let setpriv = ["--bounding-set", "-all,+net_bind_service,+dac_override", "--inh-caps", "-all"];
    assert_refused(&site()?.routers[0], &Lab::config(Lab::PORTS), &setpriv, &["CAP_BPF", "CAP_NET_ADMIN"])
}

#[test]
#[ignore = "needs root"]
fn another_xdp_program_is_left_in_place() -> Result<()> {
    let site = site()?;
    let router = &site.routers[0];
    router.host.run("xdp-filter load --features udp cust0")?;
    assert!(router.customer_port.xdp_program()?.is_some());
    assert_refused(router, &Lab::config(Lab::PORTS), &[], &["cust0", "XDP program"])
}

#[test]
#[ignore = "needs root"]
fn a_device_with_no_native_xdp_is_refused_and_so_is_a_split_whose_tags_it_would_hide() -> Result<()> {
    let site = site()?;
    let router = &site.routers[0];
    router.host.ip("link add name br0 type bridge")?;
    assert_refused(router, &Lab::config("customer_ports = ['br0']"), &[], &["br0", "generic_xdp"])?;
    let split = Lab::config("customer_ports = ['br0:100']\ngeneric_xdp = true");
    assert_refused(router, &split, &[], &["br0", "VLAN tags"])
}

#[test]
#[ignore = "needs root"]
fn a_sound_router_passes_the_check_unchanged() -> Result<()> {
    let site = site()?;
    let router = &site.routers[0];
    let daemon = Daemon::new(&router.host, &Lab::config(Lab::PORTS))?;
    let report = daemon.run("check")?.success()?;
    for port in ["up0", "cust0"] {
        let line = report.lines().find(|line| line.starts_with(&format!("The filter loads for {port}")));
        let count = line.and_then(|line| line.split(' ').find_map(|word| word.parse::<u32>().ok()));
        assert!(count.is_some_and(|count| (1..=250_000).contains(&count)), "{report}");
    }
    assert_eq!((router.uplink.xdp_program()?, router.pins()?.as_str()), (None, ""));
    assert!(!daemon.state_dir().exists());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn bad_json_and_an_oversized_body_are_refused() -> Result<()> {
    let lab = Lab::start()?;
    let stored = || -> Result<[Value; 2]> {
        Ok([lab.operator.get("/v1/customers")?, lab.operator.get("/v1/events")?])
    };
    let before = stored()?;
    for body in [&br#"{"id": "acme""#[..], b"\xff\xfe", br#"{"id": 7}"#, br#"{"id": "acme", "di": 1}"#] {
        let reply = lab.operator.send("POST", "/v1/customers", body)?;
        assert!(reply.problem(400).or(reply.problem(422)).is_ok(), "{} got {reply:?}", body.escape_ascii());
    }
    let padded = format!("{{\"id\": \"acme\"{}}}", " ".repeat(3 << 20));
    lab.operator.send("POST", "/v1/customers", padded.as_bytes())?.problem(413)?;
    assert_eq!(stored()?, before);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_failed_start_leaves_the_attached_filter_as_it_was() -> Result<()> {
    let mut lab = Lab::start()?;
    let lease = lab.tenant("acme")?.lease;
    let folder = lab.daemon.state_dir().join("filter");
    let earlier = std::fs::read(folder.join("state.jsonl"))?;
    lab.tenant("later")?;
    lab.daemon.kill()?;
    let fails = |keys: &str, message: &str| -> Result<()> {
        lab.daemon.configure(&Lab::config(&format!("{}\n{keys}", Lab::PORTS)))?;
        let output = lab.daemon.run("serve")?;
        assert!(!output.status.success() && output.stderr.contains(message), "{}", output.stderr);
        let explanation = lab.explain(lease.address4())?;
        assert_eq!(
            (&explanation["lease"], &explanation["modes"]["smtp"]),
            (&lease.id.as_str().into(), &"enforce".into())
        );
        Ok(())
    };
    let lock = std::fs::File::open(&folder)?;
    lock.lock()?;
    fails("mode = 'monitor'", "another process")?;
    drop(lock);
    std::fs::write(folder.join("state.jsonl"), earlier)?;
    fails("max_machines = 7", "latest saved state")?;
    std::fs::remove_dir_all(&folder)?;
    fails("max_machines = 7", "saved state")?;

    // Nor does an empty filter replace one whose maps cannot be read.
    lab.router().relabel_maps_as_later_format()?;
    let program = lab.router().uplink.xdp_program()?;
    assert!(lab.daemon.run("serve")?.stderr.contains("saved state"));
    assert_eq!(lab.router().uplink.xdp_program()?, program);
    Ok(())
}
