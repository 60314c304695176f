use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use futures_util::{FutureExt, future::join_all};
use glacis_reputation::{InMemory, KeptCopy, SharedState};
use glacis_wire::api::blocklist::Outcome;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{outcome, source};

/// The config of a list whose server always gives this response, and the number of its downloads.
async fn serve(response: &'static str) -> (Value, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = json!({"url": format!("http://{}/", listener.local_addr().unwrap()), "download_gap": "1h"});
    let downloads = Arc::new(AtomicUsize::new(0));
    let counter = downloads.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            counter.fetch_add(1, Ordering::SeqCst);
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(format!("HTTP/1.0 {response}").as_bytes()).await;
        }
    });
    (config, downloads)
}

async fn keep(shared: &InMemory, minutes_ago: i64, body: &str) {
    let fetched_at = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
    shared.keep_copy("bl", KeptCopy { fetched_at, expires_at: None, body: body.into() }).await.unwrap();
}

#[tokio::test]
async fn replicas_and_restarts_share_one_download() {
    let ((config, downloads), shared) = (serve("200 OK\r\n\r\n203.0.113.1\n").await, Arc::default());
    let replicas = [(); 4].map(|()| source(&config, &shared));
    let healths = join_all(replicas.iter().map(|replica| replica.tend(None))).await;
    assert!(healths.iter().any(Result::is_ok));
    assert_eq!(outcome(&source(&config, &shared), "203.0.113.1").await, Ok(Outcome::Listed));
    assert_eq!(downloads.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_failed_download_counts_against_the_limit() {
    let ((config, downloads), shared) = (serve("429 Too Many Requests\r\n\r\n").await, Arc::default());
    assert!(outcome(&source(&config, &shared), "203.0.113.1").await.unwrap_err().contains("429"));
    assert!(outcome(&source(&config, &shared), "203.0.113.1").await.unwrap_err().contains("no copy yet"));
    keep(&shared, 70, "203.0.113.1").await;
    assert_eq!(outcome(&source(&config, &shared), "203.0.113.1").await, Ok(Outcome::Listed));
    keep(&shared, 130, "203.0.113.1").await;
    let said = outcome(&source(&config, &shared), "203.0.113.1").await.unwrap_err();
    assert!(said.contains("no download has succeeded since"), "{said}");
    assert_eq!(downloads.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn a_kept_copy_is_replaced_once_it_is_due_or_unreadable() {
    for (minutes_ago, body, expected) in
        [(59, "192.0.2.1", Outcome::Clean), (61, "192.0.2.1", Outcome::Listed), (1, "", Outcome::Listed)]
    {
        let ((config, _), shared) = (serve("200 OK\r\n\r\n203.0.113.1\n").await, Arc::default());
        keep(&shared, minutes_ago, body).await;
        assert_eq!(outcome(&source(&config, &shared), "203.0.113.1").await, Ok(expected), "{minutes_ago}");
    }
}

#[tokio::test]
async fn a_download_outlives_a_caller_that_stops_waiting() {
    let ((config, downloads), shared) = (serve("200 OK\r\n\r\n203.0.113.1\n").await, Arc::default());
    let source = source(&config, &shared);
    assert!(outcome(&source, "203.0.113.1").now_or_never().is_none());
    assert_eq!(outcome(&source, "203.0.113.1").await, Ok(Outcome::Listed));
    assert_eq!(downloads.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn staleness_goes_by_the_download_or_by_expires() {
    for (response, is_stale) in [
        ("200 OK\r\n\r\n{\"cidr\":\"2001:db8::/32\"}\n{\"timestamp\":1577836800,\"records\":1}\n", false),
        ("200 OK\r\n\r\n; Last-Modified: Wed, 01 Jan 2020 00:00:00 GMT\n2001:db8::/32\n", false),
        ("200 OK\r\nLast-Modified: Wed, 01 Jan 2020 00:00:00 GMT\r\n\r\n2001:db8::/32\n", false),
        ("200 OK\r\nExpires: Thu, 01 Jan 1970 00:00:01 GMT\r\n\r\n2001:db8::/32\n", false),
        ("200 OK\r\n\r\n; Expires: Wed, 01 Jan 2020 00:00:00 GMT\n2001:db8::/32\n", true),
    ] {
        let result = outcome(&source(&serve(response).await.0, &Arc::default()), "2001:db8::").await;
        let expected = if is_stale { Err(true) } else { Ok(Outcome::Listed) };
        assert_eq!(result.map_err(|why| why.contains("stale")), expected, "{response}");
    }
}

#[tokio::test]
async fn a_list_that_shrinks_to_next_to_nothing_is_broken() {
    let folder = tempfile::tempdir().unwrap();
    for (before, now, is_broken) in
        [(41, 1, true), (41, 4, true), (41, 20, false), (3, 1, false), (200, 99, true)]
    {
        let path = folder.path().join(format!("{before}-{now}"));
        fs::write(&path, (0..now).map(|host| format!("192.0.2.{host}\n")).collect::<String>()).unwrap();
        let health = source(&json!({"file": path}), &Arc::default()).tend(Some(before)).await;
        assert_eq!(
            health.is_err_and(|why| why.to_string().contains("shrank")),
            is_broken,
            "{before} to {now}"
        );
    }
}
