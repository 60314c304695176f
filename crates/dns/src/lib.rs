//! The authoritative name server.
//!
//! [`Server::bind`] opens the sockets, a follower of [`FEED_PATH`] fills [`Server::replica`], and
//! [`Server::run`] answers from it.
//!
//! `answer` decides what a response holds. Two writers share it: `fast`, straight to wire format for plain
//! UDP queries, and `handler`, a hickory-server handler for all the rest. Plain queries come from the sockets
//! or from `af_xdp`. What is signed with a customer's key goes to the API, through `relay`.
//!
//! A query takes no lock and writes nothing that another thread writes: the data is replaced and never changed in place,
//! and each thread has its own counters and its own part of the rate limit.

mod af_xdp;
mod answer;
mod config;
mod contents;
mod cookie;
mod counters;
mod data;
mod export;
mod fast;
mod gate;
mod handler;
mod limit;
mod lookup;
mod metrics;
mod mmsg;
mod name;
mod notify;
mod paged;
mod rdata;
mod relay;
mod replica;
mod respond;
mod secondary;
mod server;
mod tcp;
mod transfer;
mod udp;
mod wire;

pub use crate::{
    af_xdp::{XdpSockets, XdpWorkers},
    config::Config,
    export::ZoneFile,
    replica::DnsReplica,
    server::{BindError, Server},
};

/// The API's feed of DNS data.
pub const FEED_PATH: &str = "/v1/feeds/dns";
