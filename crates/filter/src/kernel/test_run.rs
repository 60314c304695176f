//! The kernel's program over maps of its own, attached to nothing: for checking and timing it.

use aya::{
    maps::{Map, MapData, RingBuf},
    programs::{TestRun, TestRunOptions, Xdp},
};
use glacis_packet::{Role, Verdict, maps::Sample};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, unshare},
};

use crate::{
    config::Config,
    error::{Doing, Error},
    interface::Roles,
    kernel::{
        object::{Program, Variant, possible_cpus},
        sizes::MapSizes,
        tables::{Tables, pinned_map},
    },
};

/// Frames reach it by `BPF_PROG_TEST_RUN`.
pub struct KernelRun {
    uplink: Program,
    customer: Program,
    samples: RingBuf<MapData>,
}

impl KernelRun {
    /// Needs root. The calling thread gets a mount namespace of its own.
    pub fn load(config: &Config) -> Result<(Self, Tables), Error> {
        let (sizes, folder) = (MapSizes::new(config, possible_cpus()?), std::path::Path::new("/sys/fs/bpf"));
        let none = None::<&str>;
        unshare(CloneFlags::CLONE_NEWNS)
            .and_then(|()| mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none))
            .and_then(|()| mount(Some("bpf"), folder, Some("bpf"), MsFlags::empty(), none))
            .doing(|| "mount a BPF file system".to_owned())?;
        let program =
            |role| Program::load(sizes, folder, &Variant { roles: Roles::Whole(role), ..Variant::default() });
        let (uplink, customer) = (program(Role::Uplink)?, program(Role::Customer)?);
        let samples = RingBuf::try_from(Map::RingBuf(pinned_map(folder, "SAMPLES")?))
            .doing(|| "open the ring of samples".to_owned())?;
        let scratch = Self { uplink, customer, samples };
        let tables = Tables::pinned(folder, sizes)?.initialised();
        umount2(folder, MntFlags::MNT_DETACH).doing(|| "unmount the BPF file system".to_owned())?;
        Ok((scratch, tables))
    }

    /// Judges a frame, which is left as the program leaves it.
    pub fn judge(&mut self, role: Role, frame: &mut [u8]) -> Result<Verdict, Error> {
        self.run(role, frame, None)
    }

    /// As [`KernelRun::judge`], with only the first `split` bytes in the first buffer. This needs Linux 6.18.
    pub fn judge_split(&mut self, role: Role, frame: &mut [u8], split: u32) -> Result<Verdict, Error> {
        // An `xdp_md`, whose second field is the end of the first buffer.
        self.run(role, frame, Some(bytemuck::bytes_of(&[0, split, 0, 0, 0, 0])))
    }

    fn run(&mut self, role: Role, frame: &mut [u8], ctx_in: Option<&[u8]>) -> Result<Verdict, Error> {
        let input = frame.to_vec();
        let options =
            TestRunOptions { data_in: Some(&input), data_out: Some(frame), ctx_in, ..Default::default() };
        let action = || "run a frame through the kernel".to_owned();
        match self.filter(role)?.test_run(options).doing(action)?.return_value {
            1 => Ok(Verdict::Drop),
            2 => Ok(Verdict::Pass),
            3 => Ok(Verdict::Reset),
            other => Err(format!("the program returned {other}")).doing(action),
        }
    }

    pub fn filter(&mut self, role: Role) -> Result<&Xdp, Error> {
        Ok(if role == Role::Uplink { &mut self.uplink } else { &mut self.customer }.filter()?)
    }

    /// A program that passes every frame unread.
    pub fn empty(&mut self) -> Result<&Xdp, Error> {
        Ok(self.uplink.loaded("empty")?)
    }

    /// Takes the samples that the program has written since the last call.
    pub fn read_samples(&mut self, mut each: impl FnMut(&Sample)) {
        while let Some(bytes) = self.samples.next() {
            each(&bytemuck::pod_read_unaligned(&bytes));
        }
    }

    /// Lets the program's clock run.
    pub fn set_clock(&mut self, tables: &Tables) -> Result<(), Error> {
        self.uplink.set_clock(tables)
    }
}
