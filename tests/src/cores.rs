//! Keeping a thread, and those that it starts, on some of the computer's cores.
//!
//! The kernel carries a lab's packet from end to end on the core that sent it.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::{Pid, gettid},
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

/// Lets no ordinary thread interrupt this one, just as no process on a router can hold up what arrives from the wire.
pub(crate) fn take_priority() -> Result<()> {
    let status = Command::new("chrt").args(["--fifo", "--pid", "1", &gettid().to_string()]).status()?;
    ensure!(status.success(), "could not give the flood's sender real-time priority");
    Ok(())
}

/// Moves all the threads of a process, so that none is left waiting behind one that has taken priority.
pub(crate) fn keep_process_to(id: u32, cores: &[usize]) -> Result<()> {
    let list = Vec::from_iter(cores.iter().map(usize::to_string)).join(",");
    // It fails if a thread ends meanwhile, so it gets a few tries.
    let taskset = || Command::new("taskset").args(["-apc", &list, &id.to_string()]).output();
    let moved = (0..3).any(|_| taskset().is_ok_and(|output| output.status.success()));
    ensure!(moved, "could not keep process {id} to the cores {list}");
    Ok(())
}
