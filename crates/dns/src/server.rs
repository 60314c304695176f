//! The sockets, and the tasks that serve them.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    panic,
    sync::Arc,
};

use prometheus_client::registry::Registry;
use tokio::{
    net::{TcpListener, UdpSocket},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{Config, DnsReplica, handler::Handler, tcp, udp};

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
    handler: Arc<Handler>,
    endpoints: Vec<Endpoint>,
}

struct Endpoint {
    address: SocketAddr,
    udp: UdpSocket,
    tcp: TcpListener,
}

impl Server {
    /// Binds UDP and TCP on every address. Needs a Tokio runtime.
    pub fn bind(config: &Config) -> Result<Self, BindError> {
        let bind = |&address| Endpoint::bind(address).map_err(|source| BindError { address, source });
        let endpoints = config.listen.iter().map(bind).collect::<Result<_, _>>()?;
        Ok(Self { config: config.clone(), handler: Arc::new(Handler::new(config.rate_limit)), endpoints })
    }

    /// The addresses that were bound, with the port that the kernel chose for a port 0.
    pub fn local_addrs(&self) -> Vec<SocketAddr> {
        self.endpoints.iter().map(|endpoint| endpoint.address).collect()
    }

    /// Where the server's data comes from. Until its first commit, queries get SERVFAIL.
    pub fn replica(&self) -> DnsReplica {
        DnsReplica::new(self.handler.data.clone(), self.handler.metrics.clone())
    }

    /// Adds the server's metrics; the registry supplies their prefix.
    pub fn register(&self, registry: &mut Registry) {
        self.handler.metrics.register(registry);
    }

    /// Answers until `shutdown`.
    pub async fn run(self, shutdown: CancellationToken) {
        let mut tasks = JoinSet::new();
        for endpoint in self.endpoints {
            tasks.spawn(udp::serve(endpoint.udp, self.handler.clone()));
            tasks.spawn(tcp::serve(endpoint.tcp, self.handler.clone(), self.config.clone()));
        }
        // The loops never return. Should one panic, a process that ends is better than one that is deaf.
        if let Some(Some(Err(error))) = shutdown.run_until_cancelled(tasks.join_next()).await
            && let Ok(payload) = error.try_into_panic()
        {
            panic::resume_unwind(payload);
        }
        tasks.shutdown().await;
    }
}

impl Endpoint {
    fn bind(wanted: SocketAddr) -> io::Result<Self> {
        // The free UDP port that the kernel picks for port 0 may be taken for TCP.
        let mut retries = if wanted.port() == 0 { 20 } else { 0 };
        loop {
            let udp = udp::bind(wanted)?;
            let address = udp.local_addr()?;
            match tcp::bind(address) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && retries > 0 => retries -= 1,
                tcp => return Ok(Self { address, udp, tcp: tcp? }),
            }
        }
    }
}
