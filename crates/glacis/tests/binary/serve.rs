//! Starting and stopping.

use std::{fs, net::TcpListener};

use nix::sys::signal::Signal;

use crate::rig::{Install, complaint, get};

#[test]
fn a_node_without_the_api_reports_its_health_and_stops_on_a_signal() {
    let install = Install::new();
    install.write(install.node_config("127.0.0.1:0") + "[metrics]\nlisten = '127.0.0.1:0'");
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut serving = install.serve();
        let address = serving.address_after("metrics are on http://");
        assert!(get(address, "/healthz").contains(" 200 OK"));
        assert!(get(address, "/readyz").contains(" 503 "));
        assert!(get(address, "/metrics").contains("\nglacis_dns_feed_has_state 0\n"));
        serving.stop(signal);
    }
}

#[test]
fn a_port_that_is_taken_stops_a_start_before_any_change() {
    let (install, other) = (Install::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = other.local_addr().unwrap();
    let message = install.write(install.node_config(&address.to_string())).refusal();
    assert!(message.contains(&format!("[dns] could not listen on {address}")), "{message}");
}

#[test]
fn check_passes_beside_the_running_server_and_a_second_server_does_not_start() {
    let install = Install::new();
    let mut serving = install.write(install.node_config("127.0.0.1:0")).serve();
    assert!(complaint(install.run("serve")).contains("another process is using"));
    install.write(install.node_config(&serving.address_after("DNS is on ").to_string()));
    assert!(install.run("check").status.success());
}

#[test]
fn saved_state_of_a_newer_format_is_refused() {
    let install = Install::new();
    install.write(install.node_config("127.0.0.1:0"));
    fs::create_dir_all(install.path("state/dns")).unwrap();
    fs::write(install.path("state/dns/state.jsonl"), "{\"format\":99}\n").unwrap();
    for verb in ["check", "serve"] {
        assert!(complaint(install.run(verb)).contains("has format 99"));
    }
}
