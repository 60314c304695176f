//! Benchmarks of the real daemon in the lab. The arguments name which to run; with none, all do.

mod changes;
mod console;
mod dns;
mod drill;
mod failures;
mod fairness;
mod fleet;
mod floods;
mod veth;
mod writers;

use std::env;

use anyhow::{Result, ensure};

type Bench = fn() -> Result<()>;

/// Each is also in the Makefile's `LAB_BENCHES`.
const BENCHES: &[(&str, Bench)] = &[
    ("changes", changes::run),
    ("console", console::run),
    ("dns", dns::run),
    ("drill", drill::run),
    ("failures", failures::run),
    ("fairness", fairness::run),
    ("fleet", fleet::run),
    ("floods", floods::run),
    ("veth", veth::run),
    ("writers", writers::run),
];

fn main() -> Result<()> {
    let wanted: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    for name in &wanted {
        ensure!(BENCHES.iter().any(|(known, _)| known == name), "no benchmark is called {name}");
    }
    let mut chosen =
        BENCHES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name));
    chosen.try_for_each(|(_, run)| run())
}
