//! Learns from the router's own routes and neighbours where each lease's machine is, for the source check.
//!
//! Each pass reads all of them anew. Between two passes, and while the daemon is dead, the kernel program checks what
//! was learnt against the kernel's tables before it drops a frame.

mod learn;
mod locate;
pub(crate) mod neighbourhood;
pub(crate) mod record;

use std::time::{Duration, Instant};

use tokio::{
    task::block_in_place,
    time::{sleep, timeout},
};
use tracing::warn;

use self::{
    locate::{Located, locate},
    neighbourhood::{Neighbourhood, operators_prefixes, routed_address},
};
use crate::{
    clock::Now,
    error::{Doing, Error, chain},
    kernel::{neighbours, netlink::Changes},
    shared::{Shared, lock},
};

/// This finds changed routes. Listening for those would mean hearing all of BGP's changes.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A pause is this many times as long as the pass before it, since the neighbours of a large site never stop changing.
const PAUSE_FACTOR: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// For how many milliseconds the kernel program takes a pass to be up to date.
const FRESH_MS: u64 = 12_000;

pub(crate) async fn follow(shared: Shared) -> Result<(), Error> {
    let changes =
        Changes::of(&[libc::RTNLGRP_NEIGH]).doing(|| "listen for changes to the neighbours".to_owned())?;
    let mut last_problem = None;
    loop {
        let started = Instant::now();
        let problem = block_in_place(|| pass(&shared)).err().map(|error| chain(&error));
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            warn!("cannot learn where the machines are: {problem}");
        }
        last_problem = problem;
        sleep((started.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE)).await;
        let _ = timeout(CHECK_EVERY, changes.next()).await;
    }
}

/// No lock is held while the kernel is asked, and the detector waits only while the maps are read and written.
fn pass(shared: &Shared) -> Result<(), Error> {
    let config = shared.engine().config.clone();
    let addresses = match &*lock(&shared.site) {
        Some(desired) => {
            let leased = desired.leases.values().flat_map(|lease| &lease.addresses);
            let prefixes = leased.map(|held| held.prefix).chain(operators_prefixes(&config, desired));
            Vec::from_iter(prefixes.map(routed_address))
        }
        None => return Ok(()),
    };
    let neighbourhood = Neighbourhood::read(&config, &addresses)?;
    // These are the steps of `Engine::learn`. The lock on the site's state keeps the slots as they are meanwhile.
    let site = lock(&shared.site);
    let Some(desired) = &*site else { return Ok(()) };
    let subjects = shared.engine().subjects(desired, Now::read());
    let Located { learnt, doubts } = locate(&subjects, &neighbourhood, &config, desired);
    shared.engine().write_learnt(&subjects, &learnt, Now::read())?;
    drop(subjects);
    drop(site);
    doubts.into_iter().for_each(|(link, address)| neighbours::probe(link, address));
    Ok(())
}
