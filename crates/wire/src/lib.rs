//! What the API and the feeds take and give, and how those answers are worked out from plain values; no I/O.

pub mod api;
pub mod attack;
pub mod counters;
pub mod dns_state;
pub mod effective;
pub mod feed;
pub mod filter_state;
pub mod held_state;
pub mod link_conflicts;
pub mod network_config;
pub mod problem;
pub mod router_status;
pub mod samples;
pub mod uplink;
