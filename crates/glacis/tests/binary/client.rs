//! The client commands, against the real API.

use std::{
    io::Write,
    process::{Command, Output, Stdio},
};

use serde_json::Value;

use crate::rig::{Install, Serving, complaint, glacis};

pub(crate) struct Session {
    _serving: Serving,
    pub(crate) install: Install,
    url: String,
}

impl Session {
    /// An API with the site `ams`, its pools, the machine `n1` and the customer `acme`.
    pub(crate) fn start() -> Self {
        let install = Install::new();
        install.write(
            "state_dir = 's'\n[api]\nlisten = '127.0.0.1:0'\ndomain = 'gpu.test'\nnameservers = ['ns.test']",
        );
        let session = Self::on(install.serve(), install);
        session.text("site create ams --country nl --city Amsterdam --gateway4 203.0.113.1");
        session.text("pool create 203.0.113.0/28 --site ams");
        session.text("pool create 2001:db8::/48 --site ams");
        session.text("machine create n1 --site ams --sku 1x-l40s --vlan 7");
        session.text("customer create acme");
        session
    }

    /// An API with nothing in it, whose `state_dir` is `s`.
    pub(crate) fn on(mut serving: Serving, install: Install) -> Self {
        let url = format!("http://{}", serving.address_after("the API is on http://"));
        Self { _serving: serving, install, url }
    }

    pub(crate) fn environment(&self) -> [(&str, String); 2] {
        let token = std::fs::read_to_string(self.install.path("s/operator.token")).unwrap();
        [("GLACIS_URL", self.url.clone()), ("GLACIS_TOKEN", token)]
    }

    /// Kills the API.
    pub(crate) fn end(self) -> Install {
        self.install
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.install.glacis();
        command.args(line.split(' ')).envs(self.environment());
        command
    }

    pub(crate) fn text(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }
}

#[test]
fn a_lease_is_run_from_the_command_line() {
    let session = Session::start();
    let lease = session.json("lease create --machine n1 --customer acme --why bestellt-für-März");
    let (id, ip) = (lease["id"].as_str().unwrap(), lease["ipv4"][0].as_str().unwrap());
    assert_eq!(session.json("event list --limit 1")["items"][0]["reason"], "bestellt-für-März");

    // Each command, and something that its answer must hold.
    for (line, expected) in [
        ("whoami", "operator"),
        ("site update ams --city Utrecht", "Utrecht"),
        ("site modes ams --ddos monitor", "modes.ddos"),
        ("site list", "ddos=monitor"),
        ("pool drain 2001:db8::/48", "yes"),
        ("pool resume 2001:db8::/48", "no"),
        ("pool list --site ams", "203.0.113.0/28"),
        ("customer update acme --name Acme", "Acme"),
        ("customer list", "Acme"),
        ("machine update n1 --mac 02005e100001 --clear vlan", "02:00:5e:10:00:01"),
        ("machine create n2 --site ams --sku 2x-l40s", "n2"),
        ("machine list --leased false", "n2"),
        ("lease update {id} --port-gbps 10", "10"),
        ("lease modes {id} --smtp monitor", "monitor"),
        ("lease move n1 --machine n2 --sku 2x-l40s", "2x-l40s"),
        ("lease list --customer acme", ip),
        ("address add {id}", "203.0.113.3"),
        ("address release 203.0.113.3", "Gave back"),
        ("address list --state resting", "203.0.113.3"),
        ("address reserve 203.0.113.9 --reason switch", "switch"),
        ("address unreserve 203.0.113.9", "not reserved"),
        ("ptr set 2001:db8::5 Mail.example.org", "mail.example.org"),
        ("ptr list 2001:db8::/64", "2001:db8::5"),
        ("ptr delete 2001:db8::5", "Deleted"),
        ("record set acme www {ip}", "www.acme.gpu.test"),
        ("record list acme", ip),
        ("record delete acme www", "Deleted"),
        ("smtp request {ip} --reason receipts", "requested"),
        ("smtp queue", "receipts"),
        ("smtp open {ip}", "open"),
        ("smtp list", ip),
        ("smtp close {ip}", "closed"),
        ("token create --customer acme --expires 30d", "glacis_"),
        ("token create --role node --site ams", "glacis_"),
        ("token list --role node", "ams"),
        ("address hold 203.0.113.8 --reason abuse", "held"),
        ("address unhold 203.0.113.8", "not held"),
        ("address check {ip}", "never_checked"),
        ("address swap 2001:db8:: --hold abuse", "2001:db8:0:1::"),
        ("address holders 2001:db8::1", "acme"),
        ("address holders 203.0.113.14 --from 0s", "Nobody"),
        ("address holders 192.0.2.1", "Not ours"),
        ("address holders {ip} --at 2020-01-01", "Before our records"),
        ("address add {ip} --address 203.0.113.12", "203.0.113.12"),
        ("address primary 203.0.113.12", "yes"),
        ("search 113.12", "acme"),
        ("traffic month", id),
        ("traffic month --customer acme --csv", "lease,external_ref"),
        ("site rotate-secret ams", "Utrecht"),
        ("webhook create http://127.0.0.1/ --events attack.*,uplink.*", "whsec_"),
        ("webhook list", "attack.*, uplink.*"),
        ("blocklist list", "PROBLEM"),
        ("traffic lease {id} --from 2h", "10 Gbit/s, unmetered"),
        ("traffic lease {id} --step 1d --csv", "start,in_bytes"),
        ("traffic site ams --from 7d --step 1h", "95th percentile"),
        ("node list", "BEHIND"),
        ("lease end {id}", "Ended"),
        ("lease list --ended", id),
        ("machine delete n2", "Deleted"),
        ("customer delete acme", "Deleted"),
        ("pool delete 203.0.113.0/28", "Deleted"),
    ] {
        let text = session.text(&line.replace("{id}", id).replace("{ip}", ip));
        assert!(text.contains(expected), "{line}: {text}");
    }
    assert!(session.json("machine show n1")["vlan"].is_null());
}

#[test]
fn a_list_is_read_to_its_end() {
    let session = Session::start();
    session.text("pool create 198.18.0.0/21 --site ams");
    assert_eq!(session.json("address list --pool 198.18.0.0/21")["items"].as_array().unwrap().len(), 2048);
}

#[test]
fn a_failure_is_one_line_with_its_cause() {
    let session = Session::start();
    let refused = complaint(session.command("lease show nothing").output().unwrap());
    assert_eq!(refused, "glacis: there is no lease nothing (not_found)\n");
    let no_token = session.command("whoami").env_remove("GLACIS_TOKEN").output().unwrap();
    assert!(complaint(no_token).contains("GLACIS_TOKEN"));
}

#[test]
fn a_field_cannot_be_both_set_and_cleared() {
    let session = Session::start();
    session.text("site modes ams --smtp monitor");
    let events = session.json("event list");
    for (line, field) in [
        ("site modes ams --smtp monitor --clear smtp", "smtp"),
        ("machine update n1 --next-hop4 10.1.0.2 --clear next-hop4", "next-hop4"),
    ] {
        let refused = complaint(session.command(line).output().unwrap());
        assert_eq!(refused, format!("glacis: {field} is both set and named in --clear; give only one\n"));
    }
    assert_eq!(session.json("event list"), events);
}

#[test]
fn a_person_is_asked_before_a_deletion() {
    let session = Session::start();
    let at_terminal = |line: &str, typed: &str| {
        let mut script = Command::new("script");
        script.args(["-qec", &format!("\"$GLACIS\" {line}"), "/dev/null"]).envs(session.environment());
        script.env("GLACIS", glacis().get_program()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = script.spawn().unwrap();
        child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    };
    let declined = String::from_utf8(at_terminal("machine delete n1", "\n").stdout).unwrap();
    assert!(
        declined.contains("Delete machine n1? [y/N]") && declined.contains("nothing was changed"),
        "{declined}"
    );
    assert!(at_terminal("machine delete n1", "y\n").status.success());
    assert!(at_terminal("customer delete acme --yes", "").status.success());
}
