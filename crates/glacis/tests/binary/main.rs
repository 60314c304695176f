//! The `glacis` binary, run as an operator runs it.

#[path = "../../../attest/tests/attest/rig.rs"]
mod gpu_machine;

mod attestation;
mod client;
mod config;
mod console;
mod effective;
mod guides;
mod help;
mod import;
mod last_release;
mod network;
mod provider;
mod replay;
mod rig;
mod rules;
mod serve;
mod top;
mod zones;
