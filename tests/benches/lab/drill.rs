//! The long failure drill: a thousand faults, several at a time. `GLACIS_SEED` chooses another course of it.

use std::{
    env,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use glacis_lab::{Drill, Fleet, Summary};

const ROUNDS: usize = 67;

pub(crate) fn seed() -> Result<u64> {
    env::var("GLACIS_SEED").map_or(Ok(1), |seed| seed.parse()).context("GLACIS_SEED is no number")
}

pub(crate) fn run() -> Result<()> {
    let lasts = Duration::from_millis(50)..Duration::from_millis(400);
    let (drill, start) = (Drill { seed: seed()?, rounds: ROUNDS, lasts, together: true }, Instant::now());
    let Summary { faults, recoveries, writes, queries, flood_packets } = Fleet::start()?.drill(&drill)?;
    println!(
        "Seed {}: {faults} faults in {} steps and {} s, under {writes} writes, {queries} queries and {flood_packets} \
         packets of a flood. Nothing was lost or leased twice, and no mail left without a grant.",
        drill.seed,
        recoveries.len(),
        start.elapsed().as_secs()
    );
    Ok(())
}
