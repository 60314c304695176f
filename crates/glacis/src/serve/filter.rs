//! The `[filter]` role.

use anyhow::Result;
use glacis_filter::{Filter, Handle};
use tokio::task::block_in_place;

use super::Node;
use crate::config::Config;

pub(super) fn preflight(config: &Config, filter: &glacis_filter::Config) -> Result<()> {
    glacis_filter::preflight(filter)?;
    glacis_node::inspect(&config.filter_folder())?;
    Ok(())
}

pub(super) fn start(
    config: &glacis_filter::Config,
    peers: Option<std::net::TcpListener>,
    node: &mut Node<'_>,
) -> Result<Handle> {
    let folder = node.config.filter_folder();
    let (filter, follower) = block_in_place(|| -> Result<_> {
        let mut filter = Filter::load(config, &folder, &node.config.node_name, peers)?;
        let follower = filter.start(&folder)?;
        Ok((filter, follower))
    })?;
    node.follow("filter", follower);
    filter.register(node.registry.sub_registry_with_prefix("filter"));
    let handle = filter.handle();
    let running = filter.run(node.client.clone(), node.tasks.shutdown());
    node.tasks.spawn("the filter", async { Ok(running.await?) });
    Ok(handle)
}
