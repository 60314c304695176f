//! The `glacis` binary, run as an operator runs it.

mod config;
mod rig;
mod serve;
