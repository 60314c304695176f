//! The TCP loop.
//!
//! The number of connections is fixed. When all are taken, the client that has the most gives up the one
//! that has gone longest without an answer, so idle and slow clients cannot lock others out.

use std::{
    cmp::Reverse,
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use hickory_server::net::xfer::Protocol;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::{AbortHandle, Id, JoinSet},
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use crate::{
    Config,
    counters::Event,
    gate::unix_time,
    limit::network_of,
    name::Dotted,
    relay::Relay,
    respond::{Core, LocalCore, Response, respond},
    wire::{HEADER_LEN, MAX_QUERY, OPCODE, UPDATE},
};

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    use socket2::{Domain, Socket, Type};
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    // Left to itself, the kernel holds megabytes for each client that asks and does not read.
    socket.set_send_buffer_size(256 << 10)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    TcpListener::from_std(socket.into())
}

struct Connection {
    client: SocketAddr,
    patience: Duration,
    origin: Instant,
    /// When it opened or last had an answer, in nanoseconds from `origin`.
    active_at: AtomicU64,
}

type Open = HashMap<Id, (AbortHandle, Arc<Connection>)>;

pub(crate) async fn serve(listener: TcpListener, core: Arc<Core>, relay: Arc<Relay>, config: Config) {
    let patience = Duration::from_secs(config.tcp_timeout_seconds.get().into());
    let limit = usize::from(config.tcp_connections.get());
    let (origin, mut tasks) = (Instant::now(), JoinSet::new());
    let mut open = Open::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                core.metrics.tcp_connections.dec();
                continue;
            }
            // An evicted connection closes before the next is let in.
            accepted = listener.accept(), if open.len() <= limit => accepted,
        };
        let (stream, client) = match accepted {
            Ok(connection) => connection,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => {
                warn!("could not accept a DNS connection: {error}");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        if open.len() == limit
            && let Some(victim) = least_deserving(&open)
        {
            victim.abort();
            core.metrics.tcp_evicted.inc();
        }
        let connection = Arc::new(Connection { client, patience, origin, active_at: AtomicU64::new(0) });
        connection.touch();
        let task = tasks.spawn(connection.clone().converse(stream, LocalCore::of(&core), relay.clone()));
        open.insert(task.id(), (task, connection));
        core.metrics.tcp_connections.inc();
    }
}

fn least_deserving(open: &Open) -> Option<&AbortHandle> {
    let mut held = HashMap::<u64, usize>::new();
    for (_, connection) in open.values() {
        *held.entry(network_of(connection.client.ip())).or_default() += 1;
    }
    let claim = |connection: &Connection| {
        (Reverse(held[&network_of(connection.client.ip())]), connection.active_at.load(Ordering::Relaxed))
    };
    open.values().min_by_key(|(_, connection)| claim(connection)).map(|(task, _)| task)
}

impl Connection {
    fn touch(&self) {
        self.active_at.store(self.origin.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, core: Arc<LocalCore>, relay: Arc<Relay>) {
        let mut stream = BufReader::with_capacity(512, stream);
        while self.exchange(&mut stream, &core, &relay).await.is_some() {}
    }

    /// Answers one query; `None` ends the connection.
    async fn exchange(
        &self,
        stream: &mut BufReader<TcpStream>,
        core: &Arc<LocalCore>,
        relay: &Relay,
    ) -> Option<()> {
        // The deadline covers the whole query, so a byte now and then does not extend it.
        let query = timeout(self.patience, receive(stream, core)).await.ok()??;
        match respond(core, &query, self.client, Protocol::Tcp)? {
            Response::Message(message) => self.send(stream, &message).await,
            Response::Relay(signed) => {
                for message in relay.over_tcp(signed).await? {
                    self.send(stream, &message).await?;
                }
                Some(())
            }
            Response::Transfer(transfer, mut signer) => {
                for mut message in transfer.messages() {
                    if let Some(signer) = &mut signer {
                        signer.sign(&mut message, unix_time());
                    }
                    self.send(stream, &message).await?;
                    // A fast reader would otherwise keep this thread for the whole zone.
                    tokio::task::yield_now().await;
                }
                let zone = &transfer.contents.zone;
                debug!("sent {} with serial {} to {}", Dotted(&zone.name), zone.serial, self.client);
                Some(())
            }
        }
    }

    async fn send(&self, stream: &mut BufReader<TcpStream>, message: &[u8]) -> Option<()> {
        let length = u16::try_from(message.len()).ok()?.to_be_bytes();
        timeout(self.patience, stream.write_all(&[&length[..], message].concat())).await.ok()?.ok()?;
        self.touch();
        Some(())
    }
}

async fn receive(stream: &mut BufReader<TcpStream>, core: &Core) -> Option<Vec<u8>> {
    let length = usize::from(stream.read_u16().await.ok()?);
    let mut query = vec![0; length.min(HEADER_LEN)];
    stream.read_exact(&mut query).await.ok()?;
    if length > MAX_QUERY && query[2] & OPCODE != UPDATE {
        core.counters.add(Event::Ignored);
        return None;
    }
    query.resize(length, 0);
    stream.read_exact(&mut query[length.min(HEADER_LEN)..]).await.ok()?;
    Some(query)
}
