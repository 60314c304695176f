//! What lies under `pin_dir`: the links, and a folder of maps for each format and size that has been in use.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use glacis_packet::maps::LAYOUT;

use crate::{
    error::{Doing, Error, entries},
    kernel::{format1, programs, sizes::MapSizes, tables::Tables},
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
