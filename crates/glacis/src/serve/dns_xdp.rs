//! `xdp` under `[dns]`: joins the kernel's steering of queries to the name server's AF_XDP sockets, and keeps them joined
//! while interfaces and addresses change. Whenever they are not, the ordinary sockets get every query.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use glacis_dns::{Server, XdpSockets, XdpWorkers};
use glacis_filter::{DnsSteering, ReceiveQueues};
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use tokio::{task::block_in_place, time::sleep};
use tracing::{info, warn};

use super::Node;
use crate::config::Config;

const REFRESH_EVERY: Duration = Duration::from_secs(1);

/// One interface of `xdp`.
pub(super) struct Port {
    name: String,
    steering: DnsSteering,
    serving: Option<(ReceiveQueues, XdpWorkers)>,
}

fn interfaces(config: &Config) -> impl Iterator<Item = &str> {
    config.dns.iter().flat_map(|dns| &dns.xdp).map(|name| &**name)
}

pub(super) fn preflight(config: &Config) -> Result<()> {
    Ok(interfaces(config).try_for_each(|name| DnsSteering::preflight(name, config.filter.as_ref()))?)
}

pub(super) fn open(config: &Config) -> Result<Vec<Port>> {
    let open = |name: &str| {
        Ok(Port {
            name: name.to_owned(),
            steering: DnsSteering::open(name, config.filter.as_ref())?,
            serving: None,
        })
    };
    interfaces(config).map(open).collect()
}

pub(super) fn start(ports: Vec<Port>, server: &Server, node: &mut Node<'_>) {
    let gauges = Family::<[(&str, String); 1], Gauge>::default();
    node.registry.register(
        "dns_xdp_queues",
        "Receive queues whose DNS queries are answered over AF_XDP",
        gauges.clone(),
    );
    for mut port in ports {
        let gauge = gauges.get_or_create_owned(&[("interface", port.name.clone())]);
        let (sockets, listen, shutdown) = (server.xdp_sockets(), server.local_addrs(), node.tasks.shutdown());
        node.tasks.spawn("the name server's AF_XDP sockets", async move {
            let mut last = None;
            loop {
                let outcome =
                    block_in_place(|| port.refresh(&sockets, &listen)).map_err(|error| format!("{error:#}"));
                gauge.set(outcome.as_ref().map_or(0, |queues| (*queues).into()));
                match &outcome {
                    _ if last.as_ref() == Some(&outcome) => {}
                    Ok(queues) => info!(queues, "DNS is answered over AF_XDP on {}", port.name),
                    Err(problem) => warn!(
                        "DNS on {} is answered through the ordinary sockets for now: {problem}",
                        port.name
                    ),
                }
                last = Some(outcome);
                if shutdown.run_until_cancelled(sleep(REFRESH_EVERY)).await.is_none() {
                    return Ok(());
                }
            }
        });
    }
}

impl Port {
    /// Tells how many queues are served. After an error none is.
    fn refresh(&mut self, sockets: &XdpSockets, listen: &[SocketAddr]) -> Result<u32> {
        let serving = self.serving.take();
        let queues = self.steering.refresh(listen)?;
        self.serving = serving.filter(|(served, workers)| *served == queues && workers.are_running());
        if self.serving.is_none() {
            let workers = sockets
                .open(queues.interface_index, queues.count)
                .context("could not open an AF_XDP socket")?;
            workers.sockets().try_for_each(|(queue, socket)| self.steering.register(queue, socket))?;
            self.serving = Some((queues, workers));
        }
        Ok(queues.count)
    }
}
