//! A database, a backup, a node's state and a certificate, all written by the last release's own binary.

use std::{env, path::Path, process::Command};

use glacis_lab::includes;

use crate::{
    client::Session,
    gpu_machine::{H100_SXM, Machine, Run},
    rig::{CURRENT, Install},
};

const CONFIG: &str = "state_dir = 's'\n[dns]\nlisten = ['127.0.0.1:0']\n\
                      [api]\nlisten = '127.0.0.1:0'\ndomain = 'gpu.test'\nnameservers = ['ns.test']";
const LISTS: [&str; 10] = [
    "site list",
    "pool list",
    "machine list",
    "customer list",
    "lease list",
    "smtp list",
    "ptr list 2001:db8::5",
    "record list acme",
    "attestation list",
    "event list --subject acme",
];

fn serve(install: Install) -> Session {
    Session::on(install.write(CONFIG).serve(), install)
}

#[test]
#[ignore = "needs GLACIS_TEST_LAST_RELEASE and dig"]
fn all_that_it_stored_opens_whole() {
    let (mut install, machine) = (Install::new(), Machine::new());
    install.program = env::var("GLACIS_TEST_LAST_RELEASE").unwrap();
    let old = serve(install);
    for line in [
        "site create ams --country nl --city Amsterdam --gateway4 203.0.113.1",
        "pool create 203.0.113.0/28 --site ams",
        "pool create 2001:db8::/48 --site ams",
        "machine create big --site ams --sku 8x-h100-sxm5",
        "customer create acme",
    ] {
        old.text(line);
    }
    let attest = |line: &str, environment: &[(&str, String)]| {
        let mut command = machine.command(&Path::new(CURRENT).with_file_name("glacis-attest"), H100_SXM);
        Run::of(command.envs(environment.to_vec()).env("GLACIS_ATTEST_STATE", "state").args(line.split(' ')))
    };
    let mut as_machine = old.environment();
    as_machine[1].1 = old.json("attestation token big")["token"].as_str().unwrap().to_owned();
    assert_eq!(attest("enrol", &as_machine).status, 0);
    assert_eq!(attest("submit --sysfs sys", &as_machine).stderr, "");
    let lease = old.json("lease create --machine big --customer acme");
    let (id, ip) = (lease["id"].as_str().unwrap(), lease["ipv4"][0].as_str().unwrap());
    old.text("ptr set 2001:db8::5 mail.example.org");
    old.text(&format!("record set acme www {ip}"));
    old.text(&format!("smtp open {ip}"));
    let attestation = old.json("attestation list")["items"][0]["id"].as_str().unwrap().to_owned();
    machine.write("certificate.json", &old.text(&format!("attestation certificate {attestation}")));
    let backup = format!("{}", old.install.path("backup").display());
    assert!(old.install.run(&format!("backup {backup}")).status.success());
    let stored = LISTS.map(|list| old.json(list)["items"].take());
    let assert_whole = |session: &Session| {
        for (list, old) in LISTS.iter().zip(&stored) {
            let new = session.json(list)["items"].take();
            assert!(old[0].is_object() && includes(&new, old), "{list} was {old}, and is {new}");
        }
        assert!(session.text(&format!("lease show {id}")).contains(ip));
    };
    glacis_lab::wait_until("the name server to have it all", || {
        Ok(old.json("node list")["items"][0]["behind"] == 0)
    })
    .unwrap();

    // With the API away, the name server can answer only from the state on its disk.
    let mut install = old.end();
    install.program = CURRENT.to_owned();
    let mut node = install.write(install.node_config("127.0.0.1:0").replace("'state'", "'s'")).serve();
    let port = node.address_after("DNS is on ").port().to_string();
    let answer =
        Command::new("dig").args(["@127.0.0.1", "-p", &port, "+short", "-x", "2001:db8::5"]).output();
    assert_eq!(String::from_utf8(answer.unwrap().stdout).unwrap(), "mail.example.org.\n");
    drop(node);

    let upgraded = serve(install);
    assert_whole(&upgraded);
    upgraded.text("attestation rotate-key");
    let keys = upgraded.text("attestation key --all");
    let verified = attest(&format!("verify certificate.json --key {}", keys.trim()), &[]);
    assert!(verified.stdout.contains("A genuine certificate for machine big"), "{}", verified.stdout);

    let elsewhere = Install::new();
    assert!(elsewhere.write(CONFIG).run(&format!("restore {backup} --latest")).status.success());
    assert_whole(&serve(elsewhere));
}
