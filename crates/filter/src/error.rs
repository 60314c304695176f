//! What can go wrong on a router.

use std::{
    io,
    path::{Path, PathBuf},
};

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("[filter] {0}")]
    Config(String),
    #[error(
        "the filter needs {0}, which this process lacks; run it as root, or give it CAP_BPF, CAP_NET_ADMIN and \
         CAP_PERFMON"
    )]
    Privileges(String),
    #[error(
        "this kernel (Linux {release}) refuses the filter's program: {cause}. Use a kernel with BTF from the series \
         that Glacis is tested on, 6.1 and later; GLACIS_LOG=debug shows what its verifier said"
    )]
    ProgramRefused { release: String, cause: String },
    #[error("pin_dir {} is not on a BPF file system; mount one with: mount -t bpf bpf /sys/fs/bpf", dir.display())]
    NotBpffs { dir: PathBuf },
    #[error("there is no interface called {name}; this host has {known}")]
    NoInterface { name: String, known: String },
    #[error("{name} is a member of {bond}; name the bond")]
    BondMember { name: String, bond: String },
    #[error(
        "another XDP program (id {program}) is attached to {name}; remove it, or leave its interface out of [filter]"
    )]
    Occupied { name: String, program: u32 },
    #[error(
        "{name} was called {former} when the filter was attached to it, and [filter] still names {former}; take {former} \
         out of [filter], or run glacis detach and then reload or restart glacis serve"
    )]
    Renamed { name: String, former: String },
    #[error(
        "the driver of {0} has no native XDP; name the NIC or bond under it if it has one, or set generic_xdp = true \
         to filter there at several times the cost"
    )]
    NoNativeXdp(String),
    #[error(
        "{bond} has {setting}, with which the kernel refuses native XDP; use mode 802.3ad, active-backup, balance-xor \
         or balance-rr, and any xmit_hash_policy but vlan+srcmac"
    )]
    BondSetting { bond: String, setting: String },
    #[error("the bond {0} has no members, so there is no driver to check; add them first")]
    EmptyBond(String),
    #[error(
        "{nic} has an MTU of {mtu}, and on this kernel its driver has no XDP for frames that large; lower the MTU to \
         3000 or less, or use a kernel in which the driver has multi-buffer XDP"
    )]
    MtuTooLarge { nic: String, mtu: u32 },
    #[error(
        "{0} strips VLAN tags before XDP can see them, and its driver keeps rxvlan on, so it cannot be split by VLAN; \
         give the whole interface one role, or use another NIC"
    )]
    FixedVlanOffload(String),
    #[error(
        "in generic mode frames have lost their VLAN tags when XDP sees them on {0}, so it cannot be split by VLAN; \
         use NICs and a bond mode with native XDP, or name each VLAN device as a whole interface"
    )]
    GenericHidesTags(String),
    #[error("{name} refuses the filter: {reason}; glacis check names the remedy for the usual causes")]
    AttachRefused { name: String, reason: String },
    #[error("[dns] cannot answer over AF_XDP on {name}: {why}")]
    NoAfXdp { name: String, why: String },
    #[error("glacis detach took the filter off; reload or restart glacis serve to attach it again")]
    Detached,
    #[error("another glacis serve is filtering with pin_dir {}", .0.display())]
    InUse(PathBuf),
    #[error("no filter is in the kernel under {}; glacis serve puts it there", .0.display())]
    NotLoaded(PathBuf),
    #[error("the pinned map {0} does not have the layout that its folder names; glacis detach removes it")]
    Layout(String),
    #[error("no automatic rule {0:?} is in effect on this router; glacis explain lists those on an address")]
    NoSuchRule(String),
    #[error(
        "the maps cannot change size or format without the site's latest saved state; start once with the former version, \
         max_machines, flows_per_machine and shared_flows to fetch it, or run glacis detach"
    )]
    RebuildWithoutState,
    #[error(transparent)]
    State(#[from] glacis_node::Error),
    #[error("could not {action}")]
    System { action: String, source: Cause },
}

pub(crate) trait Doing<T> {
    /// `action` completes "could not".
    fn doing(self, action: impl FnOnce() -> String) -> Result<T, Error>;
}

impl<T, E: Into<Cause>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl FnOnce() -> String) -> Result<T, Error> {
        self.map_err(|source| Error::System { action: action(), source: source.into() })
    }
}

/// The entries of a folder, in order. One that does not exist has none.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed =
        std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.doing(|| format!("read {}", folder.display()))?,
    };
    paths.sort();
    Ok(paths)
}

/// An error with all its causes, on one line.
pub(crate) fn chain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
