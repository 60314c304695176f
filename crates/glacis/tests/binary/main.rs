//! The `glacis` binary, run as an operator runs it.

mod client;
mod config;
mod replay;
mod rig;
mod rules;
mod serve;
mod zones;
