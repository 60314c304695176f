//! Two sites with two API replicas: how long a change takes to reach every node, also after each kind of fault.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use glacis_lab::{Drill, Fleet, Recovery};

use crate::drill::seed;

const CHANGES: usize = 40;
const ROUNDS: usize = 3;
const TARGET: Duration = Duration::from_secs(2);

pub(crate) fn run() -> Result<()> {
    let seed = seed()?;
    let mut fleet = Fleet::start()?;
    let times = (0..CHANGES).map(|round| fleet.time_changes(round)).collect::<Result<Vec<_>>>()?;
    let mut slowest = Duration::ZERO;
    println!("| Change, to the last node | Median, ms | Worst of {CHANGES}, ms |\n|---|--:|--:|");
    for (index, what) in ["PTR", "Port 25"].into_iter().enumerate() {
        let mut times: Vec<_> = times.iter().map(|pair| pair[index]).collect();
        times.sort();
        println!("| {what} | {} | {} |", times[CHANGES / 2].as_millis(), times[CHANGES - 1].as_millis());
        slowest = slowest.max(times[CHANGES - 1]);
    }

    let lasts = Duration::from_millis(200)..Duration::from_secs(3);
    let summary = fleet.drill(&Drill { seed, rounds: ROUNDS, lasts, together: false })?;
    let mut worst = BTreeMap::<String, Duration>::new();
    for Recovery { fault, closed_in } in summary.recoveries {
        let time = worst.entry(fault).or_default();
        *time = closed_in.max(*time);
        slowest = slowest.max(closed_in);
    }
    println!("\n| Fault | Port 25 closed, worst of {ROUNDS}, ms |\n|---|--:|");
    worst.iter().for_each(|(fault, time)| println!("| {fault} | {} |", time.as_millis()));
    println!(
        "\nSeed {seed}: nothing was lost of {} writes and {} queries, under {} packets of a flood.",
        summary.writes, summary.queries, summary.flood_packets
    );
    ensure!(slowest <= TARGET, "a change took {slowest:?}, and the target is {TARGET:?}");
    Ok(())
}
