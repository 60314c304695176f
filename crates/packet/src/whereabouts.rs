//! Where a machine is: what the daemon has learnt from the router's routes and neighbours, and what the kernel says now.

use crate::{
    addr::Addr,
    cell::{Shared32, Shared64},
};

pub const MAC_BITS: u64 = (1 << 48) - 1;
pub const MAX_STATIONS: usize = 8;

/// A *station* is a MAC address at which a lease is or was. These flags lie above the address.
pub mod station {
    /// The router's neighbour table has the lease, or a gateway to it, here now.
    pub const CURRENT: u64 = 1 << 48;
    /// The neighbour table has had the lease here, and a frame from here has borne that out. The lease may send from
    /// here whatever the table says later, so that poisoning the table cannot cut it off.
    pub const CONFIRMED: u64 = 1 << 49;
    /// Frames from here count as the lease's machine's.
    pub const IDENTIFIES: u64 = 1 << 50;
    /// One of the lease's IPv4 addresses is on the link here, so this is no router in front of the machine.
    pub const ON_LINK: u64 = 1 << 51;
    /// It is a gateway that is not known to be the machine itself, or it has other leases too.
    pub const SHARED: u64 = 1 << 52;
    /// It belongs to the machine that the lease has moved away from.
    pub const FORMER: u64 = 1 << 53;
}

/// What is known of one lease's machine, besides its registered VLAN and MAC addresses.
#[repr(C)]
pub struct Whereabouts {
    /// The source of the last frame that passed under the lease's address and came from none of its usual stations.
    /// It is the one field that the kernel program writes.
    pub heard: Shared64,
    /// A hash of the machine's name, by which the daemon notices a move.
    pub machine: Shared64,
    /// MAC addresses with their [flags](station), the oldest first.
    pub stations: [Shared64; MAX_STATIONS],
    /// The [`Addr::hi`] of the machine's IPv4 next hop, and both halves of its IPv6 one.
    pub next_hops: [Shared64; 3],
    /// The VLAN that the router reaches the lease on, or 0.
    pub vlan: Shared32,
    /// If the machine has a VLAN to itself: the index of its device, or [`Whereabouts::NO_DEVICE`]. Otherwise 0.
    pub own_link: Shared32,
}

impl Whereabouts {
    pub const NO_DEVICE: u32 = u32::MAX;

    /// Whether the lease is at this MAC address, or was confirmed there before.
    #[inline(always)]
    pub(crate) fn includes(&self, mac: u64) -> bool {
        self.stations
            .iter()
            .map(Shared64::get)
            .any(|word| word & MAC_BITS == mac && word & (station::CURRENT | station::CONFIRMED) != 0)
    }

    #[inline(always)]
    pub(crate) fn is_next_hop(&self, address: Addr) -> bool {
        let [v4, hi, lo] = &self.next_hops;
        v4.get() == address.hi || (hi.get() == address.hi && lo.get() == address.lo)
    }
}

/// The machine that a VLAN or a MAC address belongs to, as the [cache](crate::owner::OwnerBucket) holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sender(pub u32);

impl Sender {
    const REGISTERED: u32 = 1;
    const LEARNT: u32 = 1 << 1;
    const ON_LINK: u32 = 1 << 2;

    /// `on_link` says that the MAC address cannot be that of a router in front of the machine.
    pub fn new(slot: u32, registered: bool, on_link: bool) -> Self {
        let origin = if registered { Self::REGISTERED } else { Self::LEARNT };
        Self(slot << 4 | origin | if on_link { Self::ON_LINK } else { 0 })
    }

    /// [`ROUTER_SLOT`](crate::maps::ROUTER_SLOT) if it is no machine's that has a slot.
    #[inline(always)]
    pub(crate) fn slot(self) -> u32 {
        self.0 >> 4
    }

    #[inline(always)]
    pub(crate) fn is_registered(self) -> bool {
        self.0 & Self::REGISTERED != 0
    }

    #[inline(always)]
    pub(crate) fn is_on_link(self) -> bool {
        self.0 & Self::ON_LINK != 0
    }
}

/// Where the kernel would send a packet for an address at this moment. What it does not know is 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    /// The index of the interface.
    pub link: u32,
    pub mac: u64,
}
