//! Every socket that the config asks for.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
};

use anyhow::{Error, Result, anyhow};
use tokio::net::TcpListener;

use crate::config::Config;

pub(crate) struct Sockets {
    pub(super) api: Option<TcpListener>,
    pub(super) api_tls: Option<TcpListener>,
    pub(super) dns: Option<glacis_dns::Server>,
    pub(super) peers: Option<std::net::TcpListener>,
    pub(super) metrics: Option<TcpListener>,
}

impl Sockets {
    pub(crate) async fn bind(config: &Config) -> Result<Self> {
        let dns = config.dns.as_ref().map(glacis_dns::Server::bind).transpose();
        let peers =
            listen("[filter]", config.filter.as_ref().and_then(glacis_filter::Config::peer_address)).await?;
        Ok(Self {
            api: listen("[api]", config.api.as_ref().map(|api| api.listen)).await?,
            api_tls: listen("[api.tls]", config.api.as_ref().and_then(glacis_api::Config::tls_listen))
                .await?,
            dns: dns.map_err(|error| refusal("[dns]", error.address, &error.source))?,
            peers: peers.map(TcpListener::into_std).transpose()?,
            metrics: listen("[metrics]", config.metrics.as_ref().map(|metrics| metrics.listen)).await?,
        })
    }
}

async fn listen(table: &str, address: Option<SocketAddr>) -> Result<Option<TcpListener>> {
    let Some(address) = address else { return Ok(None) };
    TcpListener::bind(address).await.map(Some).map_err(|error| refusal(table, address, &error))
}

fn refusal(table: &str, address: SocketAddr, error: &io::Error) -> Error {
    let advice = match error.kind() {
        ErrorKind::PermissionDenied => "; a port below 1024 needs root or CAP_NET_BIND_SERVICE",
        ErrorKind::AddrInUse if address.port() == 53 && address.ip().is_unspecified() => {
            "; if systemd-resolved has the port, list this host's own addresses instead"
        }
        ErrorKind::AddrInUse => "; stop the program that has it, or choose another port",
        ErrorKind::AddrNotAvailable => "; no interface of this host has that address",
        _ => "",
    };
    anyhow!("{table} could not listen on {address}: {error}{advice}")
}
