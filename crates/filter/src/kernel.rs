//! Loads the committed eBPF object.

use std::path::Path;

use aya::{
    Ebpf, EbpfLoader,
    programs::{ProgramError, TestRun, TestRunOptions, Xdp},
};
use nix::time::{ClockId, clock_getres};

use crate::{
    Error, Geometry, Now, Tables,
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
pub(crate) struct Program(Ebpf);

impl Program {
    /// The maps are those pinned in `folder`, or are made and pinned there.
    pub(crate) fn load(
        geometry: Geometry,
        folder: &Path,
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
            loader.map_max_entries(name, entries).map_pin_path(name, folder.join(name));
        }
        let megabytes = geometry.bytes() / 1_000_000;
        let mut program =
            Self(loader.load(OBJECT).doing(|| format!("create the filter's maps, of {megabytes} MB"))?);
        program.loaded(FILTER)?;
        Ok(program)
    }

    pub(crate) fn loaded(&mut self, name: &str) -> Result<&mut Xdp, Error> {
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
    pub(crate) fn set_clock(&mut self, tables: &Tables) -> Result<(), Error> {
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
