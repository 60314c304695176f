//! How many requests of one customer, or of one address with no token, are worked on at once.
//!
//! The others wait in order, having read only their heads. A customer's turn lasts from before its body is read until
//! its answer has been sent, so the number of turns also bounds the memory that it can take.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, OnceLock, PoisonError, Weak},
};

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::Request,
    http::request::Parts,
    middleware::Next,
    response::{IntoResponse, Response},
};
use glacis_model::net::Unit;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    connection_table::Connection,
    failure::{Failure, internal},
};

const TURNS_PER_TENANT: usize = 8;
const TURNS_PER_ADDRESS: usize = 2;

/// A queue for each key that has a request under way.
struct Queues<K>(Mutex<HashMap<K, Weak<Semaphore>>>);

impl<K> Default for Queues<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash> Queues<K> {
    fn of(&self, key: K, turns: usize) -> Arc<Semaphore> {
        let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        queues.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // The map makes room by forgetting the idle keys before it grows.
            if queues.len() == queues.capacity() {
                queues.retain(|_, queue| queue.strong_count() > 0);
            }
            let queue = Arc::new(Semaphore::new(turns));
            queues.insert(key, Arc::downgrade(&queue));
            queue
        })
    }
}

#[derive(Default)]
pub(crate) struct Admission {
    tenants: Queues<String>,
    addresses: Queues<Unit>,
}

/// Carries a tenant's turn from [`Admission::seat_tenant`] out to [`keep_turn`].
#[derive(Clone, Default)]
struct Turn(Arc<OnceLock<OwnedSemaphorePermit>>);

impl Admission {
    /// Waits for a turn of the client's address, for work that is done before or without a valid token.
    pub(crate) async fn address_turn(&self, connection: &Connection) -> Option<OwnedSemaphorePermit> {
        self.addresses.of(Unit::of(connection.peer), TURNS_PER_ADDRESS).acquire_owned().await.ok()
    }

    /// Gives the request one of the account's turns, and tells whether it had to wait for it.
    pub(crate) async fn seat_tenant(&self, parts: &Parts, account: &str) -> bool {
        let queue = self.tenants.of(account.to_owned(), TURNS_PER_TENANT);
        let waits = queue.available_permits() == 0;
        if let (Ok(permit), Some(Turn(turn))) = (queue.acquire_owned().await, parts.extensions.get()) {
            let _ = turn.set(permit);
        }
        waits
    }
}

/// The bytes of an answer, which give the turn back when the server has written the last of them.
struct Unsent {
    bytes: Bytes,
    _turn: Turn,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Makes a tenant's turn last until its answer is sent. No route streams to a tenant, so the answer is whole already.
pub(crate) async fn keep_turn(mut request: Request, next: Next) -> Response {
    let turn = Turn::default();
    request.extensions_mut().insert(turn.clone());
    let response = next.run(request).await;
    if turn.0.get().is_none() {
        return response;
    }
    let (head, body) = response.into_parts();
    match to_bytes(body, usize::MAX).await {
        Ok(bytes) => Response::from_parts(head, Body::from(Bytes::from_owner(Unsent { bytes, _turn: turn }))),
        Err(error) => Failure::from(internal(&error)).into_response(),
    }
}
