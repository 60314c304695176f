//! Fuzz targets. Each takes any bytes, and panics if the code under test does or if it breaks a promise.

mod captures;
mod evidence;
mod frames;
mod peers;
mod router;
#[path = "../../crates/evidence/tests/evidence/samples.rs"]
mod samples;
#[path = "../../crates/filter/tests/filter/site.rs"]
mod site;

use std::{env, fs, path::PathBuf, sync::LazyLock};

struct Target {
    name: &'static str,
    /// Well-formed inputs for the fuzzer to start from.
    seeds: fn() -> Vec<Vec<u8>>,
    /// Returns how many of the input's frames, messages or files it understood.
    run: fn(&[u8]) -> usize,
}

static TARGETS: [Target; 4] = [
    Target { name: "frames", seeds: frames::seeds, run: frames::run },
    Target { name: "captures", seeds: captures::seeds, run: captures::run },
    Target { name: "peers", seeds: peers::seeds, run: peers::run },
    Target { name: "evidence", seeds: evidence::seeds, run: evidence::run },
];

/// libFuzzer owns the command line, so the target's name comes from the environment.
static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("GLACIS_FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.expect("GLACIS_FUZZ_TARGET is frames, captures, peers or evidence")
});

/// Writes the chosen target's seeds into the folder `GLACIS_FUZZ_SEEDS`, if that is set.
pub fn write_seeds() {
    let Some(folder) = env::var_os("GLACIS_FUZZ_SEEDS").map(PathBuf::from) else { return };
    for (number, seed) in (CHOSEN.seeds)().iter().enumerate() {
        fs::write(folder.join(format!("seed-{number}")), seed).expect("the seeds' folder can be written");
    }
}

/// Runs the chosen target on one input.
pub fn run(input: &[u8]) {
    (CHOSEN.run)(input);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A seed that a change of format has made unreadable would leave the fuzzer at the parser's first check.
    #[test]
    fn every_seed_is_understood_and_keeps_the_promises() {
        for target in &TARGETS {
            for (number, seed) in (target.seeds)().iter().enumerate() {
                assert!((target.run)(seed) > 0, "seed {number} of {}", target.name);
            }
        }
    }
}
