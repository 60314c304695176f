//! One folder of pinned maps, open for the daemon, and the sizes through which the maps grow.

use std::{fs, path::PathBuf};

use aya::maps::{Map, MapData, RingBuf};

use crate::{
    config::{Config, MOST_MACHINES},
    error::{Doing, Error},
    kernel::{
        object::{Program, Variant, possible_cpus},
        programs::Programs,
        sizes::MapSizes,
        tables::{Tables, pinned_map},
    },
};

/// `max_machines`, half as many again, and so on up to the largest size, each with the sizes of its maps.
pub(crate) fn growth_steps(config: &Config) -> Result<Vec<(u32, MapSizes)>, Error> {
    let cpus = possible_cpus()?;
    let next = |machines: &u32| {
        (*machines < MOST_MACHINES).then(|| (machines * 3).div_ceil(2).clamp(1, MOST_MACHINES))
    };
    let step = |max_machines| (max_machines, MapSizes::new(&Config { max_machines, ..config.clone() }, cpus));
    Ok(std::iter::successors(Some(config.max_machines), next).map(step).collect())
}

/// A folder that is removed when this is dropped, unless it has been [kept](MapSet::keep).
struct Tentative(Option<PathBuf>);

impl Drop for Tentative {
    fn drop(&mut self) {
        if let Some(folder) = &self.0 {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

pub(crate) struct MapSet {
    pub sizes: MapSizes,
    pub samples: RingBuf<MapData>,
    /// The object is loaded once for the maps and the clock, apart from the interfaces' programs.
    pub clock: Program,
    folder: PathBuf,
    tentative: Tentative,
}

impl MapSet {
    /// Opens the maps of this size, or makes them. Also returns their tables, and their ring of flow updates.
    pub(crate) fn open(config: &Config, sizes: MapSizes) -> Result<(Self, Tables, RingBuf<MapData>), Error> {
        let folder = config.pin_dir.join(sizes.folder());
        let tentative = Tentative((!folder.exists()).then(|| folder.clone()));
        fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
        let mut clock = Program::load(sizes, &folder, &Variant::default())?;
        let tables = Tables::pinned(&folder, sizes)?.initialised();
        clock.set_clock(&tables)?;
        let ring = |name| {
            RingBuf::try_from(Map::RingBuf(pinned_map(&folder, name)?))
                .doing(|| format!("read the map {name}"))
        };
        let (samples, updates) = (ring("SAMPLES")?, ring("FLOW_UPDATES")?);
        Ok((Self { sizes, samples, clock, folder, tentative }, tables, updates))
    }

    /// The interfaces' programs that use these maps.
    pub(crate) fn programs(&self) -> Programs {
        Programs::new(self.sizes, self.folder.clone())
    }

    /// Maps that were made for this set go with it, unless this is called once a program of theirs is attached.
    pub(crate) fn keep(&mut self) {
        self.tentative.0 = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_maps_grow_by_half_up_to_the_largest_size() {
        let steps = growth_steps(&Config { max_machines: 10_000, ..Config::offline("ams") }).unwrap();
        assert_eq!(
            Vec::from_iter(steps.iter().map(|(machines, _)| *machines)),
            [10_000, 15_000, 22_500, 33_750, 50_625, 65_536]
        );
    }

    #[test]
    fn maps_that_have_grown_to_ten_thousand_machines_take_under_1_gb_on_64_cpus() {
        let steps = growth_steps(&Config::offline("ams")).unwrap();
        let (_, sizes) = steps.into_iter().find(|(machines, _)| *machines >= 10_000).unwrap();
        // The trie, which is not in this sum, takes about 5 MB at that size.
        assert!(MapSizes { cpus: 64, ..sizes }.bytes() < 990_000_000);
    }
}
