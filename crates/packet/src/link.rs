//! The Ethernet header and its tags.

use crate::frame::{Frame, be16, be64};

const MAX_TAGS: usize = 4;
/// Stands for a VLAN that lies under more priority tags than are read. No real VLAN has this id.
pub const HIDDEN_VLAN: u32 = 4095;
pub(crate) const IPV4: u32 = 0x0800;
pub(crate) const IPV6: u32 = 0x86dd;

/// Which way the traffic of a link or VLAN goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Role {
    Untouched = 0,
    Uplink = 1,
    Customer = 2,
}

/// The interface that a frame arrived on.
pub trait Port {
    /// VLAN 0 stands for untagged frames.
    fn role(&self, vlan: u32) -> Role;

    /// Whether the NIC strips the outer tag before the filter can see it.
    fn hides_tags(&self) -> bool;
}

impl Port for Role {
    fn role(&self, _: u32) -> Role {
        *self
    }

    fn hides_tags(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The first VLAN id that is not 0. Linux strips priority tags and goes by the tag beneath.
    pub vlan: u32,
    pub(crate) ether_type: u32,
    /// Where the network header begins.
    pub offset: usize,
}

#[inline(always)]
fn is_tag(ether_type: u32) -> bool {
    ether_type == 0x8100 || ether_type == 0x88a8
}

impl Link {
    #[inline(always)]
    pub fn parse(frame: &impl Frame) -> Option<Self> {
        let mut link = Self { vlan: 0, ether_type: be16(&frame.get::<14>(0)?, 12), offset: 14 };
        if is_tag(link.ether_type) {
            for _ in 0..MAX_TAGS {
                let tag = frame.get::<4>(link.offset)?;
                if link.vlan == 0 {
                    link.vlan = be16(&tag, 0) & 0xfff;
                }
                link.ether_type = be16(&tag, 2);
                link.offset += 4;
                if !is_tag(link.ether_type) {
                    break;
                }
            }
            link.offset = frame.blur(link.offset) & 0x3f;
        }
        Some(link)
    }

    /// Whether more tags follow than the filter reads.
    #[inline(always)]
    pub(crate) fn is_opaque(&self) -> bool {
        is_tag(self.ether_type)
    }

    #[inline(always)]
    pub(crate) fn source_mac(frame: &impl Frame) -> u64 {
        frame.get::<8>(6).map_or(0, |bytes| be64(&bytes, 0) >> 16)
    }
}
