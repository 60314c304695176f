//! The table of floods, and that of real traffic which must raise no alarm.

use std::{env, time::Duration};

use anyhow::{Result, ensure};
use glacis_lab::{CALM, Calm, FLOODS, Family, Load, Outcome, Quiet};

const TARGET: Duration = Duration::from_secs(1);

pub(crate) fn run() -> Result<()> {
    let mut misses = Vec::new();
    println!("{}", Outcome::HEADER);
    for flood in FLOODS {
        for &family in flood.families() {
            let outcome = flood.drill(family, Load::Heavy)?;
            println!("{outcome}");
            misses.extend(
                outcome.misses(TARGET).iter().map(|miss| format!("{}, {family}: {miss}", flood.name)),
            );
        }
    }

    println!("\n{}", Quiet::HEADER);
    let has_corpus = env::var_os("GLACIS_CORPUS").is_some();
    for calm in CALM.iter().filter(|calm| has_corpus || calm.name != Calm::CAPTURES) {
        for &family in Family::BOTH {
            let quiet = calm.drill(family)?;
            println!("{quiet}");
            if (quiet.alarms, quiet.dropped) != (0, 0) {
                misses.push(format!("{}, {family}: taken for an attack", calm.name));
            }
        }
    }
    ensure!(misses.is_empty(), "these targets were missed:\n{}", misses.join("\n"));
    Ok(())
}
