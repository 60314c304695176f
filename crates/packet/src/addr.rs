//! Addresses of either family, as two words.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// An IPv6 address, or an IPv4 address in the low half of `hi` under a mark.
///
/// So `hi` alone names what a machine holds, a /32 or a /64. The mark lies in IPv6's multicast range, where
/// no machine's address can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Addr {
    pub hi: u64,
    pub lo: u64,
}

const V4_MARK: u64 = 0xffff_ffff << 32;

impl Addr {
    #[inline(always)]
    pub(crate) fn v4(bits: u32) -> Self {
        Self { hi: V4_MARK | u64::from(bits), lo: 0 }
    }

    /// The mask that selects a prefix of `length` bits.
    #[inline(always)]
    pub fn mask(v6: bool, length: u8) -> Self {
        let length = u32::from(length) + if v6 { 0 } else { 32 };
        let bits = u128::MAX.checked_shl(128u32.saturating_sub(length)).unwrap_or(0);
        Self { hi: (bits >> 64) as u64, lo: bits as u64 }
    }

    /// This holds for an address that can be a machine's, since none of those has the mark of IPv4.
    pub fn is_v6(self) -> bool {
        self.hi & V4_MARK != V4_MARK
    }

    pub fn to_ip(self, v6: bool) -> IpAddr {
        if v6 {
            Ipv6Addr::from_bits(u128::from(self.hi) << 64 | u128::from(self.lo)).into()
        } else {
            Ipv4Addr::from_bits(self.hi as u32).into()
        }
    }

    /// Loopback, multicast or broadcast: what no packet can come from. 240/4 is in use in private networks.
    #[inline(always)]
    pub(crate) fn is_martian(self, v6: bool) -> bool {
        if v6 {
            self.hi >> 56 == 0xff || (self.hi == 0 && self.lo == 1)
        } else {
            let bits = self.hi as u32;
            bits >> 24 == 127 || bits >> 28 == 0xe || bits == u32::MAX
        }
    }

    #[inline(always)]
    pub(crate) fn is_link_local(self, v6: bool) -> bool {
        if v6 { self.hi >> 54 == 0xfe80 >> 6 } else { self.hi as u32 >> 16 == 0xa9fe }
    }

    #[inline(always)]
    pub(crate) fn is_group(self, v6: bool) -> bool {
        if v6 { self.hi >> 56 == 0xff } else { self.hi as u32 >> 28 == 0xe || self.hi as u32 == u32::MAX }
    }
}

impl From<IpAddr> for Addr {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::v4(address.to_bits()),
            IpAddr::V6(address) => {
                Self { hi: (address.to_bits() >> 64) as u64, lo: address.to_bits() as u64 }
            }
        }
    }
}
