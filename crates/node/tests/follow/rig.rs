//! An API with one feed, and a replica that shows what it was given.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use glacis_client::Client;
use glacis_node::{Follower, Replica, Status};
use glacis_wire::feed::{Cursor, Entry, FORMAT, FeedQuery, Line, LineOf};
use serde::{Deserialize, Serialize};
use tokio::{net::TcpListener, task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

pub(crate) const FEED: &str = "/v1/feeds/test";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pair(String, String);

impl Entry for Pair {
    type Key = String;

    fn key(&self) -> String {
        self.0.clone()
    }
}

#[derive(Default)]
pub(crate) struct Feed {
    pub epoch: u64,
    log: Vec<LineOf<Pair>>,
    pub down: bool,
    /// Sent in place of the next answers.
    pub canned: Vec<String>,
    pub snapshots: usize,
    pub acknowledged: Option<Cursor>,
}

#[derive(Clone)]
pub(crate) struct Api {
    feed: Arc<Mutex<Feed>>,
    url: String,
}

impl Api {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = Self { feed: Arc::default(), url: format!("http://{}", listener.local_addr().unwrap()) };
        let router = Router::new().route(FEED, get(answer)).with_state(api.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        api
    }

    pub(crate) fn feed(&self) -> MutexGuard<'_, Feed> {
        self.feed.lock().unwrap()
    }

    pub(crate) fn put(&self, key: &str, value: &str) {
        self.feed().log.push(Line::Put(Pair(key.into(), value.into())));
    }

    pub(crate) fn delete(&self, key: &str) {
        self.feed().log.push(Line::Delete(key.into()));
    }

    pub(crate) fn restore(&self) {
        let mut feed = self.feed();
        feed.epoch += 1;
        feed.log.clear();
    }

    pub(crate) fn cursor(&self) -> Cursor {
        let feed = self.feed();
        Cursor { epoch: feed.epoch, number: feed.log.len() as u64 }
    }
}

async fn answer(State(api): State<Api>, Query(query): Query<FeedQuery>) -> Result<String, StatusCode> {
    api.feed().acknowledged = query.after;
    let deadline = Instant::now() + Duration::from_secs(query.wait.into());
    while query.after == Some(api.cursor()) && Instant::now() < deadline && !api.feed().down {
        sleep(Duration::from_millis(2)).await;
    }
    let (cursor, mut feed) = (api.cursor(), api.feed());
    if feed.down {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    if let Some(body) = feed.canned.pop() {
        return Ok(body);
    }
    let after = query.after.filter(|after| after.epoch == cursor.epoch);
    feed.snapshots += usize::from(after.is_none());
    let mut changes = feed.log[after.map_or(0, |after| after.number as usize)..].to_vec();
    if after.is_none() {
        let mut all = BTreeMap::new();
        for change in changes {
            match change {
                Line::Put(pair) => all.insert(pair.key(), pair),
                Line::Delete(key) => all.remove(&key),
                _ => None,
            };
        }
        changes = all.into_values().map(Line::Put).collect();
    }
    let begin = Line::Begin { format: FORMAT, cursor, snapshot: after.is_none() };
    let end = Line::End { count: changes.len() as u64 };
    let lines = [begin].into_iter().chain(changes).chain([end]);
    Ok(lines.map(|line| serde_json::to_string(&line).unwrap() + "\n").collect())
}

#[derive(Default)]
pub(crate) struct Seen {
    /// Changed by every put, as a careless replica would be.
    pub pairs: BTreeMap<String, String>,
    pub ever_put: Vec<String>,
    pub commits: usize,
    pub refusals: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Map<const STALE: bool = false>(Arc<Mutex<Seen>>);

impl<const STALE: bool> Map<STALE> {
    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap()
    }

    pub(crate) fn keys(&self) -> String {
        self.seen().pairs.keys().cloned().collect()
    }

    /// What a start with no API gives.
    pub(crate) fn load(dir: &Path) -> Self {
        let map = Self::default();
        Follower::open(dir, FEED, map.clone()).unwrap();
        map
    }
}

impl<const STALE: bool> Replica for Map<STALE> {
    type Entry = Pair;
    const STARTS_FROM_STALE: bool = STALE;

    fn begin(&mut self, snapshot: bool) {
        if snapshot {
            self.seen().pairs.clear();
        }
    }

    fn put(&mut self, Pair(key, value): Pair) {
        self.seen().ever_put.push(key.clone());
        self.seen().pairs.insert(key, value);
    }

    fn delete(&mut self, key: String) {
        self.seen().pairs.remove(&key);
    }

    fn commit(&mut self, _: Cursor) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut seen = self.seen();
        if seen.refusals > 0 {
            seen.refusals -= 1;
            return Err("refused".into());
        }
        seen.commits += 1;
        Ok(())
    }
}

pub(crate) struct Node {
    pub map: Map,
    pub status: Status,
    api: Api,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
}

impl Node {
    pub(crate) fn start(api: &Api, dir: &Path) -> Self {
        let (map, shutdown) = (Map::default(), CancellationToken::new());
        let follower = Follower::open(dir, FEED, map.clone()).unwrap();
        let client = Client::new(vec![api.url.clone()], "token".into()).unwrap();
        let status = follower.status();
        let task = tokio::spawn(follower.run(client, "test".into(), shutdown.clone()));
        Self { map, status, api: api.clone(), shutdown, task }
    }

    pub(crate) async fn caught_up(&self) {
        until(|| self.status.cursor() == Some(self.api.cursor())).await;
    }

    pub(crate) async fn stop(self) {
        self.shutdown.cancel();
        self.task.await.unwrap();
    }
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        sleep(Duration::from_millis(2)).await;
    }
}
