//! A certificate authority, made with `openssl`.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tempfile::TempDir;

use crate::Host;

const NEW: &str = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";

pub struct Authority {
    host: Host,
    folder: TempDir,
}

impl Authority {
    pub fn new(host: &Host) -> Result<Self> {
        let folder = TempDir::with_prefix("glacis-lab-")?;
        let at = folder.path().display();
        host.run(&format!("{NEW} -subj /CN=lab -keyout {at}/ca.key -out {at}/ca.pem"))?;
        Ok(Self { host: host.clone(), folder })
    }

    /// The authority's own certificate.
    pub fn file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    /// Writes `api.pem` and `api.key` for a server at `address` into `folder`.
    pub fn issue(&self, address: IpAddr, folder: &Path) -> Result<()> {
        let (ours, theirs) = (self.folder.path().display(), folder.display());
        let line = format!(
            "{NEW} -subj /CN=api -CA {ours}/ca.pem -CAkey {ours}/ca.key -keyout {theirs}/api.key -out {theirs}/api.pem
             -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE"
        );
        self.host.run(&line).map(drop)
    }
}
