//! Whether a PTR's name resolves back to its address.
//!
//! The store judges the names of our own domain. The others are looked up each time that they are shown, so
//! what a customer sees is as fresh as the resolver's cache.

use std::{net::SocketAddr, time::Duration};

use futures_util::{StreamExt, stream};
use glacis_reputation::Resolver;
use glacis_wire::{
    api::record::{Confirmation, Ptr},
    problem::{Code, Problem},
};
use tokio::{sync::Semaphore, time::timeout};

/// For all the look-ups of one request together.
const PATIENCE: Duration = Duration::from_secs(3);
const LOOKUPS_A_REQUEST: usize = 16;
const LOOKUPS_IN_ALL: usize = 256;

pub(crate) struct Confirmer {
    resolver: Option<Resolver>,
    turns: Semaphore,
}

impl Confirmer {
    pub(crate) fn new(resolver: Option<SocketAddr>) -> Self {
        let resolver = resolver.map(|address| Resolver::new(address, PATIENCE));
        Self { resolver, turns: Semaphore::new(LOOKUPS_IN_ALL) }
    }

    /// Settles those that are unknown, as far as the time allows.
    pub(crate) async fn settle(&self, ptrs: &mut [Ptr]) {
        let Some(resolver) = &self.resolver else { return };
        let lookups =
            stream::iter(ptrs).for_each_concurrent(LOOKUPS_A_REQUEST, |ptr| self.look_up(resolver, ptr));
        let _ = timeout(PATIENCE, lookups).await;
    }

    async fn look_up(&self, resolver: &Resolver, ptr: &mut Ptr) {
        if ptr.confirmation != Confirmation::Unknown {
            return;
        }
        let _turn = self.turns.acquire().await;
        if let Ok(found) = resolver.addresses(&ptr.name, ptr.address.is_ipv6()).await {
            ptr.confirmation = found.contains(&ptr.address).into();
        }
    }
}

/// The refusal of a PTR, where the operator takes only confirmed ones.
pub(crate) fn require(Ptr { address, name, confirmation }: &Ptr) -> Result<(), Problem> {
    match confirmation {
        Confirmation::Confirmed => Ok(()),
        Confirmation::Unconfirmed => Err(Code::Unconfirmed.because(format!(
            "{name} does not resolve to {address}; add that record, let caches forget its absence, and try again"
        ))),
        Confirmation::Unknown => {
            Err(Code::Unconfirmed.because(format!("{name} could not be looked up; check its name servers, and try again")))
        }
    }
}
