//! Whose an address is.
//!
//! The prefix trie has the whole truth, and is slow. Two arrays keep most packets away from it: a cache of
//! leased addresses, and a bitmap of hints that is clear for nearly every address outside the site.

use crate::{addr::Addr, cell::Shared64};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum Kind {
    Stranger,
    /// A range that the operator has declared impossible as a source.
    Bogon,
    /// In a pool, and not leased.
    Pool,
    /// The operator's own: infrastructure, a reserved address or a machine's next hop.
    Operator,
    Lease,
}

/// A [`Kind`], a slot, and whether port 25 is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddressOwner(pub u32);

impl AddressOwner {
    pub const STRANGER: Self = Self(0);
    const SMTP_OPEN: u32 = 1 << 3;

    pub fn new(kind: Kind, slot: u32, smtp_open: bool) -> Self {
        Self(slot << 4 | if smtp_open { Self::SMTP_OPEN } else { 0 } | kind as u32)
    }

    #[inline(always)]
    pub fn is(self, kind: Kind) -> bool {
        self.0 & 7 == kind as u32
    }

    #[inline(always)]
    pub fn slot(self) -> u32 {
        self.0 >> 4
    }

    #[inline(always)]
    pub fn smtp_open(self) -> bool {
        self.0 & Self::SMTP_OPEN != 0
    }
}

/// Names a machine by its MAC address. Like IPv4's mark, this lies in IPv6's multicast range.
#[inline(always)]
pub fn mac_key(mac: u64) -> u64 {
    0xfffe << 48 | mac
}

/// Names a machine by a VLAN that it has to itself.
#[inline(always)]
pub fn vlan_key(vlan: u32) -> u64 {
    0xfffd << 48 | u64::from(vlan)
}

/// Names a machine by its link-local next hop, which is its own only on one VLAN. The key has 48 bits of a hash.
#[inline(always)]
pub fn next_hop_key(vlan: u32, address: Addr) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    0xfffc << 48 | ((address.hi ^ u64::from(vlan)).wrapping_mul(ODD) ^ address.lo).wrapping_mul(ODD) >> 16
}

#[repr(C)]
pub struct OwnerWay {
    key: Shared64,
    pub(crate) value: Shared64,
}

impl OwnerWay {
    #[inline(always)]
    pub(crate) fn check(key: u64) -> u64 {
        (key ^ key >> 32) & 0xffff_ffff
    }

    /// 0 for a free way.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        self.key.get()
    }

    pub fn set(&self, key: u64, owner: AddressOwner) {
        self.value.set(Self::check(key) << 32 | u64::from(owner.0));
        self.key.set(key);
    }

    pub fn clear(&self) {
        self.key.set(0);
        self.value.set(0);
    }
}

/// One cache line of the cache. A key that finds its bucket full is left to the trie.
#[repr(C, align(64))]
pub struct OwnerBucket(pub [OwnerWay; 4]);

impl OwnerBucket {
    /// A pool's addresses are consecutive. Each run of 128 lies in 64 consecutive buckets, so that few cache lines and
    /// pages hold them all.
    #[inline(always)]
    pub fn index(key: u64, buckets: u32) -> u32 {
        let run = ((key >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as u32;
        run.wrapping_add(key as u32 >> 1) & buckets.wrapping_sub(1)
    }

    /// The ways, in the order in which a key tries them. Two consecutive addresses each have the first that they try,
    /// which a CPU can predict.
    #[inline(always)]
    pub fn ways_for(&self, key: u64) -> [&OwnerWay; 4] {
        let first = key as usize & 1;
        [&self.0[first], &self.0[first ^ 1], &self.0[2], &self.0[3]]
    }
}

/// The bitmap: a bit for each /20 of either family, and hashed bits for IPv6's /40s.
pub mod hint {
    use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

    use crate::addr::Addr;

    const REGION: u32 = 1 << 20;
    pub const WORDS: u32 = 3 * REGION / 64;

    /// Loopback, link-local, multicast and broadcast addresses. Their bits are set like those of the site's own.
    pub const SPECIAL: [(IpAddr, u8); 7] = [
        (IpAddr::V4(Ipv4Addr::new(127, 0, 0, 0)), 8),
        (IpAddr::V4(Ipv4Addr::new(169, 254, 0, 0)), 16),
        (IpAddr::V4(Ipv4Addr::new(224, 0, 0, 0)), 4),
        (IpAddr::V4(Ipv4Addr::BROADCAST), 32),
        (IpAddr::V6(Ipv6Addr::LOCALHOST), 128),
        (IpAddr::V6(Ipv6Addr::from_bits(0xfe80 << 112)), 10),
        (IpAddr::V6(Ipv6Addr::from_bits(0xff00 << 112)), 8),
    ];

    #[inline(always)]
    pub(crate) fn coarse(address: Addr, v6: bool) -> u32 {
        if v6 { REGION + (address.hi >> 44) as u32 } else { address.hi as u32 >> 12 }
    }

    #[inline(always)]
    pub(crate) fn fine(address: Addr) -> u32 {
        2 * REGION + ((address.hi >> 24).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as u32
    }

    /// The bits that must be set for a prefix to be found.
    pub fn bits(network: Addr, v6: bool, length: u8) -> impl Iterator<Item = u32> {
        let is_fine = v6 && length >= 28;
        let count = 1u32 << if is_fine { 40u8 } else { 20 }.saturating_sub(length);
        (0..count).map(move |step| {
            if is_fine {
                fine(Addr { hi: network.hi + (u64::from(step) << 24), lo: 0 })
            } else {
                coarse(network, v6) + step
            }
        })
    }
}

/// A key of the trie, which holds the site's addresses and each rule's list of prefixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(C)]
pub struct PrefixKey {
    /// How many bits of `data` count.
    pub bits: u32,
    /// The list and the family, then the address.
    pub data: [[u8; 4]; 5],
}

impl PrefixKey {
    /// The list whose values are [`AddressOwner`]s.
    pub const SITE: u32 = 0;
    /// The list of the router's own addresses. Those between the two are the rules'.
    pub const OWN: u32 = 1 << 30;

    #[inline(always)]
    pub fn host(list: u32, address: Addr, v6: bool) -> Self {
        let (hi, lo) = (address.hi, address.lo);
        let words = [list << 1 | u32::from(v6), (hi >> 32) as u32, hi as u32, (lo >> 32) as u32, lo as u32];
        let [a, b, c, d, e] = words;
        Self {
            bits: 160,
            data: [a.to_be_bytes(), b.to_be_bytes(), c.to_be_bytes(), d.to_be_bytes(), e.to_be_bytes()],
        }
    }

    pub fn network(list: u32, network: Addr, v6: bool, length: u8) -> Self {
        Self { bits: u32::from(length) + if v6 { 32 } else { 64 }, ..Self::host(list, network, v6) }
    }

    pub fn list(&self) -> u32 {
        u32::from_be_bytes(self.data[0]) >> 1
    }
}
