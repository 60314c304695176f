//! The `glacis` binary, run as an operator runs it.

mod attestation;
mod client;
mod config;
mod import;
mod replay;
mod rig;
mod rules;
mod serve;
mod zones;
