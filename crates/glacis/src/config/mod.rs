//! The config file.

mod document;
mod parse;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use glacis_cli::{connect, read_text};
use glacis_client::Client;
use serde::Deserialize;

pub(crate) use self::document::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(default = "default_state_dir")]
    pub state_dir: PathBuf,
    /// How the API knows this process's nodes.
    #[serde(default = "host_name")]
    pub node_name: String,
    pub api: Option<glacis_api::Config>,
    pub dns: Option<glacis_dns::Config>,
    pub filter: Option<glacis_filter::Config>,
    pub control: Option<Control>,
    pub metrics: Option<Metrics>,
}

/// Where a node without `[api]` finds the API.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Control {
    urls: Vec<String>,
    token_file: PathBuf,
    /// The authorities to trust, in place of the system's.
    ca_file: Option<PathBuf>,
}

/// A listener for `/metrics`, `/healthz` and `/readyz`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Metrics {
    pub listen: SocketAddr,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Document::read(path)?.config()
    }

    /// Whether a role that follows the API is configured.
    pub(crate) fn has_node(&self) -> bool {
        self.dns.is_some() || self.filter.is_some()
    }

    pub(crate) fn filter_folder(&self) -> PathBuf {
        self.state_dir.join("filter")
    }

    fn validate(&self) -> Result<()> {
        ensure!(
            self.api.is_some() || self.has_node(),
            "there is nothing to run: add [api], [dns] or [filter]"
        );
        ensure!(
            self.api.is_none() || self.control.is_none(),
            "[control] is for a node without [api]; remove one"
        );
        ensure!(
            self.api.is_some() || self.control.is_some(),
            "a node needs the API: add [api] to run it here, or [control] with its urls and a token_file"
        );
        self.filter.iter().try_for_each(glacis_filter::Config::validate)?;
        ensure!(!self.state_dir.as_os_str().is_empty(), "state_dir is empty");
        ensure!(
            (1..=63).contains(&self.node_name.len())
                && self.node_name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)),
            "node_name is {:?}; it takes 1 to 63 letters, digits, hyphens, underscores and dots",
            self.node_name
        );
        Ok(())
    }

    /// A relative path starts at the config's folder, so that it does not matter where `glacis` is run.
    fn anchor_paths(&mut self, folder: &Path) {
        let mut paths = vec![&mut self.state_dir];
        if let Some(control) = &mut self.control {
            paths.extend(control.ca_file.iter_mut().chain([&mut control.token_file]));
        }
        paths.extend(self.api.iter_mut().flat_map(glacis_api::Config::paths_mut));
        for path in paths {
            *path = folder.join(&path);
        }
    }
}

impl Control {
    pub(crate) fn client(&self) -> Result<Client> {
        let token = read_text(&self.token_file)
            .with_context(|| format!("could not read the token_file {}", self.token_file.display()))?;
        connect(&self.urls, token, self.ca_file.as_deref()).context("[control] cannot be used")
    }
}

fn default_state_dir() -> PathBuf {
    "/var/lib/glacis".into()
}

fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().chars().take(63).collect()
}
