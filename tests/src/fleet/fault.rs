//! What a drill breaks, and how each is mended.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use nix::mount::{MsFlags, mount};

use super::{Control, Fleet, Node, ledger::Ledger};
use crate::{text, wait_until};

/// The size of a node's disk.
const DISK_MIB: u64 = 8;
pub(super) const DAY: i64 = 24 * 60 * 60;

/// The numbers are indices of the fleet's replicas, nodes and sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    KillReplica(usize),
    KillBothReplicas,
    KillPostgres,
    KillNode(usize),
    /// Packets between the site and the replicas vanish, and no other.
    Partition(usize),
    FillDisk(usize),
    /// The time of day leaps by this many days, and back when the fault is mended.
    ReplicaClock(usize, i64),
    NodeClock(usize, i64),
    /// A backup is taken, and replaces the database when the fault is mended.
    Restore,
}

/// What a fault strikes. Faults that come together strike different parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// A node finds its disk full only when it gets a change, so this must come before the others.
    Node(usize),
    Link(usize),
    ControlPlane,
}

impl Fault {
    pub(super) fn part(self) -> Part {
        match self {
            Self::KillNode(index) | Self::FillDisk(index) | Self::NodeClock(index, _) => Part::Node(index),
            Self::Partition(site) => Part::Link(site),
            _ => Part::ControlPlane,
        }
    }

    pub(super) fn stops_the_api(self) -> bool {
        matches!(self, Self::KillBothReplicas | Self::KillPostgres)
    }

    pub(super) fn cuts_off(self, index: usize, node: &Node) -> bool {
        // With a wrong clock, a node may take the API's certificate for invalid.
        matches!(self, Self::KillNode(which) | Self::NodeClock(which, _) if which == index)
            || self == Self::Partition(node.site)
    }
}

impl Node {
    /// Returns once the daemon has loaded its program. From then on it follows the feeds, and ends cleanly on a signal.
    fn start(&mut self) -> Result<()> {
        self.daemon.start()?;
        wait_until("the filter to be loaded", || Ok(self.daemon.log().contains("the filter is on")))
    }

    /// Restarts the node on a small disk of its own, which only its router sees.
    pub(super) fn move_to_small_disk(&mut self) -> Result<()> {
        self.daemon.stop()?;
        let (folder, size) = (self.daemon.state_dir(), format!("size={DISK_MIB}m"));
        let small = || Ok(mount(Some("tmpfs"), &folder, Some("tmpfs"), MsFlags::empty(), Some(&*size))?);
        self.daemon.host().enter(small)?;
        self.start()
    }

    fn filler(&self) -> PathBuf {
        self.daemon.state_dir().join("filler")
    }

    fn fill_disk(&self) -> Result<()> {
        let complaints = || self.daemon.log().matches("could not save the state").count();
        let before = complaints();
        // Again and again, since the node frees a little whenever it replaces a file.
        wait_until("the node to find its disk full", || {
            let written = self.daemon.host().enter(|| {
                let mut filler = File::options().create(true).append(true).open(self.filler())?;
                Ok(io::copy(&mut io::repeat(0).take((DISK_MIB + 1) << 20), &mut filler))
            })?;
            ensure!(
                written.is_err_and(|error| error.kind() == ErrorKind::StorageFull),
                "the disk is not full"
            );
            Ok(complaints() > before)
        })
    }
}

impl Fleet {
    pub(super) fn describe(&self, fault: Fault) -> String {
        let name = |index: usize| self.router(&self.nodes[index]).host.name();
        match fault {
            Fault::KillReplica(index) => format!("Replica {} killed", index + 1),
            Fault::KillBothReplicas => "Both replicas killed".to_owned(),
            Fault::KillPostgres => "PostgreSQL killed".to_owned(),
            Fault::KillNode(index) => format!("Daemon of {} killed", name(index)),
            Fault::Partition(site) => format!("Site {} cut off", self.sites[site].id),
            Fault::FillDisk(index) => format!("Disk of {} full", name(index)),
            Fault::ReplicaClock(_, days) => format!("A replica's clock {days:+} days"),
            Fault::NodeClock(_, days) => format!("A router's clock {days:+} days"),
            Fault::Restore => "A backup restored".to_owned(),
        }
    }

    /// Restarts every daemon with a clock that can be set.
    pub(super) fn fake_clocks(&mut self) -> Result<()> {
        for index in 0..2 {
            self.control.replicas[index].set_clock(0)?;
            self.control.replicas[index].stop()?;
            self.control.restart(index)?;
        }
        self.nodes.iter_mut().try_for_each(|node| {
            node.daemon.set_clock(0)?;
            node.daemon.stop()?;
            node.start()
        })
    }

    /// Returns once the replica's answers have the new date.
    fn set_replica_clock(&self, index: usize, days: i64) -> Result<()> {
        self.control.replicas[index].set_clock(days * DAY)?;
        wait_until("a replica's clock to leap", || {
            let report = self.control.operator.0[index]
                .get("/v1/sites/ams/traffic?from=2020-01-01T00:00:00Z&step=30d")?;
            let offset = text(&report["to"])?.parse::<Timestamp>()?.duration_since(Timestamp::now());
            Ok((offset.as_secs() - days * DAY).abs() < DAY / 2)
        })
    }

    fn backup_file(&self) -> PathBuf {
        self.control.replicas[0].folder().join("backup")
    }

    fn run_with_backup(&self, command: &str) -> Result<()> {
        let command = format!("{command} {}", self.backup_file().display());
        self.control.replicas[0].run(&command)?.success().map(drop)
    }

    pub(super) fn inject(&mut self, fault: Fault, ledger: &Ledger) -> Result<()> {
        match fault {
            Fault::KillReplica(index) => self.control.replicas[index].kill(),
            Fault::KillBothReplicas => {
                self.control.replicas.iter_mut().try_for_each(|replica| replica.kill())
            }
            Fault::KillPostgres => self.control.postgres.kill(),
            Fault::KillNode(index) => self.nodes[index].daemon.kill(),
            Fault::Partition(site) => self.sites[site].routers.iter().try_for_each(|router| {
                router.uplink.shed(&Control::packets("sport"))?;
                router.carrier.shed(&Control::packets("dport"))
            }),
            Fault::FillDisk(index) => self.nodes[index].fill_disk(),
            Fault::ReplicaClock(index, days) => self.set_replica_clock(index, days),
            Fault::NodeClock(index, days) => self.nodes[index].daemon.set_clock(days * DAY),
            Fault::Restore => {
                ledger.note_backup();
                self.run_with_backup("backup")
            }
        }
    }

    pub(super) fn mend(&mut self, fault: Fault, ledger: &Ledger) -> Result<()> {
        match fault {
            Fault::KillReplica(index) => self.control.restart(index),
            Fault::KillBothReplicas => (0..2).try_for_each(|index| self.control.restart(index)),
            Fault::KillPostgres => self.control.postgres.start(),
            Fault::KillNode(index) => self.nodes[index].start(),
            Fault::Partition(site) => {
                let mut hosts =
                    self.sites[site].routers.iter().map(|router| &router.host).chain([&self.internet.host]);
                // The sites share the internet's table, so it may have gone with the other partition.
                hosts.try_for_each(|host| {
                    host.run("nft add table netdev shed ; delete table netdev shed").map(drop)
                })
            }
            Fault::FillDisk(index) => {
                let node = &self.nodes[index];
                node.daemon.host().enter(|| Ok(fs::remove_file(node.filler())?))
            }
            Fault::ReplicaClock(index, days) => {
                self.set_replica_clock(index, 0)?;
                if days > 0 { ledger.add_pools() } else { Ok(()) }
            }
            Fault::NodeClock(index, _) => self.nodes[index].daemon.set_clock(0),
            Fault::Restore => {
                ledger.across_restore(|| self.run_with_backup("restore --replace"))?;
                Ok(fs::remove_file(self.backup_file())?)
            }
        }
    }
}
