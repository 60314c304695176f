//! Blocklists from a file or a URL.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::{
    blocklists::{held, until_broken, until_state},
    database::Backend,
    rig::Rig,
};

both!(
    a_broken_file_changes_no_hold,
    a_broken_download_changes_no_hold,
    only_a_holding_list_holds,
    a_swap_avoids_what_an_advising_list_has,
    a_feed_is_downloaded_once_by_all_replicas_and_starts
);

/// A feed's file, and its table in the config.
pub(crate) fn feed_file(folder: &TempDir, more: &str) -> (PathBuf, String) {
    let path = folder.path().join("feed");
    let config = format!("[[blocklists]]\nname = 'bl'\nfile = '{}'\n{more}\n", path.display());
    (path, config)
}

pub(crate) fn publish(path: &Path, content: impl AsRef<[u8]>, age_days: u64) {
    let draft = path.with_extension("new");
    fs::write(&draft, content).unwrap();
    File::open(&draft)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(age_days * 86_400))
        .unwrap();
    fs::rename(draft, path).unwrap();
}

/// `first`, and 200 entries outside the pool.
fn long_list(first: &str) -> String {
    (0..200).fold(format!("{first}\n"), |list, host| list + &format!("192.0.2.{host}\n"))
}

async fn a_broken_file_changes_no_hold(backend: Backend) {
    let folder = TempDir::new().unwrap();
    let (path, config) = feed_file(&folder, "interval = '100ms'");
    let as_windows_saves_it =
        format!("\u{feff}{}", long_list("Our list\n\n203.0.113.1;spam").replace('\n', "\r\n"));
    publish(&path, as_windows_saves_it.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), 0);
    let mut rig = Rig::with_pool(backend, "203.0.113.0/30", &config).await;
    assert_eq!(until_state(&rig, "203.0.113.1", "held").await["reputation"]["listings"][0]["reason"], "spam");

    for (content, age_days, words) in [
        ("# retired\n".to_owned(), 0, "empty"),
        (long_list("203.0.113.2"), 8, "stale"),
        (long_list("203.0.113.2") + "198.51.1", 0, "line 202"),
        (r#"{"cidr":"203.0.113.2/32","sblid":"SBL1"}"#.to_owned(), 0, "its end is missing"),
        (long_list("0.0.0.0/0"), 0, "lists everything"),
        ("\0\0\0\0".to_owned(), 0, "not text"),
    ] {
        publish(&path, content, age_days);
        until_broken(&rig, words).await;
        assert_eq!(held(&rig).await, ["203.0.113.1"], "{words}");
    }
    fs::remove_file(&path).unwrap();
    until_broken(&rig, "cannot be read").await;

    // Cut at the end of a line, it shows only against the copy before, which a restart must not forget.
    publish(&path, "203.0.113.2\n", 0);
    rig = rig.restart().await;
    until_broken(&rig, "shrank from 201 entries to 1").await;
    assert_eq!(held(&rig).await, ["203.0.113.1"]);
    rig.operator.ok("PATCH /v1/blocklists/bl", json!({"suspended": false})).await;
    until_state(&rig, "203.0.113.1", "free").await;
    assert_eq!(held(&rig).await, ["203.0.113.2"]);
}

async fn a_broken_download_changes_no_hold(backend: Backend) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/drop.txt?key=s3cret", listener.local_addr().unwrap());
    let response = Arc::new(Mutex::new("200 OK\r\n\r\n203.0.113.1\n"));
    let served = response.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.read(&mut [0; 4096]).await;
            let response = format!("HTTP/1.0 {}", served.lock().unwrap());
            let _ = stream.write_all(response.as_bytes()).await;
        }
    });
    let config = format!("[[blocklists]]\nname = 'bl'\nurl = '{url}'\ninterval = '100ms'");
    let rig = Rig::with_pool(backend, "203.0.113.0/30", &config).await;
    until_state(&rig, "203.0.113.1", "held").await;

    for (broken, words) in [
        ("403 Forbidden\r\n\r\n203.0.113.2\n", "403"),
        ("200 OK\r\nContent-Length: 99\r\n\r\n203.0.113.2\n", "download failed"),
        ("200 OK\r\n\r\n; Expires: Wed, 01 Jan 2020 00:00:00 GMT\n203.0.113.2\n", "stale"),
        ("200 OK\r\n\r\n<html>Log in</html>", "no list of addresses"),
    ] {
        *response.lock().unwrap() = broken;
        until_broken(&rig, words).await;
        assert_eq!(held(&rig).await, ["203.0.113.1"], "{words}");
    }
    assert!(!rig.operator.get("/v1/events").await.to_string().contains("s3cret"));
    *response.lock().unwrap() = "200 OK\r\n\r\n203.0.113.3\n";
    until_state(&rig, "203.0.113.1", "free").await;
}

async fn only_a_holding_list_holds(backend: Backend) {
    let folder = TempDir::new().unwrap();
    let (path, advising) = feed_file(&folder, "action = 'advise'");
    publish(&path, "203.0.113.0/24\n", 0);
    let rig = Rig::with_pool(backend, "203.0.113.0/30", &advising).await;
    let lease = rig.lease("n1", "acme").await;
    let listed = |address: &Value| address["reputation"]["status"] == "listed";
    let address = rig.operator.until(format!("/v1/addresses/{}", lease.ipv4), listed).await;
    assert_eq!(address["reputation"]["listings"][0]["action"], "advise");
    assert_eq!(rig.operator.address("203.0.113.2").await["state"], "free");

    let rig = rig.restart_with(|config| config.replace("'advise'", "'hold'")).await;
    assert_eq!(rig.operator.address("203.0.113.2").await["state"], "held");
    let rig = rig.restart_with(|config| config[..config.find("[[blocklists]]").unwrap()].to_owned()).await;
    let address = rig.operator.address("203.0.113.2").await;
    assert_eq!([&address["state"], &address["reputation"]["status"]], ["free", "never_checked"]);
}

#[tokio::test]
#[ignore = "needs GLACIS_TEST_POSTGRES"]
async fn postgres_replicas_sweep_one_at_a_time() {
    let folder = TempDir::new().unwrap();
    let (path, config) = feed_file(&folder, "");
    publish(&path, "203.0.113.1\n", 0);
    let first = Rig::with_pool(Backend::Postgres, "203.0.113.0/30", &config).await;
    until_state(&first, "203.0.113.1", "held").await;

    // With the first replica gone and its term still running, the second one must leave the sweep alone.
    let second = first.replica().await;
    drop(first);
    publish(&path, "", 0);
    let noticed = |metrics: &Value| metrics.to_string().contains(r#"broken{blocklist=\"bl\"} 1"#);
    second.operator.until("/metrics", noticed).await;
    assert_eq!(second.operator.get("/v1/blocklists/bl").await["state"], "working");
}

#[test]
fn a_mistaken_table_is_refused_without_its_key() {
    for (table, words) in [
        ("", "exactly one of"),
        ("zone = 's3cret.test'\nfile = 'x'", "exactly one of"),
        ("zone = 's3cret..test'", "not a DNS name"),
        ("zone = 's3cret.test'\nresolver = 'dns.test'", "not an address"),
        ("url = 'ftp://s3cret.test'", "http://"),
        ("file = 'x'\nrate = 5", "for a zone"),
        ("file = 'x'\ninterval = '2d'", "fresh_for"),
        ("file = 'x'\n[[blocklists]]\nname = 'bl'\nfile = 'y'", "two are named"),
    ] {
        let text =
            format!("domain = 'gpu.test'\nnameservers = ['ns.test']\n[[blocklists]]\nname = 'bl'\n{table}");
        let config: glacis_api::Config = toml::from_str(&text).unwrap();
        let message = format!("{} {config:?}", config.validate().unwrap_err());
        assert!(message.contains(words) && !message.contains("s3cret"), "{message}");
    }
}

async fn a_swap_avoids_what_an_advising_list_has(backend: Backend) {
    let folder = TempDir::new().unwrap();
    let (path, config) = feed_file(&folder, "action = 'advise'");
    publish(&path, "203.0.113.1\n203.0.113.2\n203.0.113.3\n203.0.113.5\n203.0.113.6\n203.0.113.7\n", 0);
    let rig = Rig::with_pool(backend, "203.0.113.0/29", &config).await;
    let swap = async |ip: &str| rig.operator.ok(format!("POST /v1/addresses/{ip}/swap"), json!({})).await;
    let unlisted = swap(&rig.lease("n1", "acme").await.ipv4).await;
    assert_eq!(
        [&unlisted["address"], &unlisted["reputation"]["listings"]],
        [&json!("203.0.113.4"), &json!([])]
    );
    // With no other left it takes a listed one, and the answer names the list.
    assert_eq!(swap("203.0.113.4").await["reputation"]["listings"][0]["source"], "bl");
}

async fn a_feed_is_downloaded_once_by_all_replicas_and_starts(backend: Backend) {
    let (listener, downloads) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(0)));
    let config = format!("[[blocklists]]\nname = 'bl'\nurl = 'http://{}/'", listener.local_addr().unwrap());
    let count = downloads.clone();
    let serve = async move || {
        *count.lock().unwrap() += 1;
        "203.0.113.1\n203.0.113.3\n"
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/", axum::routing::get(serve))).into_future(),
    );
    let rig = Rig::with_pool(backend, "203.0.113.0/29", &config).await;
    until_state(&rig, "203.0.113.1", "held").await;
    let (replica, rig) = (rig.replica().await, rig.restart().await);
    assert_eq!(
        [rig.lease("n1", "acme").await.ipv4, replica.lease("n2", "acme").await.ipv4],
        ["203.0.113.2", "203.0.113.4"]
    );
    assert_eq!(*downloads.lock().unwrap(), 1);
}
