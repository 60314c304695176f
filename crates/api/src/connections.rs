//! Accepting connections, with a bound on their number and on how long a silent one is kept.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use crate::tls::Identity;

/// For each listener. Further ones wait in the kernel's queue.
const MAX_CONNECTIONS: u32 = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a request's line and headers, counted from the end of the request before.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 64 << 10;
/// How long a client may take none of its answer.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves until `stopping`, and then until the requests under way are answered.
pub(crate) async fn serve(
    mut listener: TcpListener,
    mut identity: Option<Identity>,
    router: &Router,
    stopping: &CancellationToken,
) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    while let Some(Ok(place)) = stopping.run_until_cancelled(room.clone().acquire_owned()).await
        && let Some((stream, peer)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        // A feed is written in pieces, which must not wait for one another's acknowledgements.
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(SEND_TIMEOUT));
        let (tls, router, stopping) =
            (identity.as_mut().map(Identity::acceptor), router.clone(), stopping.clone());
        tokio::spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return converse(stream, router, &stopping).await };
            match stopping.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream))).await {
                Some(Ok(Ok(stream))) => converse(stream, router, &stopping).await,
                Some(Ok(Err(error))) => debug!(%peer, "a TLS handshake failed: {error}"),
                Some(Err(_)) | None => {}
            }
        });
    }
    drop(listener);
    let _ = room.acquire_many(MAX_CONNECTIONS).await;
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, stopping: &CancellationToken) {
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    // A connection's errors are the client's, which has had its answer if one could be given.
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
