//! The sockets, and the tasks that serve them.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, UdpSocket},
    sync::Arc,
    thread,
};

use glacis_client::Client;
use prometheus_client::registry::Registry;
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, DnsReplica, XdpSockets,
    notify::{Notifier, default_source},
    relay::{Relay, UdpJob},
    respond::Core,
    secondary::Target,
    tcp,
    udp::{self, Stop, Worker},
};

#[derive(Debug, thiserror::Error)]
#[error("could not listen for DNS on {address}")]
#[non_exhaustive]
pub struct BindError {
    pub address: SocketAddr,
    pub source: io::Error,
}

/// A name server that has its sockets.
pub struct Server {
    config: Config,
    core: Arc<Core>,
    to_relay: mpsc::Receiver<UdpJob>,
    endpoints: Vec<Endpoint>,
}

struct Endpoint {
    address: SocketAddr,
    udp: Vec<Arc<UdpSocket>>,
    tcp: TcpListener,
}

impl Server {
    /// Binds UDP and TCP on every address. Needs a Tokio runtime.
    pub fn bind(config: &Config) -> Result<Self, BindError> {
        let threads = config.udp_threads.get().into();
        let bind =
            |&address| Endpoint::bind(address, threads).map_err(|source| BindError { address, source });
        let endpoints = config.listen.iter().map(bind).collect::<Result<_, _>>()?;
        let (core, to_relay) = Core::new(config);
        Ok(Self { config: config.clone(), core: Arc::new(core), to_relay, endpoints })
    }

    /// The addresses that were bound, with the port that the kernel chose for a port 0.
    pub fn local_addrs(&self) -> Vec<SocketAddr> {
        self.endpoints.iter().map(|endpoint| endpoint.address).collect()
    }

    /// Where the server's data comes from. Until its first commit, queries get SERVFAIL.
    pub fn replica(&self) -> DnsReplica {
        DnsReplica::new(self.core.clone())
    }

    /// What answers the queries that an XDP program takes past the sockets.
    pub fn xdp_sockets(&self) -> XdpSockets {
        let listeners = self.endpoints.iter().map(|endpoint| (endpoint.address, endpoint.udp[0].clone()));
        XdpSockets::new(self.core.clone(), listeners.collect(), self.config.udp_threads.get().into())
    }

    /// Adds the server's metrics; the registry supplies their prefix.
    pub fn register(&self, registry: &mut Registry) {
        self.core.metrics.register(registry);
        registry.register_collector(Box::new(self.core.counters.clone()));
    }

    /// Answers until `shutdown`. Fails if one of its loops ends: a process that stops is better than one
    /// that is deaf. `api` gets what is signed with customers' keys.
    pub async fn run(self, api: Client, shutdown: CancellationToken) -> io::Result<()> {
        let (mut tasks, mut stops) = (JoinSet::new(), Vec::new());
        let relay = Relay::new(self.core.clone(), api);
        tasks.spawn(relay.clone().serve_udp(self.to_relay));
        for endpoint in self.endpoints {
            for worker in endpoint.udp.into_iter().map(Worker::new) {
                stops.push(Stop(worker.clone()));
                let (core, ended) = (self.core.clone(), CancellationToken::new());
                tasks.spawn(ended.clone().cancelled_owned());
                thread::Builder::new().name("dns-udp".to_owned()).spawn(move || {
                    let _guard = ended.drop_guard();
                    worker.serve(&core);
                })?;
            }
            tasks.spawn(tcp::serve(endpoint.tcp, self.core.clone(), relay.clone(), self.config.clone()));
        }
        for secondary in self.config.secondaries.iter() {
            for &Target(target) in &secondary.notify {
                let source =
                    secondary.notify_from.unwrap_or_else(|| default_source(&self.config.listen, target));
                let notifier =
                    Notifier { core: self.core.clone(), source, target, key: secondary.key.clone() };
                tasks.spawn(notifier.run());
            }
        }
        match shutdown.run_until_cancelled(tasks.join_next()).await {
            None => Ok(()),
            Some(_) => Err(io::Error::other("one of its loops ended")),
        }
    }
}

impl Endpoint {
    fn bind(wanted: SocketAddr, threads: usize) -> io::Result<Self> {
        // The free UDP port that the kernel picks for port 0 may be taken for TCP.
        let mut retries = if wanted.port() == 0 { 20 } else { 0 };
        loop {
            let udp = Vec::from_iter(udp::bind(wanted, threads)?.into_iter().map(Arc::new));
            let address = udp[0].local_addr()?;
            match tcp::bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && retries > 0 => retries -= 1,
                tcp => return Ok(Self { address, udp, tcp: tcp? }),
            }
        }
    }
}
