//! The tables of floods, with the daemon and without, of the cases on one router and on two, and of real traffic which
//! must raise no alarm. `GLACIS_DRILLS` narrows the run to the rows whose names hold its text.

use std::{env, time::Duration};

use anyhow::{Result, ensure};
use glacis_lab::{CALM, CASES, Calm, FLOODS, Family, Outcome, Quiet, Setting};

const TO_HOLD: Duration = Duration::from_millis(10);
const TO_RULE: Duration = Duration::from_millis(100);

pub(crate) fn run() -> Result<()> {
    let only = env::var("GLACIS_DRILLS").unwrap_or_default();
    let mut misses = Vec::new();
    for (title, setting) in [("With the daemon", Setting::Heavy), ("With the daemon dead", Setting::NoDaemon)]
    {
        println!("\n{title}:\n\n{}", Outcome::HEADER);
        let floods = FLOODS.iter().filter(|flood| flood.name.contains(&only));
        for flood in floods.filter(|flood| setting != Setting::NoDaemon || flood.hits_one_machine()) {
            for &family in flood.families() {
                let outcome = flood.drill(family, setting)?;
                println!("{outcome}");
                let missed = outcome.misses(TO_HOLD, TO_RULE).into_iter();
                misses.extend(missed.map(|miss| format!("{title}; {}, {family}: {miss}", flood.name)));
            }
        }
    }

    println!("\n| Case | IP | Routers | Found |\n|---|---|--:|---|");
    for case in CASES.iter().filter(|case| case.name.contains(&only)) {
        for &family in Family::BOTH {
            for routers in 1 + u8::from(case.needs_a_peer)..=2 {
                match case.drill(family, routers) {
                    Ok(found) => println!("| {} | {family} | {routers} | {found} |", case.name),
                    Err(miss) => misses.push(format!("{}, {family}, {routers} routers: {miss:#}", case.name)),
                }
            }
        }
    }

    println!("\n{}", Quiet::HEADER);
    let has_corpus = env::var_os("GLACIS_CORPUS").is_some();
    for calm in
        CALM.iter().filter(|calm| calm.name.contains(&only) && (has_corpus || calm.name != Calm::CAPTURES))
    {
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
