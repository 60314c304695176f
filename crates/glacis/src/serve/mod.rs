//! `glacis serve`.
//!
//! A start has three steps: look ([`preflight`]), bind ([`Sockets`]), and only then create files and start
//! the roles. So a start that fails on the config or the host leaves both as they were.

mod api;
mod dns;
mod dns_xdp;
mod filter;
mod metrics;
mod reload;
mod sockets;
mod systemd;
mod tasks;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use glacis_api::{Api, Problems};
use glacis_client::Client;
use glacis_node::{Follower, Replica, Status};
use prometheus_client::registry::Registry;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

pub(crate) use self::sockets::Sockets;
use self::{reload::Reloader, tasks::Tasks};
use crate::{
    config::{Config, Document},
    state_dir,
};

/// What a role needs in order to start.
struct Node<'a> {
    config: &'a Config,
    client: Client,
    tasks: &'a mut Tasks,
    registry: &'a mut Registry,
    /// The process is ready once each of these has state.
    feeds: Vec<(&'static str, Status)>,
}

impl Node<'_> {
    /// Keeps `follower` in step with the API, and exports its metrics under the role's name.
    fn follow<R: Replica>(&mut self, role: &'static str, follower: Follower<R>) {
        follower.status().register(self.registry.sub_registry_with_prefix(role));
        self.feeds.push((role, follower.status()));
        let following =
            follower.run(self.client.clone(), self.config.node_name.clone(), self.tasks.shutdown());
        self.tasks.spawn("a feed's follower", async {
            following.await;
            Ok(())
        });
    }
}

/// Finds what would stop a start, short of binding. Changes nothing.
pub(crate) fn preflight(config: &Config) -> Result<()> {
    state_dir::check(&config.state_dir)?;
    check_access(config)?;
    if let Some(filter) = &config.filter {
        filter::preflight(config, filter)?;
    }
    if config.dns.is_some() {
        dns::preflight(config)?;
    }
    Ok(())
}

/// Checks `[api]` or `[control]`, whichever the config has, and the files that it names.
fn check_access(config: &Config) -> Result<()> {
    if let Some(api) = &config.api {
        api.validate()?;
    }
    if let Some(control) = &config.control {
        for url in control.client()?.exposed_urls() {
            warn!(
                "[control] sends its token to {url} unencrypted; use https, unless that network is your own"
            );
        }
    }
    Ok(())
}

pub(crate) async fn run(path: &Path) -> Result<()> {
    let mut tasks = Tasks::new()?;
    // From here on SIGHUP waits for the reloader, and does not end the process.
    let hangups = signal(SignalKind::hangup())?;
    let document = Document::read(path)?;
    let config = document.config()?;
    preflight(&config)?;
    let sockets = Sockets::bind(&config).await?;

    let _claim = state_dir::claim(&config.state_dir)?;
    let mut registry = Registry::with_prefix("glacis");
    let api = match config.api.clone().zip(sockets.api) {
        Some((api, listener)) => Some((Api::open(api, &config.state_dir, &mut registry).await?, listener)),
        None => None,
    };
    let client = match &api {
        Some((api, listener)) => api::local_client(api, listener)?,
        None => config.control.as_ref().context("a node needs [api] or [control]")?.client()?,
    };

    let mut node =
        Node { config: &config, client, tasks: &mut tasks, registry: &mut registry, feeds: Vec::new() };
    // Before the filter starts, since its programs use the same pinned maps.
    let xdp_ports = dns_xdp::open(&config)?;
    let filter =
        config.filter.as_ref().map(|filter| filter::start(filter, sockets.peers, &mut node)).transpose()?;
    if let Some(server) = sockets.dns {
        dns::start(server, xdp_ports, &mut node)?;
    }
    let Node { feeds, client, .. } = node;
    let status = filter.as_ref().map(glacis_filter::Handle::status);
    let problems: Problems =
        Arc::new(move || status.iter().flat_map(glacis_filter::Status::problems).collect());
    let reloader = Reloader { running: document, client, filter };
    tasks.spawn("the reloader", reloader.run(hangups, tasks.shutdown()));

    let registry = Arc::new(registry);
    if let Some((mut api, listener)) = api {
        info!("the API is on http://{}", listener.local_addr()?);
        if let Some(listener) = sockets.api_tls {
            info!("the API is on https://{}", listener.local_addr()?);
            api.listen_with_tls(listener)?;
        }
        let serving = api.serve(listener, registry.clone(), problems.clone(), tasks.shutdown());
        tasks.spawn("the API", async { Ok(serving.await?) });
    }
    if let Some(listener) = sockets.metrics {
        info!("metrics are on http://{}/metrics", listener.local_addr()?);
        tasks.spawn(
            "the metrics listener",
            metrics::serve(listener, registry, feeds, problems, tasks.shutdown()),
        );
    }
    systemd::notify(&[systemd::NotifyState::Ready]);
    tasks.supervise().await
}
