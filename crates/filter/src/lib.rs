//! The filter's user-space side: loads the XDP program, fills its maps, and acts on what it counts.
//!
//! The maps are the only state that matters. They are pinned, so the kernel filters on without the daemon,
//! and a new daemon picks up leases, counters, alarms and rules from them.

mod clock;
mod config;
mod datapath;
mod engine;
mod error;
mod handover;
mod interface;
mod kernel;
mod latency;
mod mitigate;
mod peers;
mod replica;
mod report;
mod service;
mod shared;
mod sync;
mod uplinks;

pub use crate::{
    clock::Now,
    config::Config,
    engine::Engine,
    error::Error,
    handover::{detach, inherit_flows},
    kernel::{
        check::{Findings, check, check_privileges, preflight},
        dns_steering::{DnsSteering, ReceiveQueues},
        host_run::{HostRun, Outcome},
        neighbours::{Neighbour, Path},
        sizes::MapSizes,
        tables::Tables,
        test_run::KernelRun,
    },
    replica::FilterReplica,
    report::{
        counters::Counts,
        explain::{Explanation, explain, lift},
        status::Status,
    },
    service::{Filter, Handle},
    sync::{changes::ChangedKeys, desired::Desired, whereabouts::neighbourhood::Neighbourhood},
};
