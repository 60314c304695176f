//! Loads the committed eBPF object.

use std::{collections::HashMap, path::Path};

use aya::{
    Ebpf, EbpfLoader,
    maps::{Map, MapData},
    programs::{ProgramError, TestRun, TestRunOptions, Xdp},
};
use glacis_packet::{Role, Verdict};
use nix::time::{ClockId, clock_getres};

use crate::{
    Config, Error, Geometry, Now, Tables,
    error::Doing,
    geometry::{LESSON_RING_BYTES, MAX_PREFIXES, SAMPLE_RING_BYTES},
    interface::{Roles, VLANS},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../glacis.bpf.o");

const FILTER: &str = "glacis";
/// The clock is set again once it is this many milliseconds out.
const CLOCK_TOLERANCE: u64 = 50;

pub(crate) fn possible_cpus() -> Result<u32, Error> {
    aya::util::nr_cpus()
        .map(|cpus| cpus as u32)
        .map_err(|(_, error)| error)
        .doing(|| "count the CPUs".to_owned())
}

/// The object, with one interface's roles built in.
pub struct Program(Ebpf);

impl Program {
    /// With a folder, the maps are those pinned in it, or are made and pinned there.
    pub(crate) fn load(
        geometry: Geometry,
        folder: Option<&Path>,
        roles: &Roles,
        hides_tags: bool,
    ) -> Result<Self, Error> {
        let (whole, by_vlan) = match roles {
            Roles::Whole(role) => (*role as u8, &[0; VLANS]),
            Roles::ByVlan(table) => (0, &**table),
        };
        let hides_tags = u8::from(hides_tags);
        let mut loader = EbpfLoader::new();
        loader
            .btf(None)
            .override_global("WHOLE_ROLE", &whole, true)
            .override_global("VLAN_ROLES", by_vlan.as_slice(), true)
            .override_global("HIDES_TAGS", &hides_tags, true);
        let others =
            [("PREFIXES", MAX_PREFIXES), ("SAMPLES", SAMPLE_RING_BYTES), ("LESSONS", LESSON_RING_BYTES)];
        for (name, entries) in
            geometry.arrays().map(|(name, entries, _)| (name, entries)).into_iter().chain(others)
        {
            loader.map_max_entries(name, entries);
            if let Some(folder) = folder {
                loader.map_pin_path(name, folder.join(name));
            }
        }
        let megabytes = geometry.bytes() / 1_000_000;
        let mut program =
            Self(loader.load(OBJECT).doing(|| format!("create the filter's maps, of {megabytes} MB"))?);
        program.loaded(FILTER)?;
        Ok(program)
    }

    fn loaded(&mut self, name: &str) -> Result<&mut Xdp, Error> {
        let action = || format!("load the XDP program {name}");
        let program = self.0.program_mut(name).ok_or("the object lacks it").doing(action)?;
        let program: &mut Xdp = program.try_into().doing(action)?;
        if program.fd().is_err() {
            let loading = program.load().map_err(|error| match error {
                ProgramError::LoadError { io_error, verifier_log } => {
                    let log = verifier_log.to_string();
                    let last_lines: Vec<&str> = log.lines().rev().take(40).collect();
                    format!("{io_error}\n{}", last_lines.into_iter().rev().collect::<Vec<_>>().join("\n"))
                }
                other => other.to_string(),
            });
            loading.doing(action)?;
        }
        Ok(program)
    }

    pub(crate) fn filter(&mut self) -> Result<&mut Xdp, Error> {
        self.loaded(FILTER)
    }

    /// Makes the program's clock, which runs on jiffies, agree with [`Now`].
    pub fn set_clock(&mut self, tables: &Tables) -> Result<(), Error> {
        let action = || "set the filter's clock".to_owned();
        // A coarse clock moves once a jiffy.
        let jiffy = clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).doing(action)?.tv_nsec() as u64;
        let (clock, settings) = (self.loaded("clock")?, tables.settings());
        settings.jiffy.set((jiffy << 24) / 1_000_000);
        loop {
            let (mut frame, before) = ([0; 64], Now::read().ms);
            let options =
                TestRunOptions { data_in: Some(&[0; 64]), data_out: Some(&mut frame), ..Default::default() };
            clock.test_run(options).doing(action)?;
            let now = Now::read().ms;
            // If this thread was kept waiting, the two readings are not of one moment.
            if now - before <= 2 {
                let shown = settings.now(u64::from_ne_bytes(std::array::from_fn(|at| frame[at])));
                if shown.abs_diff(now) > CLOCK_TOLERANCE {
                    settings
                        .clock_offset
                        .set(settings.clock_offset.get().wrapping_add(now).wrapping_sub(shown));
                }
                return Ok(());
            }
        }
    }
}

/// The kernel's program over maps of its own, attached to nothing. Frames reach it by `BPF_PROG_TEST_RUN`.
pub struct Scratch {
    pub program: Program,
}

impl Scratch {
    /// Without a role, untagged frames are from an uplink and tagged ones from a customer port.
    pub fn load(config: &Config, role: Option<Role>) -> Result<(Self, Tables), Error> {
        let geometry = Geometry::new(config, possible_cpus()?);
        let mut table = Box::new([Role::Customer as u8; VLANS]);
        table[0] = Role::Uplink as u8;
        let mut program =
            Program::load(geometry, None, &role.map_or(Roles::ByVlan(table), Roles::Whole), false)?;
        let names: Vec<String> = program.0.maps().map(|(name, _)| name.to_owned()).collect();
        let mut maps: HashMap<String, MapData> = HashMap::new();
        for name in names {
            if let Some(Map::Array(map) | Map::LpmTrie(map)) = program.0.take_map(&name) {
                maps.insert(name, map);
            }
        }
        let mut find = |name: &str| maps.remove(name).ok_or_else(|| Error::Layout(name.to_owned()));
        let tables = Tables::new(geometry, Some(&mut find))?.initialised();
        Ok((Self { program }, tables))
    }

    /// Judges a frame, which is left as the program leaves it.
    pub fn judge(&mut self, frame: &mut [u8]) -> Result<Verdict, Error> {
        let input = frame.to_vec();
        let options = TestRunOptions { data_in: Some(&input), data_out: Some(frame), ..Default::default() };
        let action = || "run a frame through the kernel".to_owned();
        match self.program.filter()?.test_run(options).doing(action)?.return_value {
            1 => Ok(Verdict::Drop),
            2 => Ok(Verdict::Pass),
            3 => Ok(Verdict::Reset),
            other => Err(format!("the program returned {other}")).doing(action),
        }
    }

    pub fn filter(&mut self) -> Result<&Xdp, Error> {
        self.program.filter().map(|program| &*program)
    }

    /// A program that passes every frame unread.
    pub fn empty(&mut self) -> Result<&Xdp, Error> {
        self.program.loaded("empty").map(|program| &*program)
    }
}
