//! Types, rules and wire formats; no I/O.

pub mod api;
pub mod attack;
pub mod breakdown;
pub mod catalogue;
pub mod counters;
pub mod dns_state;
pub mod effective;
pub mod feed;
pub mod filter_state;
pub mod held_state;
pub mod link_conflicts;
pub mod mac;
pub mod names;
pub mod net;
pub mod network_config;
pub mod period;
pub mod problem;
pub mod router_status;
pub mod rule;
pub mod samples;
pub mod text;
pub mod uplink;
