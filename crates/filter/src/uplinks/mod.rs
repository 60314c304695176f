//! Counts the uplinks, and asks the networks beyond them for help when a flood fills one.

pub(crate) mod config;
mod counters;
mod divert;
pub(crate) mod flowspec;
mod holds;
mod hook;
mod load;
pub(crate) mod metrics;
mod watcher;

pub(crate) use self::watcher::run;
