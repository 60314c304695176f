//! What a drill breaks, and how each is mended.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use nix::mount::{MsFlags, mount};

use super::{Control, Fleet, Node};
use crate::wait_until;

/// The size of a node's disk.
const DISK_MIB: u64 = 8;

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
}

impl Fault {
    pub(super) fn stops_the_api(self) -> bool {
        matches!(self, Self::KillBothReplicas | Self::KillPostgres)
    }

    pub(super) fn cuts_off(self, index: usize, node: &Node) -> bool {
        self == Self::KillNode(index) || self == Self::Partition(node.site)
    }
}

impl Node {
    /// Restarts the node on a small disk of its own, which only its router sees.
    pub(super) fn move_to_small_disk(&mut self) -> Result<()> {
        self.daemon.stop()?;
        let (folder, size) = (self.daemon.state_dir(), format!("size={DISK_MIB}m"));
        let small = || Ok(mount(Some("tmpfs"), &folder, Some("tmpfs"), MsFlags::empty(), Some(&*size))?);
        self.daemon.host().enter(small)?;
        self.daemon.start()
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
        }
    }

    pub(super) fn inject(&mut self, fault: Fault) -> Result<()> {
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
        }
    }

    pub(super) fn mend(&mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::KillReplica(index) => self.control.restart(index),
            Fault::KillBothReplicas => (0..2).try_for_each(|index| self.control.restart(index)),
            Fault::KillPostgres => self.control.postgres.start(),
            Fault::KillNode(index) => {
                let daemon = &mut self.nodes[index].daemon;
                daemon.start()?;
                // It reconnects once it has loaded its program.
                wait_until("the filter to be loaded", || Ok(daemon.log().contains("the filter is on")))
            }
            Fault::Partition(site) => {
                let mut hosts =
                    self.sites[site].routers.iter().map(|router| &router.host).chain([&self.internet.host]);
                hosts.try_for_each(|host| host.run("nft delete table netdev shed").map(drop))
            }
            Fault::FillDisk(index) => {
                let node = &self.nodes[index];
                node.daemon.host().enter(|| Ok(fs::remove_file(node.filler())?))
            }
        }
    }
}
