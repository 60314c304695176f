//! What the detector needs to know of the router that it runs on.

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
    /// Zero for a slot that is not a lease's.
    fn port_gbps(&self, slot: u32) -> u32;
    fn limits(&self, slot: u32, class: Class) -> Limits;
    /// The pool that an address lies in, given its [`Addr::hi`].
    fn pool_of(&self, address: u64) -> Option<Pool>;
    /// What the site's other routers see of the slot, if they or this router are watching it.
    fn peer_load(&self, slot: u32) -> Option<Load>;
    /// The slots that another router is watching, and of which it would like this router's figures.
    fn watched_by_peers(&self) -> impl Iterator<Item = u32>;
    /// Whether flows may be running that another router has seen opened and not told this one of.
    fn lacks_flows(&self) -> bool;
}
