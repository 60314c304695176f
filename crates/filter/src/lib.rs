//! The filter's user-space side: loads the XDP program, fills its maps, and acts on what it counts.
//!
//! The maps are the only state that matters. They are pinned, so the kernel filters on without the daemon,
//! and a new daemon picks up leases, counters, alarms and rules from them.

mod addresses;
mod attachments;
mod attacks;
mod check;
mod clock;
mod config;
mod counters;
mod desired;
mod devices;
mod engine;
mod error;
mod ethtool;
mod explain;
mod geometry;
mod host;
mod interface;
mod kernel;
mod legend;
mod links;
mod machines;
mod metrics;
mod mitigation;
mod netlink;
mod outbox;
mod peers;
mod pins;
mod port;
mod programs;
mod region;
mod replica;
mod reporter;
mod routes;
mod rulebook;
mod rules;
mod scratch;
mod service;
mod shared;
mod slots;
mod status;
mod survey;
mod tables;
mod trie;
mod view;

pub use crate::{
    check::{Findings, check, check_privileges, preflight},
    clock::Now,
    config::Config,
    counters::Counts,
    desired::Desired,
    engine::Engine,
    error::Error,
    explain::{Explanation, explain, lift},
    geometry::Geometry,
    host::{Host, Outcome},
    pins::detach,
    replica::FilterReplica,
    scratch::Scratch,
    service::{Filter, Handle},
    status::Status,
    tables::Tables,
};
