//! The name server: its speed beside NSD and Knot, and its cost with a million PTRs.

mod dnsperf;
mod scale;
mod seed;
mod speed;

use anyhow::Result;

pub(crate) fn run() -> Result<()> {
    speed::run().and(scale::run())
}
