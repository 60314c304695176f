//! The link between a site's routers, over which each tells the others of its flows and its loads.
//!
//! Each router connects to every peer and only sends, and listens for what they send. A new connection starts
//! with a copy of all flows, so whatever was missed while it was down does not matter.
//!
//! A connection ends as soon as either router has another secret, and nothing more is sent or believed over it.

mod exchange;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, MutexGuard},
    time::{Duration, Instant},
};

use aya::maps::{MapData, RingBuf};
use glacis_packet::maps::FlowUpdate;
use tokio::{
    io::{Interest, unix::AsyncFd},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, broadcast, mpsc},
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep, timeout},
};
use tracing::{debug, info, warn};

use self::wire::{Channel, Message};
use crate::{clock::Now, engine::Engine, shared::Shared};

const HEARTBEAT: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(250);
/// All flows are sent again this often, for updates that a full ring lost or that came before the peer knew the lease.
const COPY_EVERY: Duration = Duration::from_secs(60);
const REPEAT_WARNING: Duration = Duration::from_secs(60);
const UPDATES_AT_ONCE: usize = 8192;
const BATCHES_WAITING: usize = 4096;
/// How many connections may be open at once that have yet to show the site's secret.
const MOST_UNAUTHENTICATED: usize = 32;

type Batch = Arc<Vec<Message>>;

pub(crate) struct Peering {
    pub shared: Shared,
    pub router: String,
    pub peers: Vec<SocketAddr>,
    pub listener: std::net::TcpListener,
    /// The kernel's ring of flow updates, and another each time the maps grow.
    pub update_rings: mpsc::UnboundedReceiver<RingBuf<MapData>>,
}

impl Peering {
    /// Returns only on a failure that no retry would fix.
    pub(crate) async fn run(mut self) -> io::Result<()> {
        let (news, mut tasks) = (broadcast::Sender::<Batch>::new(BATCHES_WAITING), JoinSet::new());
        for peer in self.peers {
            tasks.spawn(keep_telling(self.shared.clone(), self.router.clone(), peer, news.clone()));
        }
        self.listener.set_nonblocking(true)?;
        tasks.spawn(listen(self.shared.clone(), self.router, TcpListener::from_std(self.listener)?));
        let mut ring = self.update_rings.recv().await;
        while let Some(updates) = ring {
            ring = tokio::select! {
                next = self.update_rings.recv() => next,
                Err(error) = relay(&self.shared, updates, &news) => return Err(error),
            };
        }
        Ok(())
    }
}

/// Passes the updates in one of the kernel's rings on to every peer that is connected.
async fn relay(
    shared: &Shared,
    updates: RingBuf<MapData>,
    news: &broadcast::Sender<Batch>,
) -> io::Result<std::convert::Infallible> {
    #[allow(unsafe_code, reason = "waiting on the kernel's ring has no safe wrapper")]
    // SAFETY: the ring owns its descriptor, and keeps it open and unchanged until it is dropped.
    let mut ring = unsafe { AsyncFd::register_with_interest(updates, Interest::READABLE) }?;
    loop {
        let mut ready = ring.readable_mut().await?;
        let next =
            || ready.get_inner_mut().next().and_then(|bytes| bytemuck::try_pod_read_unaligned(&bytes).ok());
        let updates: Vec<FlowUpdate> = std::iter::from_fn(next).take(UPDATES_AT_ONCE).collect();
        if updates.len() < UPDATES_AT_ONCE {
            ready.clear_ready();
        }
        // With no peer connected there is nobody to tell.
        let _ = news.send(Arc::new(shared.engine().tell_updates(&updates, Now::read())));
        tokio::task::yield_now().await;
    }
}

/// A connection with a peer, and the site's secret as it was when that was opened.
struct Session {
    channel: Channel,
    secret: Vec<u8>,
}

impl Session {
    /// Locks the engine, or fails if the site's secret has changed.
    fn engine<'a>(&self, shared: &'a Shared) -> io::Result<MutexGuard<'a, Engine>> {
        Some(shared.engine())
            .filter(|engine| engine.site_secret().as_ref() == Some(&self.secret))
            .ok_or_else(|| io::Error::other("the site's secret has changed"))
    }
}

async fn open(shared: &Shared, stream: TcpStream, sending: bool) -> io::Result<Session> {
    let secret =
        shared.engine().site_secret().ok_or_else(|| io::Error::other("this router has no state yet"))?;
    let channel = timeout(PATIENCE, Channel::open(stream, &secret, sending)).await??;
    Ok(Session { channel, secret })
}

async fn keep_telling(shared: Shared, router: String, peer: SocketAddr, news: broadcast::Sender<Batch>) {
    let mut warned: Option<Instant> = None;
    loop {
        if let Err(error) = tell(&shared, &router, peer, news.subscribe()).await
            && warned.is_none_or(|at| at.elapsed() > REPEAT_WARNING)
        {
            warn!("cannot share flows with the router at {peer}, and will keep trying: {error}");
            warned = Some(Instant::now());
        }
        sleep(RETRY).await;
    }
}

async fn tell(
    shared: &Shared,
    router: &str,
    peer: SocketAddr,
    mut news: broadcast::Receiver<Batch>,
) -> io::Result<()> {
    let mut session = open(shared, timeout(PATIENCE, TcpStream::connect(peer)).await??, true).await?;
    let parts = || shared.engine().parts_to_copy(Now::read());
    let (mut uncopied, mut copied_at) = (parts(), None::<Instant>);
    let mut heartbeat = interval(HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut batch: Batch = Arc::new(vec![Message::Hello { router: router.to_owned() }]);
    loop {
        // The batch is made before this check, so no tag under a new secret is sent under the former one.
        drop(session.engine(shared)?);
        for message in batch.iter() {
            timeout(PATIENCE, session.channel.send(message)).await??;
        }
        if uncopied.is_empty() && copied_at.get_or_insert_with(Instant::now).elapsed() > COPY_EVERY {
            (uncopied, copied_at) = (parts(), Some(Instant::now()));
        }
        batch = tokio::select! {
            biased;
            _ = heartbeat.tick(), if copied_at.is_some() => Arc::new(vec![shared.engine().tell_loads()]),
            batch = news.recv() => batch.map_err(|_| io::Error::other("it fell behind"))?,
            () = tokio::task::yield_now(), if !uncopied.is_empty() => {
                Arc::new(uncopied.pop().map_or_else(Vec::new, |part| shared.engine().tell_flows(part, Now::read())))
            }
        };
    }
}

async fn listen(shared: Shared, own_name: String, listener: TcpListener) {
    let (unauthenticated, mut listening) = (Arc::new(Semaphore::new(MOST_UNAUTHENTICATED)), JoinSet::new());
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            sleep(RETRY).await;
            continue;
        };
        while listening.try_join_next().is_some() {}
        let Ok(permit) = unauthenticated.clone().try_acquire_owned() else { continue };
        let (shared, own_name) = (shared.clone(), own_name.clone());
        listening.spawn(async move {
            let introduced = introduce(&shared, stream, &own_name).await;
            drop(permit);
            match introduced {
                Ok((router, session)) => {
                    info!("hearing the flows of {router}");
                    let Err(error) = hear(&shared, &router, session).await;
                    warn!(
                        "no longer hearing the flows of {router}, so unknown replies have no ceiling: {error}"
                    );
                }
                Err(error) => debug!("turned {address} away from the routers' link: {error}"),
            }
        });
    }
}

async fn introduce(shared: &Shared, stream: TcpStream, own_name: &str) -> io::Result<(String, Session)> {
    let mut session = open(shared, stream, false).await?;
    match timeout(PATIENCE, session.channel.receive()).await?? {
        Some(Message::Hello { router }) if router != own_name => Ok((router, session)),
        _ => Err(io::Error::other("it gave no node_name, or this router's own")),
    }
}

async fn hear(shared: &Shared, router: &str, mut session: Session) -> io::Result<std::convert::Infallible> {
    loop {
        let message = timeout(PATIENCE, session.channel.receive()).await??;
        let mut engine = session.engine(shared)?;
        if let Some(message) = message {
            engine.hear(router, message, Now::read());
        }
    }
}
