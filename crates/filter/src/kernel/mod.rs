//! The kernel's side: the program, its maps, and the interfaces that it is attached to.

pub(crate) mod arrivals;
pub(crate) mod attachments;
pub(crate) mod check;
pub(crate) mod devices;
pub(crate) mod dns_steering;
pub(crate) mod ethtool;
pub(crate) mod flows;
pub(crate) mod format1;
pub(crate) mod host_run;
pub(crate) mod links;
pub(crate) mod map_set;
pub(crate) mod mapped_array;
pub(crate) mod neighbours;
pub(crate) mod netlink;
pub(crate) mod object;
pub(crate) mod pins;
pub(crate) mod port;
pub(crate) mod programs;
pub(crate) mod sizes;
pub(crate) mod survey;
pub(crate) mod tables;
pub(crate) mod test_run;
pub(crate) mod trie;
