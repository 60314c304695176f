//! Private networks on a VLAN-aware bridge that the shipped playbook sets up.
//!
//! The guest is the switch, and has the machines in namespaces. Ansible runs outside it, where it is far quicker, and its
//! `ssh` is a script that hands each command to the guest's shell.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, thread, time::Duration};

use anyhow::{Result, anyhow};
use glacis_lab::{Api, Daemon, Guest, Host, Kernel, Lab, api_config, create_site, text};
use serde_json::{Value, json};
use tempfile::TempDir;

const PLAYBOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/ansible/linux-bridge.yml");
const SSH: &str = r#"#!/bin/sh
for command; do :; done
cd "$(dirname "$0")"
printf %s "$command" >draft && mv draft command
for _ in $(seq 6000); do [ -e output ] && break; sleep 0.05; done
cat output && rm output
"#;
/// The guest's own stack is the machine n1. The router's port has the first private VLAN by mistake.
const WIRING: &str = "
ip link add br0 up type bridge vlan_filtering 1
ip link add swp1 up master br0 type veth peer name nic
ip link add trunk up master br0 type dummy
bridge vlan del vid 1 dev trunk
for name in n2 n3 router; do
  ip netns add $name
  ip link add to-$name up master br0 type veth peer name nic netns $name
  ip -n $name link set nic up
  ip -n $name link add private up link nic type vlan id 3000
done
bridge vlan add vid 3000 dev to-router
bridge vlan add vid 102 dev to-router";

struct Switch {
    guest: Guest,
    host: Host,
    operator: Api,
    token: String,
    folder: TempDir,
}

impl Switch {
    /// Runs the playbook on the present inventory, and returns what Ansible printed.
    fn apply(&mut self) -> Result<String> {
        fs::write(
            self.folder.path().join("ports.json"),
            self.operator.get("/v1/sites/ams/switch-ports")?.to_string(),
        )?;
        self.run_playbook()
    }

    fn run_playbook(&mut self) -> Result<String> {
        let file = |name: &str| self.folder.path().join(name);
        let (folder, host) = (self.folder.path().display(), &self.host);
        let line = format!(
            "env LC_ALL=C.UTF-8 HOME={folder} GLACIS_URL=http://{} GLACIS_TOKEN={} ANSIBLE_SSH_EXECUTABLE={folder}/ssh \
             ansible-playbook -i {folder}/ports.json -i {folder}/switches.json {PLAYBOOK}",
            Lab::API,
            self.token
        );
        thread::scope(|scope| {
            let ansible = scope.spawn(|| host.run(&line));
            while !ansible.is_finished() {
                if let Ok(command) = fs::read_to_string(file("command")) {
                    fs::remove_file(file("command"))?;
                    fs::write(
                        file("answer"),
                        self.guest.run(&command).unwrap_or_else(|error| error.to_string()),
                    )?;
                    fs::rename(file("answer"), file("output"))?;
                }
                thread::sleep(Duration::from_millis(20));
            }
            ansible.join().map_err(|_| anyhow!("the thread of Ansible panicked"))?
        })
    }

    /// Whether a namespace reaches n1 over the private VLAN.
    fn reaches(&mut self, from: &str) -> Result<bool> {
        Ok(self
            .guest
            .run(&format!("ip netns exec {from} ping -qc1 -i0.3 -w3 10.20.0.1 || true"))?
            .contains(" 1 received"))
    }
}

fn write_inventory(folder: &Path) -> Result<()> {
    let ports = json!({"n1": "swp1", "n2": "to-n2", "n3": "to-n3"});
    // The playbook must not touch the other site's switch, which would be the same guest.
    let switches = json!({
        "far": {"glacis_switch_site": "fra"},
        "leaf1": {"glacis_switch_site": "ams", "glacis_ports": ports, "glacis_trunks": ["trunk"]},
    });
    fs::write(folder.join("switches.json"), json!({"switches": {"hosts": switches}}).to_string())?;
    fs::write(folder.join("ssh"), SSH)?;
    Ok(fs::set_permissions(folder.join("ssh"), fs::Permissions::from_mode(0o755))?)
}

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn only_a_customers_own_machines_reach_its_network() -> Result<()> {
    let host = Host::new("site")?;
    let mut api = Daemon::new(&host, &api_config(Lab::API))?;
    api.start()?;
    let operator = api.operator(Lab::API)?;
    create_site(
        &operator,
        "ams",
        ("192.0.2.1".parse()?, "fe80::1".parse()?),
        &["203.0.113.0/24".into(), "2001:db8::/48".into()],
    )?;
    operator.call("PATCH", "/v1/sites/ams", json!({"private_vlans": {"first": 3000, "last": 3099}}))?;
    let (acme, rival) = (operator.create_customer("acme")?, operator.create_customer("rival")?);
    for (number, customer) in [(1, "acme"), (2, "acme"), (3, "rival")] {
        operator.create_machine(&format!("n{number}"), "ams", json!({"vlan": 100 + number}))?;
        operator.create_lease(&format!("n{number}"), customer)?;
    }
    let create = |api: &Api| -> Result<String> {
        let network = api.post("/v1/networks", json!({"site": "ams", "subnet": "10.20.0.0/24"}))?;
        Ok(format!("/v1/networks/{}", text(&network["id"])?))
    };
    let (ours, theirs) = (create(&acme)?, create(&rival)?);
    for (api, network, machine) in [(&acme, &ours, "n1"), (&acme, &ours, "n2"), (&rival, &theirs, "n3")] {
        assert_eq!(api.put(&format!("{network}/members/{machine}"), json!({}))?["state"], "pending");
    }

    let token =
        text(&operator.post("/v1/tokens", json!({"role": "node", "site": "ams"}))?["token"])?.to_owned();
    let guest = Guest::boot(&Host::new("qemu")?, Kernel::Linux6_1, &[], &[])?;
    let mut switch = Switch { guest, host, operator: operator.clone(), token, folder: TempDir::new()? };
    write_inventory(switch.folder.path())?;
    switch.guest.run(WIRING)?;
    let config = |format: &str| acme.get(&format!("/v1/leases/n1/network?interface=nic&format={format}"));
    switch.guest.run(&format!(
        "mkdir -p /tmp/np/etc/netplan; cat >/tmp/np/etc/netplan/50.yaml <<'END'\n{}END
         /usr/libexec/netplan/generate --root-dir /tmp/np
         grep -x Address=10.20.0.1/24 /tmp/np/run/systemd/network/*vlan3000.network
         grep -x VLAN=vlan3000 /tmp/np/run/systemd/network/*nic.network
         awk '/^# File: /{{file=$3}} {{print >file}}' <<'END'\n{}END
         systemctl restart systemd-networkd
         timeout 120 sh -c 'until ip address show vlan3000 up | grep 10.20.0.1/24; do sleep 0.3; done'
         ip -n n2 address add 10.20.0.2/24 dev private
         ip -n n3 address add 10.20.0.3/24 dev private
         ip -n router address add 10.20.0.4/24 dev private",
        text(&config("netplan")?)?,
        text(&config("networkd")?)?
    ))?;
    assert!(!switch.reaches("n2")?);

    switch.apply()?;
    let members = acme.get(&ours)?["members"].take();
    assert_eq!(
        [&members[1]["address"], &members[1]["state"], &members[0]["state"]],
        ["10.20.0.2", "active", "active"]
    );
    assert_eq!(
        [switch.reaches("n2")?, switch.reaches("n3")?, switch.reaches("router")?],
        [true, false, false]
    );
    let vlans: Value = serde_json::from_str(&switch.guest.run("bridge -json -compress vlan show")?)?;
    let of = |port: &str| {
        vlans
            .as_array()
            .into_iter()
            .flatten()
            .find(|one| one["ifname"] == port)
            .map(|one| one["vlans"].clone())
    };
    assert_eq!(of("to-n3"), Some(json!([{"vlan": 103}, {"vlan": 3001}])));
    assert_eq!(
        of("trunk").map(|vlans| vlans[0].clone()),
        Some(json!({"vlan": 3000, "vlanEnd": 3099, "flags": []}))
    );
    assert_eq!(of("to-router").map(|vlans| vlans[1].clone()), Some(json!({"vlan": 102})));

    // The next customer keeps what the last one configured on n2.
    operator.delete("/v1/leases/n2")?;
    let next = json!({"machine": "n2", "customer": "rival"});
    assert_eq!(operator.request("POST", "/v1/leases", next.clone())?.problem(409)?, "switch_pending");
    assert!(switch.reaches("n2")?);
    assert!(format!("{:#}", switch.run_playbook().unwrap_err()).contains("since ports.json was saved"));
    let log = switch.apply()?;
    assert!(log.contains("(item=['vlan del vid 3000 dev to-n2'])"), "{log}");
    operator.post("/v1/leases", next)?;
    assert!(!switch.reaches("n2")?);
    Ok(())
}
