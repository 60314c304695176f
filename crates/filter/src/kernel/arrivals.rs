//! Each interface's map of what has arrived on its uplinks, pinned beside the maps that all interfaces share.

use std::{
    fs,
    path::{Path, PathBuf},
};

use aya::maps::{Map, MapData, PerCpuArray};
use glacis_packet::Role;
use glacis_wire::counters::Volume;

use crate::{
    error::{Doing, Error},
    interface::{Roles, VLANS},
    kernel::links::pin_name,
};

pub(crate) const MAP: &str = "ARRIVALS";

/// Where an interface's map is pinned, and how many entries it has.
#[derive(PartialEq)]
pub(crate) struct ArrivalsPin {
    pub path: PathBuf,
    pub entries: usize,
}

impl ArrivalsPin {
    /// `None` for an interface that has no uplink.
    pub(crate) fn of(folder: &Path, interface: &str, roles: &Roles) -> Option<Self> {
        let entries = if matches!(roles, Roles::Whole(_)) { 1 } else { VLANS };
        roles.has(Role::Uplink).then(|| Self::with(folder, interface, entries))
    }

    /// aya reuses a pinned map without looking at its size, so the size is part of the name.
    fn with(folder: &Path, interface: &str, entries: usize) -> Self {
        Self { path: folder.join(format!("{MAP}-{entries}-{}", pin_name(interface))), entries }
    }

    /// Unpins an interface's maps, but for the one that `roles` need.
    pub(crate) fn keep_only(folder: &Path, interface: &str, roles: Option<&Roles>) -> Result<(), Error> {
        let kept = roles.and_then(|roles| Self::of(folder, interface, roles));
        for pin in [1, VLANS].map(|entries| Self::with(folder, interface, entries)) {
            if Some(&pin) != kept.as_ref() && pin.path.exists() {
                fs::remove_file(&pin.path).doing(|| format!("remove {}", pin.path.display()))?;
            }
        }
        Ok(())
    }

    pub(crate) fn open(&self) -> Result<Arrivals, Error> {
        let action = || format!("open {}", self.path.display());
        let map = Map::PerCpuArray(MapData::from_pin(&self.path).doing(action)?);
        map.try_into().map(Arrivals).doing(action)
    }
}

pub(crate) struct Arrivals(PerCpuArray<MapData, [u64; 2]>);

impl Arrivals {
    /// What has arrived on a VLAN, or without one on the whole interface.
    pub(crate) fn read(&self, vlan: Option<u16>) -> Result<Volume, Error> {
        let by_cpu = self.0.get(&vlan.unwrap_or(0).into(), 0).doing(|| format!("read the map {MAP}"))?;
        let mut sum = Volume::default();
        by_cpu.iter().for_each(|&[packets, bytes]| sum += Volume { packets, bytes });
        Ok(sum)
    }
}
