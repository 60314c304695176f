//! Takes maps out of use. Their flows go to the maps that replace them, and their last counts to the outbox.

use std::{collections::HashMap, fs, path::Path};

use glacis_packet::flow::tick;
use tracing::warn;

use crate::{
    clock::Now,
    config::Config,
    error::{Doing, Error, chain},
    kernel::{
        dns_steering, links,
        pins::{claim, map_folders},
        sizes::MapSizes,
        tables::Tables,
    },
    report::{outbox::Outbox, reporter::final_report},
    sync::{secret, slots::Slots},
};

/// Copies the known flows of maps of another size or format, so that no connection is a stranger to the `new` ones.
///
/// It reads and writes every flow, so a running daemon must not hold the engine's lock meanwhile.
pub fn inherit_flows(new: &Tables, old: &Tables, now: Now) {
    secret::inherit(new, old, now);
    let tick = tick(now.ms);
    let (old_slots, new_slots) = (Slots::load(old, now.ms), Slots::load(new, now.ms));
    let slots: HashMap<u32, u32> =
        old_slots.leases().filter_map(|(id, old)| Some((old, new_slots.lease(id)?))).collect();
    // A flow that found no room may have no entry to copy, and passes only by these marks.
    new.merge_overflow(old, slots.iter().map(|(old, new)| (*old, *new)), tick);
    let own = slots.keys().flat_map(|&slot| old.own_flows(slot, tick).map(move |flow| (slot, flow)));
    for (old_slot, flow) in own.chain(old.spilled_flows(old.shared_buckets_in_use(tick), tick)) {
        if let Some(&slot) = slots.get(&old_slot) {
            new.merge_flow(slot, flow, tick);
        }
    }
}

/// Removes the maps that no program uses any more. Their last counts go to the outbox.
pub(crate) fn retire(
    pin_dir: &Path,
    keep: Option<MapSizes>,
    outbox: &Outbox,
    router: &str,
) -> Result<(), Error> {
    for folder in map_folders(pin_dir, keep)? {
        let path = &folder.path;
        let report = folder.open().map(|tables| final_report(&tables, router));
        if let Err(error) =
            report.and_then(|report| report.map_or(Ok(()), |report| outbox.keep_final(report)))
        {
            warn!("the last counts of {} are lost: {}", path.display(), chain(&error));
        }
        fs::remove_dir_all(path).doing(|| format!("remove {}", path.display()))?;
    }
    Ok(())
}

/// Takes the filter out of the kernel, and returns the interfaces that it was on.
///
/// It works while a daemon runs, since that is when it may be needed most; the maps then stay for that daemon.
pub fn detach(config: &Config, state_folder: &Path, router: &str) -> Result<Vec<String>, Error> {
    let pin_dir = &config.pin_dir;
    let interfaces = links::detach(pin_dir, |_| true)?;
    if pin_dir.exists() {
        match claim(pin_dir) {
            Ok(_claim) => {
                retire(pin_dir, None, &Outbox::new(state_folder), router)?;
                let _ = fs::remove_dir_all(pin_dir.join(dns_steering::FOLDER));
                // Either may be missing, or hold something of somebody else's.
                let _ = fs::remove_dir(pin_dir.join(links::FOLDER));
                let _ = fs::remove_dir(pin_dir);
            }
            Err(Error::InUse(_)) => {
                warn!(
                    "glacis serve is running, and will attach the filter again when it is reloaded or restarted"
                )
            }
            Err(error) => return Err(error),
        }
    }
    Ok(interfaces)
}
