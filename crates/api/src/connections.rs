//! Accepting connections, with a bound on how long a silent one is kept.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{Router, http::Request, serve::Listener};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::debug;

use crate::{
    connection_table::{Connection, ConnectionTable},
    tls::Identity,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a request's line and headers, counted from the end of the request before.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 64 << 10;
/// How long a client may take none of its answer.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
/// The kernel takes no more than this of an answer that the client is not reading, so the rest stays within the
/// caller's share of our own memory.
const MAX_UNSENT: u32 = 64 << 10;

/// Serves until `stopping`, and then until the requests under way are answered.
pub(crate) async fn serve(
    mut listener: TcpListener,
    mut identity: Option<Identity>,
    router: &Router,
    table: &Arc<ConnectionTable>,
    stopping: &CancellationToken,
) {
    let router =
        &if identity.is_some() { router.clone().layer(axum::Extension(OverTls)) } else { router.clone() };
    // A client whose connection finds the kernel's queue full loses a second. The kernel caps this at `somaxconn`.
    let _ = SockRef::from(&listener).listen(i32::MAX);
    let tasks = TaskTracker::new();
    while let Some((stream, peer)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        // A feed is written in pieces, which must not wait for one another's acknowledgements.
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(SEND_TIMEOUT));
        let _ = SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT);
        let (tls, router, stopping) =
            (identity.as_mut().map(Identity::acceptor), router.clone(), stopping.clone());
        let entry = table.admit(peer.ip());
        tasks.spawn(entry.evicted.clone().run_until_cancelled_owned(async move {
            let Some(tls) = tls else { return converse(stream, router, entry, &stopping).await };
            match stopping.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream))).await {
                Some(Ok(Ok(stream))) => converse(stream, router, entry, &stopping).await,
                Some(Ok(Err(error))) => debug!(%peer, "a TLS handshake failed: {error}"),
                Some(Err(_)) | None => {}
            }
        }));
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    entry: Arc<Connection>,
    stopping: &CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(entry.clone());
        router.call(request)
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service)
    );
    // A connection's errors are the client's, which has had its answer if one could be given.
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// The extension of a request that came over TLS.
#[derive(Clone, Copy)]
pub(crate) struct OverTls;
