//! A real DNS blocklist, on a loopback address of its own.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::{self, Child, Command, Stdio},
    sync::atomic::{AtomicU8, Ordering},
};

use tempfile::TempDir;

/// The part before the first dot stands for a paid list's key.
pub(crate) const ZONE: &str = "s3cret.bl.test";

pub(crate) struct Rbldnsd {
    pub(crate) address: SocketAddr,
    folder: TempDir,
    child: Option<Child>,
}

impl Rbldnsd {
    /// Not running yet.
    pub(crate) fn new() -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, COUNT.fetch_add(1, Ordering::Relaxed), high, low);
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        Self { address: (ip, 15353).into(), folder, child: None }
    }

    /// Its table in the config, with `more` keys.
    pub(crate) fn config(&self, more: &str) -> String {
        format!(
            "[[blocklists]]\nname = 'bl'\nzone = '{ZONE}'\nresolver = '{}'\nrate = 1000\n{more}\n",
            self.address
        )
    }

    /// Serves a working list with these lines of rbldnsd's data.
    pub(crate) fn list(&mut self, lines: &[&str]) {
        self.serve(ZONE, &[&["127.0.0.2"], lines].concat());
    }

    pub(crate) fn serve(&mut self, zone: &str, lines: &[&str]) {
        self.stop();
        let (six, four): (Vec<&str>, Vec<&str>) = lines.iter().partition(|line| line.starts_with("2001:"));
        for (name, lines) in [("4", four), ("6", six)] {
            let path = self.folder.path().join(name);
            fs::write(&path, lines.join("\n") + "\n").unwrap();
            fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
        }
        let mut command = Command::new("/usr/sbin/rbldnsd");
        if self.folder.path().metadata().unwrap().uid() == 0 {
            command.args(["-u", "nobody"]);
        }
        command.args(["-n", "-b", &self.address.to_string().replace(':', "/"), "-w"]).arg(self.folder.path());
        command.args([format!("{zone}:ip4trie:4"), format!("{zone}:ip6trie:6")]);
        let child = self.child.insert(command.stdout(Stdio::piped()).spawn().expect("rbldnsd is installed"));
        let mut log = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("started")), "rbldnsd did not start");
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Rbldnsd {
    fn drop(&mut self) {
        self.stop();
    }
}
