//! What the detector needs to know of the router that it runs on.

use std::ops::Range;

use glacis_packet::{addr::Addr, class::Class};

use crate::{
    limits::Limits,
    meter::{Load, Reading},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub slot: u32,
    pub network: Addr,
    /// How many leading bits of [`Addr::hi`] its addresses share.
    pub bits: u32,
}

/// What the detector can ask about the router that it runs on.
pub trait Site {
    fn reading(&self, slot: u32) -> Reading;
    /// Zero for a slot that has no ceilings outside an alarm, such as a pool's.
    fn port_gbps(&self, slot: u32) -> u32;
    fn limits(&self, slot: u32, class: Class) -> Limits;
    /// The pool that an address lies in, given its [`Addr::hi`].
    fn pool_of(&self, address: u64) -> Option<Pool>;
    /// The slot of the lease that has an address, given as for [`Site::pool_of`].
    fn lease_of(&self, address: u64) -> Option<u32>;
    /// When the kernel's alarm for a class began and when it ends, whoever raised it.
    fn alarm(&self, slot: u32, class: Class) -> Range<u64>;
    /// What the site's other routers see of the slot, if they or this router are watching it.
    fn peer_load(&self, slot: u32) -> Option<Load>;
    /// The slots that another router is watching, and of which it would like this router's figures.
    fn watched_by_peers(&self) -> impl Iterator<Item = u32>;
    /// Whether the slot may have flows that are not known: those that a silent peer has seen, or the router's own.
    fn lacks_flows(&self, slot: u32) -> bool;
}
