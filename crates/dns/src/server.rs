//! The sockets, and the tasks that serve them.

use std::{
    io::{self, ErrorKind},
    net::{SocketAddr, UdpSocket},
    sync::Arc,
    thread,
};

use prometheus_client::registry::Registry;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, DnsReplica,
    notify::{Notifier, default_source},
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
    changed: watch::Sender<()>,
    endpoints: Vec<Endpoint>,
}

struct Endpoint {
    address: SocketAddr,
    udp: Vec<UdpSocket>,
    tcp: TcpListener,
}

impl Server {
    /// Binds UDP and TCP on every address. Needs a Tokio runtime.
    pub fn bind(config: &Config) -> Result<Self, BindError> {
        let threads = config.udp_threads.get().into();
        let bind =
            |&address| Endpoint::bind(address, threads).map_err(|source| BindError { address, source });
        let endpoints = config.listen.iter().map(bind).collect::<Result<_, _>>()?;
        Ok(Self {
            config: config.clone(),
            core: Arc::new(Core::new(config)),
            changed: watch::Sender::new(()),
            endpoints,
        })
    }

    /// The addresses that were bound, with the port that the kernel chose for a port 0.
    pub fn local_addrs(&self) -> Vec<SocketAddr> {
        self.endpoints.iter().map(|endpoint| endpoint.address).collect()
    }

    /// Where the server's data comes from. Until its first commit, queries get SERVFAIL.
    pub fn replica(&self) -> DnsReplica {
        DnsReplica::new(self.core.clone(), self.changed.clone())
    }

    /// Adds the server's metrics; the registry supplies their prefix.
    pub fn register(&self, registry: &mut Registry) {
        self.core.metrics.register(registry);
    }

    /// Answers until `shutdown`. Fails if one of its loops ends: a process that stops is better than one
    /// that is deaf.
    pub async fn run(self, shutdown: CancellationToken) -> io::Result<()> {
        let (mut tasks, mut stops) = (JoinSet::new(), Vec::new());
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
            tasks.spawn(tcp::serve(endpoint.tcp, self.core.clone(), self.config.clone()));
        }
        for secondary in self.config.secondaries.iter() {
            for &Target(target) in &secondary.notify {
                let source =
                    secondary.notify_from.unwrap_or_else(|| default_source(&self.config.listen, target));
                let notifier =
                    Notifier { core: self.core.clone(), source, target, key: secondary.key.clone() };
                tasks.spawn(notifier.run(self.changed.subscribe()));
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
            let udp = udp::bind(wanted, threads)?;
            let address = udp[0].local_addr()?;
            match tcp::bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && retries > 0 => retries -= 1,
                tcp => return Ok(Self { address, udp, tcp: tcp? }),
            }
        }
    }
}
