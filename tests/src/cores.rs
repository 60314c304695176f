//! Keeping a thread, and those that it starts, on some of the computer's cores.
//!
//! The kernel carries a lab's packet from end to end on the core that sent it.

use anyhow::{Context, Result};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The cores that this thread may use.
pub(crate) fn available() -> Result<Vec<usize>> {
    let set = sched_getaffinity(THIS_THREAD)?;
    Ok((0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).collect())
}

pub(crate) fn keep_to(cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    sched_setaffinity(THIS_THREAD, &set).with_context(|| format!("could not keep to the cores {cores:?}"))
}
