//! The TCP loop.
//!
//! The number of connections is fixed. When all are taken, the one that has gone longest without a query
//! makes room, so idle and slow clients cannot lock others out.

use std::{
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
use tracing::warn;

use crate::{
    Config,
    handler::Handler,
    wire::{self, MAX_QUERY},
};

pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    use socket2::{Domain, Socket, Type};
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    TcpListener::from_std(socket.into())
}

/// When a connection opened or last had an answer.
struct Activity {
    origin: Instant,
    nanos: AtomicU64,
}

impl Activity {
    fn touch(&self) {
        self.nanos.store(self.origin.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }
}

pub(crate) async fn serve(listener: TcpListener, handler: Arc<Handler>, config: Config) {
    let patience = Duration::from_secs(config.tcp_timeout_seconds.get().into());
    let limit = usize::from(config.tcp_connections.get());
    let (origin, mut tasks) = (Instant::now(), JoinSet::new());
    let mut open = HashMap::<Id, (AbortHandle, Arc<Activity>)>::new();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                handler.metrics.tcp_connections.dec();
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
            && let Some((idlest, _)) =
                open.values().min_by_key(|(_, last)| last.nanos.load(Ordering::Relaxed))
        {
            idlest.abort();
            handler.metrics.tcp_evicted.inc();
        }
        let activity = Arc::new(Activity { origin, nanos: AtomicU64::new(0) });
        activity.touch();
        let task = tasks.spawn(converse(stream, client, handler.clone(), activity.clone(), patience));
        open.insert(task.id(), (task, activity));
        handler.metrics.tcp_connections.inc();
    }
}

async fn converse(
    stream: TcpStream,
    client: SocketAddr,
    handler: Arc<Handler>,
    activity: Arc<Activity>,
    patience: Duration,
) {
    let mut stream = BufReader::with_capacity(512, stream);
    // The deadline covers the whole exchange, so a byte now and then does not extend it.
    while let Ok(Some(())) = timeout(patience, exchange(&mut stream, client, &handler)).await {
        activity.touch();
    }
}

/// Answers one query; `None` ends the connection.
async fn exchange(stream: &mut BufReader<TcpStream>, client: SocketAddr, handler: &Handler) -> Option<()> {
    let length = usize::from(stream.read_u16().await.ok()?);
    if length > MAX_QUERY {
        handler.metrics.ignored.inc();
        return None;
    }
    let mut query = vec![0; length];
    stream.read_exact(&mut query).await.ok()?;
    let response = wire::respond(handler, &query, client, Protocol::Tcp).await?;
    let length = u16::try_from(response.len()).ok()?.to_be_bytes();
    stream.write_all(&[&length[..], &response].concat()).await.ok()
}
