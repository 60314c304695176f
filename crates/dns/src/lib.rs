//! The authoritative name server.
//!
//! [`Server::bind`] opens the sockets, a follower of [`FEED_PATH`] fills [`Server::replica`], and
//! [`Server::run`] answers from it.

mod config;
mod data;
mod handler;
mod limit;
mod lookup;
mod metrics;
mod name;
mod replica;
mod server;
mod tcp;
mod udp;
mod wire;

pub use crate::{
    config::Config,
    replica::DnsReplica,
    server::{BindError, Server},
};

/// The API's feed of DNS data.
pub const FEED_PATH: &str = "/v1/feeds/dns";
