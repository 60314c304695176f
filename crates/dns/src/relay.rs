//! Hands the API the messages that are signed with a key which this server does not have: customers' dynamic updates, and
//! the queries and transfers that go with them.
//!
//! Anyone can send such a message, so only a few are with the API at once, and one that fails keeps its turn for a while.
//! UDP and TCP have separate turns, so that forged datagrams cannot hold up a client that uses TCP.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_client::{Call, Client, Method};
use glacis_wire::{
    api::dns_key::{SignedRequest, SignedResponse},
    problem::Code,
};
use hickory_proto::op::ResponseCode;
use hickory_server::net::xfer::Protocol;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{sleep, timeout},
};
use tracing::debug;

use crate::{
    counters::Event,
    respond::Core,
    udp::ReturnPath,
    wire::{self, HEADER_LEN},
};

/// How many datagrams can wait for a turn. Past that, a client is told to use TCP.
pub(crate) const UDP_QUEUE: usize = 256;
/// For each of the two transports.
const TURNS: usize = 8;
/// How long a message that failed keeps its turn.
const PENALTY: Duration = Duration::from_millis(20);
/// How long the response to an update waits for the change to arrive here, so that the client's next query sees it.
const AWAIT_CHANGE: Duration = Duration::from_secs(2);

pub(crate) struct Signed {
    pub request: Vec<u8>,
    /// This server's own response to a query, which the API signs if the request's signature is good.
    pub response: Option<Vec<u8>>,
}

pub(crate) type UdpJob = (Signed, ReturnPath);

pub(crate) struct Relay {
    core: Arc<Core>,
    api: Client,
    tcp_turns: Arc<Semaphore>,
}

impl Relay {
    pub(crate) fn new(core: Arc<Core>, api: Client) -> Arc<Self> {
        Arc::new(Self { core, api, tcp_turns: Arc::new(Semaphore::new(TURNS)) })
    }

    /// The messages to send to a client of TCP.
    pub(crate) async fn over_tcp(&self, signed: Signed) -> Option<Vec<Vec<u8>>> {
        let turn = self.tcp_turns.clone().acquire_owned().await.ok()?;
        Some(self.exchange(signed, Protocol::Tcp, turn).await)
    }

    pub(crate) async fn serve_udp(self: Arc<Self>, mut jobs: mpsc::Receiver<UdpJob>) {
        let turns = Arc::new(Semaphore::new(TURNS));
        while let Some((signed, path)) = jobs.recv().await
            && let Ok(turn) = turns.clone().acquire_owned().await
        {
            let relay = self.clone();
            tokio::spawn(async move { path.send(&relay.exchange(signed, Protocol::Udp, turn).await[0]) });
        }
    }

    /// Gives at least one message.
    async fn exchange(&self, signed: Signed, protocol: Protocol, turn: OwnedSemaphorePermit) -> Vec<Vec<u8>> {
        self.core.counters.add(Event::Relayed);
        let Signed { request, response } = signed;
        let body = SignedRequest {
            request: BASE64_STANDARD.encode(&request),
            response: response.map(|response| BASE64_STANDARD.encode(response)),
        };
        // The API applies each signed message once, so it is safe to try another replica. The key only tells the client so.
        let call =
            Call::new(Method::POST, &["dns-messages"]).body(&body).idempotency_key(Some("signed".to_owned()));
        let failure = |rcode| vec![wire::bare_response(&request, wire::first_question(&request), rcode)];
        let (messages, state) = match self.api.call::<SignedResponse>(&call).await {
            Ok(SignedResponse { messages, state }) => {
                (decode(&messages).unwrap_or_else(|| failure(ResponseCode::ServFail)), state)
            }
            // It has no signature, or cannot be read.
            Err(error) if error.problem().is_some_and(|problem| problem.is(Code::Invalid)) => {
                (failure(ResponseCode::Refused), None)
            }
            Err(error) => {
                debug!("could not hand a signed DNS message to the API: {error}");
                (failure(ResponseCode::ServFail), None)
            }
        };
        let rcode = ResponseCode::from_low(messages[0][3]);
        self.core.counters.add_response(protocol, rcode);
        if matches!(rcode, ResponseCode::NotAuth | ResponseCode::Refused | ResponseCode::ServFail) {
            sleep(PENALTY).await;
        }
        drop(turn);
        if let Some(state) = state {
            let mut applied = self.core.applied.subscribe();
            let _ = timeout(
                AWAIT_CHANGE,
                applied.wait_for(|applied| applied.is_some_and(|applied| applied.follows(state))),
            )
            .await;
        }
        messages
    }
}

fn decode(messages: &[String]) -> Option<Vec<Vec<u8>>> {
    let decoded = messages
        .iter()
        .map(|message| BASE64_STANDARD.decode(message).ok().filter(|bytes| bytes.len() >= HEADER_LEN));
    decoded.collect::<Option<_>>().filter(|_| !messages.is_empty())
}
