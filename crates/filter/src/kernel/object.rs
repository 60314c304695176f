//! Loads the committed eBPF object.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use aya::{
    Ebpf, EbpfLoader, VerifierLogLevel,
    maps::{Map, MapError},
    programs::{ProgramError, TestRun, TestRunOptions, Xdp},
};
use nix::time::{ClockId, clock_getres, clock_gettime};
use ring::digest;
use tracing::debug;

use crate::{
    clock::Now,
    error::{Doing, Error},
    interface::{Roles, VLANS},
    kernel::{
        arrivals::{self, ArrivalsPin},
        dns_steering,
        sizes::{MAX_PREFIXES, MapSizes, SAMPLE_RING_BYTES, UPDATE_RING_BYTES},
        tables::Tables,
    },
};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../glacis.bpf.o");

const FILTER: &str = "glacis";
/// The clock is set again once it is this many milliseconds out.
const CLOCK_TOLERANCE: u64 = 50;

pub(crate) fn possible_cpus() -> Result<u32, Error> {
    aya::util::nr_cpus()
        .map(|cpus| cpus as u32)
        .map_err(|(_, error)| error)
        .doing(|| "count the CPUs".to_owned())
}

/// What is built into the program for one interface.
#[derive(Debug, Default)]
pub(crate) struct Variant {
    pub roles: Roles,
    /// Frames have lost their outer VLAN tag before the program sees them.
    pub hides_tags: bool,
    /// Where the maps are that take the name server's queries to its AF_XDP sockets, if it has any on the interface.
    pub dns_pins: Option<PathBuf>,
}

impl Variant {
    /// The values of the program's constants, by name.
    fn constants(&self) -> [(&'static str, Vec<u8>); 4] {
        let (whole, by_vlan) = match &self.roles {
            Roles::Whole(role) => (*role as u8, vec![0; VLANS]),
            Roles::ByVlan(table) => (0, table.to_vec()),
        };
        [
            ("WHOLE_ROLE", vec![whole]),
            ("VLAN_ROLES", by_vlan),
            ("HIDES_TAGS", vec![self.hides_tags.into()]),
            ("STEERS_DNS", vec![self.dns_pins.is_some().into()]),
        ]
    }

    /// A hash of the object and its constants, which is equal for programs that are.
    pub(crate) fn digest(&self) -> String {
        static AFTER_THE_OBJECT: LazyLock<digest::Context> = LazyLock::new(|| {
            let mut hash = digest::Context::new(&digest::SHA256);
            hash.update(OBJECT);
            hash
        });
        let mut hash = AFTER_THE_OBJECT.clone();
        self.constants().iter().for_each(|(_, value)| hash.update(value));
        hex::encode(&hash.finish().as_ref()[..16])
    }
}

/// The object and its maps. Each of its programs goes through the verifier when it is first asked for.
pub(crate) struct Program(Ebpf);

impl Program {
    /// The maps are those pinned in `folder`, or are made and pinned there.
    pub(crate) fn load(sizes: MapSizes, folder: &Path, variant: &Variant) -> Result<Self, Error> {
        Self::load_counting(sizes, folder, variant, None)
    }

    /// As [`load`](Self::load), for a program whose count of what arrives on its uplinks is to be read.
    pub(crate) fn load_counting(
        sizes: MapSizes,
        folder: &Path,
        variant: &Variant,
        arrivals: Option<ArrivalsPin>,
    ) -> Result<Self, Error> {
        let mut loader = EbpfLoader::new();
        if let Some(ArrivalsPin { path, entries }) = arrivals {
            loader.map_max_entries(arrivals::MAP, entries as u32).map_pin_path(arrivals::MAP, path);
        }
        if let Some(pins) = &variant.dns_pins {
            dns_steering::prepare_maps(&mut loader, Some(pins))?;
        }
        let others =
            [("PREFIXES", MAX_PREFIXES), ("SAMPLES", SAMPLE_RING_BYTES), ("FLOW_UPDATES", UPDATE_RING_BYTES)];
        for (name, entries) in
            sizes.arrays().map(|(name, entries, _)| (name, entries)).into_iter().chain(others)
        {
            loader.map_max_entries(name, entries).map_pin_path(name, folder.join(name));
        }
        let megabytes = sizes.bytes() / 1_000_000;
        Self::open(loader, OBJECT, &variant.constants())
            .doing(|| format!("create the filter's maps, of {megabytes} MB"))
    }

    /// Loads the object with maps of one entry each, which go when it is dropped. Their sizes make no difference to the verifier.
    pub(crate) fn trial(variant: &Variant) -> Result<Self, Error> {
        Self::open(EbpfLoader::new(), OBJECT, &variant.constants())
            .doing(|| "create the filter's maps".to_owned())
    }

    /// Loads the object for the maps that steer DNS queries, which are pinned in `pins` if that is given.
    pub(crate) fn for_dns(pins: Option<&Path>) -> Result<Self, Error> {
        let mut loader = EbpfLoader::new();
        dns_steering::prepare_maps(&mut loader, pins)?;
        Self::open(loader, OBJECT, &[]).doing(|| "create the maps for AF_XDP".to_owned())
    }

    /// Takes a map out of the object. It must be kept for as long as one of the object's programs may yet be loaded.
    pub(crate) fn take_map<M: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> Result<M, Error> {
        let action = || format!("open the map {name}");
        self.0.take_map(name).ok_or("the object lacks it").doing(action)?.try_into().doing(action)
    }

    fn open<'a>(
        mut loader: EbpfLoader<'a>,
        object: &[u8],
        constants: &'a [(&str, Vec<u8>)],
    ) -> Result<Self, aya::EbpfError> {
        for (name, value) in constants {
            loader.override_global(name, value.as_slice(), true);
        }
        // Tracing each instruction would make a refusal take minutes.
        loader.btf(None).verifier_log_level(VerifierLogLevel::STATS).load(object).map(Self)
    }

    pub(crate) fn loaded(&mut self, name: &str) -> Result<&mut Xdp, Error> {
        let action = || format!("load the XDP program {name}");
        let program = self.0.program_mut(name).ok_or("the object lacks it").doing(action)?;
        let program: &mut Xdp = program.try_into().doing(action)?;
        if program.fd().is_err() {
            match program.load() {
                Err(ProgramError::LoadError { io_error, verifier_log }) => {
                    debug!("the verifier's log:\n{verifier_log}");
                    let system =
                        nix::sys::utsname::uname().doing(|| "read the kernel's version".to_owned())?;
                    let release = system.release().to_string_lossy().into_owned();
                    return Err(Error::ProgramRefused { release, cause: io_error.to_string() });
                }
                loading => loading.doing(action)?,
            }
        }
        Ok(program)
    }

    /// How many instructions the verifier went through for the filter. Its limit is a million.
    pub(crate) fn verified_instructions(&mut self) -> Result<u32, Error> {
        let info = self.filter()?.info().doing(|| "inspect the filter's program".to_owned())?;
        Ok(info.verified_instruction_count().unwrap_or(0))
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
        let mut is_at_step = false;
        loop {
            let (mut frame, before) = ([0; 64], Now::read().ms);
            let options =
                TestRunOptions { data_in: Some(&[0; 64]), data_out: Some(&mut frame), ..Default::default() };
            clock.test_run(options).doing(action)?;
            let now = Now::read().ms;
            // If this thread was kept waiting, the two readings are not of one moment.
            if now - before <= 2 {
                let shown = settings.now(u64::from_ne_bytes(std::array::from_fn(|at| frame[at])));
                if shown.abs_diff(now) <= CLOCK_TOLERANCE {
                    return Ok(());
                }
                if is_at_step {
                    let offset = &settings.clock_offset;
                    offset.set(offset.get().wrapping_add(now).wrapping_sub(shown));
                    return Ok(());
                }
            }
            // If it were set in the middle of a jiffy, the clock would be ahead for the first part of each.
            let coarse = || clock_gettime(ClockId::CLOCK_MONOTONIC_COARSE).ok();
            let last = coarse();
            while last.is_some() && coarse() == last {}
            is_at_step = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn a_program_that_the_verifier_refuses_gets_one_line_with_a_remedy() {
        // The empty program is `w0 = 2; exit`. With `w1 = 2` it returns a register that it never set.
        let code = [0xb4, 0, 0, 0, 2, 0, 0, 0, 0x95, 0, 0, 0, 0, 0, 0, 0];
        let mut words = vec![0u64; OBJECT.len().div_ceil(8)];
        let object = &mut bytemuck::cast_slice_mut(&mut words)[..OBJECT.len()];
        object.copy_from_slice(OBJECT);
        for at in (0..OBJECT.len()).filter(|&at| OBJECT[at..].starts_with(&code)) {
            object[at + 1] = 1;
        }
        let mut program = Program::open(EbpfLoader::new(), object, &[]).unwrap();
        let message = crate::error::chain(&program.loaded("empty").unwrap_err());
        assert!(
            message.contains("6.1 and later") && !message.contains(['\n']) && !message.contains("R0"),
            "{message}"
        );
    }
}
