//! The API role.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Result;
use glacis_api::Api;
use glacis_client::Client;
use tokio::net::TcpListener;

/// How the nodes in this process reach its API.
pub(super) fn local_client(api: &Api, listener: &TcpListener) -> Result<Client> {
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    Ok(Client::new(vec![format!("http://{address}")], api.local_node_token())?)
}
