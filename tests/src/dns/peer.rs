//! NSD, Knot and Unbound, each with a folder and an address of its own.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    path::PathBuf,
    thread,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{Dig, Host, Process, wait_until};

pub struct Peer {
    pub process: Process,
    pub dig: Dig,
    pub address: SocketAddr,
    folder: TempDir,
}

impl Peer {
    /// NSD as the primary of `zones`, each a name and a zone file, and with `more` at the end of its config.
    pub fn nsd(host: &Host, address: Ipv4Addr, zones: &[(String, String)], more: &str) -> Result<Self> {
        let (folder, dir) = folder_with(zones)?;
        let mut config = format!(
            "server:\n ip-address: {address}\n username: \"\"\n zonesdir: {dir}\n xfrdir: {dir}\n database: \"\"\n \
             pidfile: nsd.pid\n xfrdfile: xfrd.state\n zonelistfile: zone.list\n cookie-secret-file: cookies\n \
             server-count: 1\n minimal-responses: yes\n rrl-ratelimit: 0\n rrl-whitelist-ratelimit: 0\n \
             xfrd-reload-timeout: 0\n verbosity: 1\nremote-control:\n control-enable: no\n"
        );
        for (index, (name, _)) in zones.iter().enumerate() {
            config += &format!("zone:\n name: \"{name}\"\n zonefile: {index}.zone\n");
        }
        Self::start(host, address, folder, &["nsd", "-d", "-c"], &(config + more))
    }

    /// Knot as the primary of `zones`, and with `more` at the end of its config, which must say where to listen.
    pub fn knot(host: &Host, address: Ipv4Addr, zones: &[(String, String)], more: &str) -> Result<Self> {
        let (folder, dir) = folder_with(zones)?;
        let mut config = format!(
            "server:\n  rundir: {dir}\n  udp-workers: 1\n  tcp-workers: 1\n\
             database:\n  storage: {dir}\nlog:\n  - target: stderr\n    any: info\n"
        );
        for (index, (name, _)) in zones.iter().enumerate() {
            config += &format!("zone:\n  - domain: {name}\n    file: {dir}/{index}.zone\n");
        }
        Self::start(host, address, folder, &["knotd", "-c"], &(config + more))
    }

    /// The root of the lab's own DNS: it has these records, and no others but its own.
    pub fn root(host: &Host, records: &str) -> Result<Self> {
        let address = Ipv4Addr::new(192, 0, 2, 1);
        let hints = format!(". 3600 NS root.example.\nroot.example. 3600 A {address}\n");
        let zone =
            format!("$TTL 3600\n. SOA root.example. root.example. 1 3600 600 86400 30\n{hints}{records}");
        let root = Self::nsd(host, address, &[(".".to_owned(), zone)], "")?;
        fs::write(root.path("hints"), hints)?;
        Ok(root)
    }

    /// Unbound, which starts from `root` and sends each server as little of a name as it can. If it is
    /// `strict`, it takes NXDOMAIN for an ancestor as the answer.
    pub fn unbound(host: &Host, address: Ipv4Addr, root: &Self, strict: bool) -> Result<Self> {
        let (folder, dir) = folder_with(&[])?;
        let (hints, strict) = (root.path("hints"), if strict { "yes" } else { "no" });
        let config = format!(
            "server:\n interface: {address}\n access-control: 0.0.0.0/0 allow\n username: \"\"\n chroot: \"\"\n \
             directory: {dir}\n pidfile: \"\"\n use-syslog: no\n root-hints: {}\n module-config: iterator\n \
             qname-minimisation: yes\n qname-minimisation-strict: {strict}\n harden-below-nxdomain: yes\n \
             use-caps-for-id: yes\n local-zone: 113.0.203.in-addr.arpa. nodefault\n \
             local-zone: 8.b.d.0.1.0.0.2.ip6.arpa. nodefault\n",
            hints.display()
        );
        Self::start(host, address, folder, &["unbound", "-d", "-c"], &config)
    }

    /// A file in the peer's folder. Its config is `config`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn start(host: &Host, address: Ipv4Addr, folder: TempDir, words: &[&str], config: &str) -> Result<Self> {
        host.link("lo").add_address(&address.to_string())?;
        let path = folder.path().join("config");
        fs::write(&path, config)?;
        // NSD forks. In a namespace of process ids, its children end with it.
        let start = ["unshare", "--pid", "--kill-child"].iter().chain(words).map(PathBuf::from);
        let (mut process, address) = (host.spawn(start.chain([path]))?, SocketAddr::from((address, 53)));
        wait_until(&format!("{} to listen", words[0]), || {
            process.check_running()?;
            host.enter(|| Ok(TcpStream::connect(address).is_ok()))
        })?;
        Ok(Self { process, dig: Dig::new(host, address), address, folder })
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the peer at {} wrote:\n{}", self.address, self.process.log().unwrap_or_default());
        }
    }
}

fn folder_with(zones: &[(String, String)]) -> Result<(TempDir, String)> {
    let folder = TempDir::with_prefix("glacis-peer-")?;
    for (index, (_, file)) in zones.iter().enumerate() {
        fs::write(folder.path().join(format!("{index}.zone")), file)?;
    }
    let name = folder.path().to_str().context("the temporary folder's name is not UTF-8")?.to_owned();
    Ok((folder, name))
}
