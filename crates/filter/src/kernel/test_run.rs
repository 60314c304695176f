//! The kernel's program over maps of its own, attached to nothing: for checking and timing it.

use aya::programs::{TestRun, TestRunOptions, Xdp};
use glacis_packet::{Role, Verdict};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, unshare},
};

use crate::{
    Config, Error, MapSizes, Tables,
    error::Doing,
    interface::Roles,
    kernel::object::{Program, Variant, possible_cpus},
};

/// Frames reach it by `BPF_PROG_TEST_RUN`.
pub struct KernelRun {
    uplink: Program,
    customer: Program,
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
            |role| Program::load(sizes, folder, &Variant { roles: Roles::Whole(role), hides_tags: false });
        let scratch = Self { uplink: program(Role::Uplink)?, customer: program(Role::Customer)? };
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

    /// Lets the program's clock run.
    pub fn set_clock(&mut self, tables: &Tables) -> Result<(), Error> {
        self.uplink.set_clock(tables)
    }
}
