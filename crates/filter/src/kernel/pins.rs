//! What lies under `pin_dir`: the links, and a folder of maps for each format and size that has been in use.

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use glacis_packet::{flow::tick, maps::LAYOUT};
use tracing::warn;

use crate::{
    Config, Engine, Error, MapSizes, Now, Tables,
    error::{Doing, chain, entries},
    kernel::{format1, links, programs},
    report::{outbox::Outbox, reporter::final_report},
    sync::slots::Slots,
};

/// Keeps other daemons off `pin_dir` for as long as the file is open.
pub(crate) fn claim(pin_dir: &Path) -> Result<File, Error> {
    let action = || format!("use {}", pin_dir.display());
    fs::create_dir_all(pin_dir).doing(action)?;
    let folder = File::open(pin_dir).doing(action)?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::InUse(pin_dir.to_owned())),
        locked => locked.map(|()| folder).doing(action),
    }
}

pub(crate) struct MapFolder {
    pub path: PathBuf,
    layout: u32,
    sizes: MapSizes,
}

impl MapFolder {
    /// Maps of format 1 come as a copy of their counts and flows.
    pub(crate) fn open(&self) -> Result<Tables, Error> {
        match self.layout {
            LAYOUT => Tables::pinned(&self.path, self.sizes),
            1 => format1::read(&self.path, self.sizes),
            _ => Err("a later release has made them")
                .doing(|| format!("read the maps in {}", self.path.display())),
        }
    }
}

/// The folders of maps, but for the one of this version's format and the size `except`.
pub(crate) fn map_folders(pin_dir: &Path, except: Option<MapSizes>) -> Result<Vec<MapFolder>, Error> {
    let folders = entries(pin_dir)?.into_iter().filter_map(|path| {
        let (layout, sizes) = MapSizes::of_folder(path.file_name()?.to_str()?)?;
        ((layout, Some(sizes)) != (LAYOUT, except)).then_some(MapFolder { path, layout, sizes })
    });
    Ok(folders.collect())
}

/// The maps in use, for a process that is not the daemon.
pub(crate) fn current(pin_dir: &Path) -> Result<Tables, Error> {
    let open = || {
        let ours = map_folders(pin_dir, None)?.into_iter().filter(|folder| folder.layout == LAYOUT);
        // While the maps grow there are two folders, and the newer is not in use yet.
        let in_use = ours.max_by_key(|MapFolder { path, .. }| {
            (programs::any_attached(pin_dir, path), path.metadata().and_then(|folder| folder.modified()).ok())
        });
        in_use.ok_or_else(|| Error::NotLoaded(pin_dir.to_owned()))?.open()
    };
    // The daemon may remove the folder just as it is being opened.
    open().or_else(|_| open())
}

/// Copies the known flows of maps of another size or format, so that no connection is a stranger to the new ones.
pub(crate) fn inherit_flows(engine: &Engine, old: &Tables, now: Now) {
    let tick = tick(now.ms);
    let old_slots = Slots::load(old, now.ms);
    let slots: HashMap<u32, u32> =
        old_slots.leases().filter_map(|(id, old)| Some((old, engine.slots.lease(id)?))).collect();
    let own = slots.keys().flat_map(|&slot| old.own_flows(slot, tick).map(move |flow| (slot, flow)));
    for (old_slot, flow) in own.chain(old.spilled_flows(old.shared_buckets_in_use(tick), tick)) {
        if let Some(&slot) = slots.get(&old_slot) {
            engine.tables.merge_flow(slot, flow, tick);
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
