//! Types, rules and wire formats; no I/O.

pub mod catalogue;
pub mod counters;
pub mod dns_state;
pub mod feed;
pub mod filter_state;
pub mod mac;
pub mod problem;
pub mod text;
