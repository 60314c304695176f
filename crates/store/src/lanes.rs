//! Keeps part of the database's connections for staff and nodes, whatever others ask for.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Store;

/// The connections for reading. Customers and the public together can hold only some of them.
pub(crate) const READERS: u32 = 8;
const CUSTOMER_READERS: usize = 3;
const PUBLIC_READERS: usize = 2;
/// A change by staff waits for at most this many of the others' on each replica.
const CUSTOMER_WRITERS: usize = 4;

/// On whose behalf a transaction runs, and so which queue it waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Operators, provisioners, nodes and Glacis itself. They wait only for a connection.
    Staff,
    /// Customers and their machines.
    Customers,
    /// Callers who have not yet shown a valid token.
    Public,
}

pub(crate) struct Lanes {
    customer_reads: Arc<Semaphore>,
    public_reads: Arc<Semaphore>,
    writes: Arc<Semaphore>,
}

impl Lanes {
    pub(crate) fn new() -> Self {
        let [customer_reads, public_reads, writes] = [CUSTOMER_READERS, PUBLIC_READERS, CUSTOMER_WRITERS]
            .map(|permits| Arc::new(Semaphore::new(permits)));
        Self { customer_reads, public_reads, writes }
    }
}

impl Store {
    /// The same database, with transactions that queue in `lane`.
    #[must_use]
    pub fn in_lane(&self, lane: Lane) -> Self {
        Self(self.0.clone(), lane)
    }

    /// Waits until this lane may begin one more transaction, which then keeps the permit.
    pub(crate) async fn queue(&self, writes: bool) -> Option<OwnedSemaphorePermit> {
        let lanes = &self.0.lanes;
        let queue = match self.1 {
            Lane::Staff => return None,
            _ if writes => &lanes.writes,
            Lane::Customers => &lanes.customer_reads,
            Lane::Public => &lanes.public_reads,
        };
        queue.clone().acquire_owned().await.ok()
    }
}
