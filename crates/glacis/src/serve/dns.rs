//! The `[dns]` role.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use glacis_dns::{FEED_PATH, Server};
use glacis_node::Follower;
use tokio::{
    task::block_in_place,
    time::{sleep, timeout},
};
use tracing::info;

use super::{
    Node,
    dns_xdp::{self, Port},
};
use crate::config::Config;

/// How long queries wait in their sockets for the first state, before they get SERVFAIL.
const FIRST_STATE: Duration = Duration::from_secs(1);

fn folder(config: &Config) -> PathBuf {
    config.state_dir.join("dns")
}

pub(super) fn preflight(config: &Config) -> Result<()> {
    glacis_node::inspect(&folder(config))?;
    dns_xdp::preflight(config)?;
    Ok(())
}

pub(super) fn start(server: Server, xdp_ports: Vec<Port>, node: &mut Node<'_>) -> Result<()> {
    let follower = block_in_place(|| Follower::open(&folder(node.config), FEED_PATH, server.replica()))?;
    let (status, shutdown) = (follower.status(), node.tasks.shutdown());
    node.follow("dns", follower);
    server.register(node.registry.sub_registry_with_prefix("dns"));
    for address in server.local_addrs() {
        info!("DNS is on {address}");
    }
    dns_xdp::start(xdp_ports, &server, node);
    let api = node.client.clone();
    node.tasks.spawn("the name server", async move {
        let first_state = async {
            while !status.has_state() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = timeout(FIRST_STATE, first_state).await;
        Ok(server.run(api, shutdown).await?)
    });
    Ok(())
}
