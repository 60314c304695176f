//! What the command line says is in effect, and how it changes modes.

use std::process::Command;

use serde_json::{Value, json};

use crate::{client::Session, provider::succeed};

/// Does as the router `r1` would: acknowledges all changes so far, and reports its status.
fn report(session: &Session, mode: &str, routes: &Value) {
    let ([(_, url), _], token) = (session.environment(), session.json("token create --role node --site ams"));
    let curl = |path: &str, more: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args(["--fail-with-body", "--silent", "--noproxy", "*"]).args(more);
        succeed(curl.args(["--oauth2-bearer", token["token"].as_str().unwrap(), &format!("{url}/v1/{path}")]))
    };
    let begin: Value = serde_json::from_str(curl("feeds/sites/ams", &[]).lines().next().unwrap()).unwrap();
    curl(&format!("feeds/sites/ams?node=r1&after={}", begin["begin"]["cursor"].as_str().unwrap()), &[]);
    let status = json!({
        "router": "r1", "mode": mode, "has_state": true, "jobs": {"ddos": mode, "smtp": mode, "source": mode},
        "attachments": [{"interface": "bond0", "uplink": true, "customer_port": true, "xdp": "native"}],
        "routes": routes,
    });
    curl("sites/ams/status", &["--json", &status.to_string()]);
}

/// The output, with single spaces between its columns.
fn words(session: &Session, line: &str) -> String {
    session.text(line).lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

#[test]
fn nothing_reads_enforce_or_closed_unless_the_routers_say_so() {
    let session = Session::start();
    let lease = session.json("lease create --machine n1 --customer acme");
    let (id, ip) = (lease["id"].as_str().unwrap(), lease["ipv4"][0].as_str().unwrap());
    session.text("site modes ams --smtp enforce");
    session.text(&format!("lease modes {id} --smtp enforce"));
    assert!(
        words(&session, &format!("address add {id}")).contains("smtp.state closed (not confirmed yet)\n")
    );
    let lines = ["site show ams", "site list", "site modes ams", "lease show {id}", "lease modes {id}"]
        .into_iter()
        .chain(["address show {ip}", "address list --state leased", "smtp close {ip}"]);
    let outputs = || lines.clone().map(|line| words(&session, &line.replace("{id}", id).replace("{ip}", ip)));
    let all_are_qualified = |state: &str| {
        for text in outputs() {
            let qualified = |word| format!("{word} (in effect: {state})");
            let rest = text.replace(&qualified("enforce"), "").replace(&qualified("closed"), "");
            assert!(rest != text && !rest.contains("enforce") && !rest.contains("closed"), "{text}");
        }
    };
    all_are_qualified("unknown");
    assert!(words(&session, "lease list").ends_with(" unknown unknown\n"));

    report(&session, "monitor", &Value::Null);
    all_are_qualified("monitor");
    assert!(
        words(&session, "site modes ams").contains("effective.ddos monitor: router r1 is in monitor mode")
    );
    assert!(words(&session, "node list").contains(" reporting monitor bond0=native unmanaged -\n"));

    let routes = json!({
        "number": 1000, "installed": 2, "failed": 1, "forwards_ipv4": true, "forwards_ipv6": true,
        "failures": [{"lease": id, "prefix": format!("{ip}/32"), "reason": "no VLAN 7\u{1b}[2J"}], "missing_gateways": [],
    });
    report(&session, "enforce", &routes);
    outputs().for_each(|text| assert!(!text.contains("in effect:"), "{text}"));
    assert!(words(&session, "lease list").ends_with(" enforce failed\n"));
    for line in [&format!("lease show {id}"), "node list", "node show filter:ams:r1"] {
        assert!(session.text(line).contains(&format!("{ip}/32: no VLAN 7\\u{{1b}}[2J")), "{line}");
    }
    let node = words(&session, "node show filter:ams:r1");
    for line in [
        "effective.smtp enforce",
        "interface bond0=native (uplink, customer_port)",
        "routes 2 installed, 1 failed",
    ] {
        assert!(node.lines().any(|shown| shown == line), "{node}");
    }
}

#[test]
fn modes_are_shown_and_only_those_named_are_changed() {
    let session = Session::start();
    let lease = session.json("lease create --machine n1 --customer acme");
    for command in ["site modes ams".to_owned(), format!("lease modes {}", lease["id"].as_str().unwrap())] {
        let modes = |options: &str| session.json(&format!("{command}{options}"))["modes"].take();
        modes(" --ddos monitor");
        let (both, events) = (modes(" --smtp monitor"), session.json("event list"));
        assert_eq!(both, json!({"ddos": "monitor", "smtp": "monitor", "source": null}));
        assert_eq!((modes(""), session.json("event list")), (both, events));
        assert!(words(&session, &command).contains("modes.source unset\n"));
        assert_eq!(modes(" --clear ddos"), json!({"ddos": null, "smtp": "monitor", "source": null}));
        assert_eq!(
            modes(" --reset --source monitor"),
            json!({"ddos": null, "smtp": null, "source": "monitor"})
        );
    }
}
