//! A provider with two sites and a few leases, of which one is an attested machine with a fake driver.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::{
    client::Session,
    gpu_machine::{H100_SXM, Machine},
    rig::Install,
};

const ATTESTED: &str = "ams-gpu-17";

pub(crate) fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub(crate) fn binaries() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_glacis")).parent().unwrap()
}

/// Runs a command that must succeed, and gives what it printed.
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{:?} failed:\n{stdout}\n{stderr}", command.get_program());
    stdout.into_owned()
}

pub(crate) struct Provider {
    pub(crate) operator: Session,
    pub(crate) dns_port: u16,
    pub(crate) machine: Machine,
    /// That of the attested machine, which is acme's.
    lease: Value,
}

impl Provider {
    pub(crate) fn start() -> Self {
        let install = Install::new();
        fs::write(install.path("abuse.txt"), "192.0.2.9\n").unwrap();
        install.write(
            "state_dir = 's'\n[api]\nlisten = '127.0.0.1:0'\ndomain = 'gpu.example.net'\n\
             nameservers = ['ns.example.net']\n\
             [[api.blocklists]]\nname = 'abuse'\nfile = 'abuse.txt'\naction = 'advise'\n\
             [dns]\nlisten = ['127.0.0.1:0']",
        );
        let mut serving = install.serve();
        let dns_port = serving.address_after("DNS is on ").port();
        let operator = Session::on(serving, install);
        succeed(operator.command("import").arg(repository().join("console/tests/inventory.csv")));
        let lease = operator.json(&format!("lease list --machine {ATTESTED}"))["items"][0].take();
        let provider = Self { operator, dns_port, machine: Machine::new(), lease };

        assert!(provider.attest(ATTESTED));
        provider
    }

    /// Has eight H100s attest as `machine`, and tells whether that passed.
    pub(crate) fn attest(&self, machine: &str) -> bool {
        let token = self.operator.json(&format!("attestation token {machine}"));
        let attest = || {
            let mut command = self.on_machine(&binaries().join("glacis-attest"), &token);
            command.env("GLACIS_ATTEST_STATE", if machine == ATTESTED { "state" } else { machine });
            command
        };
        succeed(attest().arg("enrol"));
        attest().args(["submit", "--sysfs", "sys"]).output().unwrap().status.success()
    }

    /// `program` on the attested machine, with the API's URL and a token that was issued.
    pub(crate) fn on_machine(&self, program: &Path, issued: &Value) -> Command {
        let mut command = self.machine.command(program, H100_SXM);
        command.envs(self.operator.environment()).env("GLACIS_TOKEN", issued["token"].as_str().unwrap());
        command
    }

    /// Says what a router would of the attested machine: some traffic, and an attack that is under way.
    pub(crate) fn report(&self) {
        let (now, lease) = (Timestamp::now(), &self.lease["id"]);
        let traffic = |bytes: u64| json!({"inbound": {"bytes": bytes, "packets": bytes / 1000}, "outbound": {"bytes": 0, "packets": 0}});
        for (at, bytes) in [(now - 10.minutes(), 0), (now, 75_000_000_000)] {
            let filtered = json!({"bytes": 0, "packets": 0});
            let counters = json!({"lease": lease, "ipv4": traffic(bytes), "ipv6": traffic(0), "filtered": filtered, "drops": {}});
            self.post("counters", &json!({"router": "r1", "instance": "1", "at": at, "leases": [counters]}));
        }
        let attack = json!({
            "id": "a1", "router": "r1", "lease": lease, "direction": "inbound", "started_at": now, "reported_at": now,
            "vectors": ["ntp_reflection"], "peak_packets_per_second": 1_000_000, "peak_bits_per_second": 4_000_000_000_u64,
            "dropped_packets": 1, "rules": [], "sample": "d4c3b2a1020004000000000000000000ffff000001000000",
        });
        self.post("attacks", &attack);
    }

    fn post(&self, report: &str, body: &Value) {
        let [(_, url), (_, token)] = self.operator.environment();
        let mut curl = Command::new("curl");
        curl.args(["--fail-with-body", "--silent", "--noproxy", "*", "--json", &body.to_string()]);
        succeed(curl.args(["--oauth2-bearer", token.trim(), &format!("{url}/v1/sites/ams/{report}")]));
    }
}
