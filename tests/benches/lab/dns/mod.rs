//! The name server: its speed beside NSD and Knot, through sockets and over AF_XDP, and its cost with a million PTRs.

mod dnsperf;
mod scale;
mod seed;
mod speed;
mod veth;

use anyhow::Result;

pub(crate) fn run() -> Result<()> {
    veth::run().and(speed::run()).and(scale::run())
}
