//! Nanoseconds a packet over changing packets, beside an empty program and Debian's xdp-filter.
//!
//! Arguments narrow the run: the names of tables, `ipv4` or `ipv6`, and any other word for the rows whose names
//! hold it. `xdp 4096 ipv6 list` times two rows.

mod bpf;
mod measure;
mod packets;
mod paths;
mod router;
#[path = "../../tests/filter/site.rs"]
mod site;
mod syn_flood;
mod table;
mod traffic;
mod xdp_filter;

use std::process::ExitCode;

use crate::{
    measure::Stopwatch,
    paths::{FLOWS_EACH, Paths},
    table::Table,
};

const TABLES: [&str; 6] = ["4096", "300", "10000", "million", "others", "retries"];
const FAMILIES: [&str; 2] = ["ipv4", "ipv6"];
/// The size of site for which the targets are set.
const MACHINES: u32 = 4096;

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let chosen = |all: &[&'static str]| {
        let named: Vec<_> =
            all.iter().copied().filter(|name| words.iter().any(|word| word == name)).collect();
        if named.is_empty() { all.to_vec() } else { named }
    };
    let only =
        words.iter().map(String::as_str).filter(|word| !TABLES.contains(word) && !FAMILIES.contains(word));
    let only = only.collect::<Vec<_>>().join(" ").to_lowercase();

    let (stopwatch, mut table) = (Stopwatch::new(), Table::default());
    for name in chosen(&TABLES) {
        if name == "retries" {
            println!("\n## New clients that get in with one retransmission\n");
            println!(
                "| Million SYNs a second | Family | At the victim | At another machine |\n|--:|---|--:|--:|"
            );
            chosen(&FAMILIES).into_iter().for_each(|family| syn_flood::run(&mut table, family == "ipv6"));
            continue;
        }
        let machines = name.parse().unwrap_or(MACHINES);
        table.begin(match name {
            "million" => "One machine with 1,048,576 connections".to_owned(),
            "others" => format!("Other paths, at {machines} machines"),
            _ => format!("{machines} machines and {} flows", machines * FLOWS_EACH),
        });
        for family in chosen(&FAMILIES) {
            let paths = Paths::new(&stopwatch, &mut table, &only, machines, family == "ipv6");
            match name {
                "million" => paths.million(),
                "others" => paths.others(),
                _ => paths.headline(machines == MACHINES),
            }
        }
    }
    if table.rows == 0 {
        table.misses.push(format!("No row's name holds {only:?}. The tables are {}.", TABLES.join(", ")));
    }
    if table.misses.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("\n{}", table.misses.join("\n"));
    ExitCode::FAILURE
}
