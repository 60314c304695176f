//! A computer in the lab: a network namespace with its own `/sys` and bpffs.
//!
//! A namespace has no name. A thread of this process holds it and starts every program that runs in it, and
//! the kernel kills those programs when that thread ends. So nothing outlives the [`Host`], however the
//! process ends.

use std::{
    ffi::OsStr,
    fs::{self, File},
    panic,
    process::Command,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
    unistd::{Pid, gettid},
};

use crate::{Link, Output, Process};

type Job = Box<dyn FnOnce() + Send>;

/// A handle; the namespace goes when the last clone does.
#[derive(Clone)]
pub struct Host(Arc<Keeper>);

struct Keeper {
    name: String,
    jobs: mpsc::Sender<Job>,
    thread: Pid,
    isolated: bool,
}

impl Host {
    /// A new namespace with only its loopback. Needs root.
    pub fn new(name: &str) -> Result<Self> {
        let host = Self::start(name, true)?;
        for (key, value) in [
            // Addresses work at once, and no host chatters unasked.
            ("ipv6/conf/default/accept_dad", "0"),
            ("ipv6/conf/default/router_solicitations", "0"),
            // Forged sources are for the filter to catch. A new namespace inherits these from the computer.
            ("ipv4/conf/all/rp_filter", "0"),
            ("ipv4/conf/default/rp_filter", "0"),
            // A socket may bind to any address of a local route.
            ("ipv6/ip_nonlocal_bind", "1"),
        ] {
            host.sysctl(key, value)?;
        }
        host.ip("link set lo up")?;
        Ok(host)
    }

    /// This computer itself, for what runs on its loopback without root.
    pub fn local() -> Result<Self> {
        Self::start("local", false)
    }

    fn start(name: &str, isolated: bool) -> Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let (started, start) = mpsc::channel();
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            let entered = if isolated { isolate() } else { Ok(()) };
            if started.send(entered.map(|()| gettid())).is_ok() {
                queue.into_iter().for_each(|job| job());
            }
        })?;
        let thread = start.recv()?.with_context(|| format!("could not create the lab's host {name}"))?;
        Ok(Self(Arc::new(Keeper { name: name.to_owned(), jobs, thread, isolated })))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The id by which `nsenter -t` and `ip link set netns` find the host.
    pub fn id(&self) -> Pid {
        self.0.thread
    }

    /// One of the host's interfaces.
    pub fn link(&self, name: &str) -> Link {
        Link::new(self.clone(), name)
    }

    /// Runs `work` inside the host. Sockets that it opens and threads that it starts stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        thread::scope(|scope| {
            let worker = scope.spawn(|| {
                if self.0.isolated {
                    let open = |kind| File::open(format!("/proc/self/task/{}/ns/{kind}", self.id()));
                    let (network, mounts) = (open("net")?, open("mnt")?);
                    // Threads share their root directory, and setns refuses to move a shared one.
                    unshare(CloneFlags::CLONE_FS)?;
                    setns(network, CloneFlags::CLONE_NEWNET)?;
                    setns(mounts, CloneFlags::CLONE_NEWNS)?;
                }
                work()
            });
            worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Starts a program, given with its arguments.
    pub fn spawn<S: AsRef<OsStr>>(&self, words: impl IntoIterator<Item = S>) -> Result<Process> {
        self.spawn_with(&[], words)
    }

    /// Starts a program, with `setpriv` options that take privileges from it.
    pub fn spawn_with<S: AsRef<OsStr>>(
        &self,
        setpriv: &[&str],
        words: impl IntoIterator<Item = S>,
    ) -> Result<Process> {
        let words: Vec<S> = words.into_iter().collect();
        let line: Vec<_> = words.iter().map(|word| word.as_ref().to_string_lossy()).collect();
        let title = format!("`{}` on {}", line.join(" "), self.name());
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]).args(setpriv).arg("--").args(words);

        let (reply, spawned) = mpsc::channel();
        let job = Box::new(move || drop(reply.send(Process::start(command, title))));
        ensure!(self.0.jobs.send(job).is_ok(), "the host {} is gone", self.name());
        spawned.recv()?
    }

    /// Runs a program to its end, whatever its exit status.
    pub fn output<S: AsRef<OsStr>>(&self, words: impl IntoIterator<Item = S>) -> Result<Output> {
        self.spawn(words)?.finish()
    }

    /// Runs a command line that must succeed, and returns its output. Words are split at spaces; no shell
    /// is involved.
    pub fn run(&self, line: &str) -> Result<String> {
        self.output(line.split_whitespace())?.success()
    }

    /// Runs `ip` once for each line.
    pub fn ip(&self, lines: &str) -> Result<()> {
        self.require_isolation()?;
        lines.lines().try_for_each(|line| self.run(&format!("ip {line}")).map(drop))
    }

    /// Writes a key under `/proc/sys/net`.
    pub fn sysctl(&self, key: &str, value: &str) -> Result<()> {
        self.require_isolation()?;
        self.enter(|| Ok(fs::write(format!("/proc/sys/net/{key}"), value)?))
            .with_context(|| format!("could not set net/{key} on {}", self.name()))
    }

    /// Keeps the lab's hands off the computer's own network.
    pub(crate) fn require_isolation(&self) -> Result<()> {
        ensure!(self.0.isolated, "the lab does not touch this computer's own network");
        Ok(())
    }
}

/// Moves the calling thread into new namespaces.
fn isolate() -> Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).context("network namespaces need root")?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .context("could not detach the mounts")?;
    // A sysfs shows the interfaces of the namespace that mounted it.
    for (kind, place) in [("sysfs", "/sys"), ("bpf", "/sys/fs/bpf")] {
        mount(Some(kind), place, Some(kind), MsFlags::empty(), NONE)
            .with_context(|| format!("could not mount {place}"))?;
    }
    Ok(())
}
