//! A running API on loopback, and callers of it.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use glacis_api::{Api, OPERATOR_TOKEN_FILE};
use prometheus_client::registry::Registry;
use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::{self, Runtime},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

use crate::database::Backend;

pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct Rig {
    pub(crate) operator: Caller,
    pub(crate) local_node: Caller,
    config: String,
    folder: Arc<TempDir>,
    shutdown: CancellationToken,
    serving: JoinHandle<std::io::Result<()>>,
    /// The API's own, so that all its tasks can be stopped wherever they are.
    runtime: Option<Runtime>,
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Rig {
    /// An API with nothing in it. `more` is added to its config.
    pub(crate) async fn empty(backend: Backend, more: &str) -> Self {
        let database = backend.new_url().await.map(|url| format!("database = '{url}'")).unwrap_or_default();
        let config = format!("domain = 'gpu.test'\nnameservers = ['ns1.gpu.test']\n{database}\n{more}");
        Self::start(config, Arc::new(TempDir::new().unwrap())).await
    }

    /// The site `ams` with this IPv4 pool and a /48, and the customers `acme` and `rival`.
    pub(crate) async fn with_pool(backend: Backend, pool: &str, more: &str) -> Self {
        let rig = Self::empty(backend, more).await;
        rig.site("ams", &[pool, "2001:db8::/48"]).await;
        for id in ["acme", "rival"] {
            rig.operator.ok("POST /v1/customers", json!({"id": id})).await;
        }
        rig
    }

    pub(crate) async fn new(backend: Backend) -> Self {
        Self::with_pool(backend, "203.0.113.0/24", "").await
    }

    pub(crate) async fn start(config: String, folder: Arc<TempDir>) -> Self {
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (parsed, state_dir) = (toml::from_str(&config).unwrap(), folder.path().to_owned());
        let opening = runtime.spawn(async move {
            let mut registry = Registry::with_prefix("glacis");
            let api = Api::open(parsed, &state_dir, &mut registry).await.unwrap();
            (api, registry, TcpListener::bind("127.0.0.1:0").await.unwrap())
        });
        let (api, registry, listener) = opening.await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let token = fs::read_to_string(folder.path().join(OPERATOR_TOKEN_FILE)).unwrap();
        let http = glacis_client::http_client(&url.parse().unwrap()).unwrap();
        let operator = Caller { http, url, token: token.trim().to_owned() };
        let (local_node, shutdown) = (operator.with_token(&api.local_node_token()), CancellationToken::new());
        let serving =
            runtime.spawn(api.serve(listener, Arc::new(registry), Arc::new(Vec::new), shutdown.clone()));
        Self { operator, local_node, config, folder, shutdown, serving, runtime: Some(runtime) }
    }

    /// Another API on the same database.
    pub(crate) async fn replica(&self) -> Self {
        Self::start(self.config.clone(), self.folder.clone()).await
    }

    pub(crate) async fn replica_with(&self, edit: fn(&str) -> String) -> Self {
        Self::start(edit(&self.config), self.folder.clone()).await
    }

    /// Stops in good order, runs `script` on the database, and starts again.
    pub(crate) async fn restart_after(mut self, script: String) -> Self {
        self.stop().await;
        let config: toml::Table = self.config.parse().unwrap();
        let sqlite = format!("sqlite://{}", self.path("glacis.db").display());
        let url = config.get("database").and_then(toml::Value::as_str).unwrap_or(&sqlite);
        let mut connection = AnyConnection::connect(url).await.unwrap();
        connection.execute(sqlx::raw_sql(AssertSqlSafe(script))).await.unwrap();
        connection.close().await.unwrap();
        self.replica().await
    }

    pub(crate) async fn restart(self) -> Self {
        self.restart_with(str::to_owned).await
    }

    /// Stops in good order.
    pub(crate) async fn stop(&mut self) {
        self.shutdown.cancel();
        (&mut self.serving).await.unwrap().unwrap();
    }

    /// Stops, and starts with an edited config.
    pub(crate) async fn restart_with(mut self, edit: fn(&str) -> String) -> Self {
        self.stop().await;
        Self::start(edit(&self.config), self.folder.clone()).await
    }

    /// Drops every task and connection in the middle of whatever it is doing.
    pub(crate) fn crash(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            std::thread::spawn(|| drop(runtime)).join().unwrap();
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) async fn site(&self, id: &str, pools: &[&str]) {
        self.operator.ok("POST /v1/sites", json!({"id": id, "country": "NL", "city": "Amsterdam"})).await;
        for prefix in pools {
            self.operator.ok("POST /v1/pools", json!({"site": id, "prefix": prefix})).await;
        }
    }

    pub(crate) async fn machine(&self, id: &str) {
        self.operator.ok("POST /v1/machines", json!({"id": id, "site": "ams", "sku": "1x-l40s"})).await;
    }

    pub(crate) async fn try_lease(&self, machine: &str, customer: &str) -> Answer {
        self.operator.ask("POST /v1/leases", json!({"machine": machine, "customer": customer})).await
    }

    /// Registers a machine and leases it.
    pub(crate) async fn lease(&self, machine: &str, customer: &str) -> Leased {
        self.machine(machine).await;
        Leased::from(self.try_lease(machine, customer).await.success())
    }

    /// A caller with a new token, made from this body.
    pub(crate) async fn caller(&self, token: Value) -> Caller {
        self.operator.with_token(text(&self.operator.ok("POST /v1/tokens", token).await["token"]))
    }

    pub(crate) async fn customer(&self, id: &str) -> Caller {
        self.caller(json!({"role": "customer", "customer": id})).await
    }
}

/// A lease's names, ready for paths.
pub(crate) struct Leased {
    pub(crate) id: String,
    /// `/v1/leases/<id>`.
    pub(crate) path: String,
    pub(crate) ipv4: String,
    /// The first address of the /64, ending in `::`.
    pub(crate) ipv6: String,
}

impl From<Value> for Leased {
    fn from(lease: Value) -> Self {
        let (id, ipv4) = (text(&lease["id"]).to_owned(), text(&lease["ipv4"][0]).to_owned());
        Self { path: format!("/v1/leases/{id}"), id, ipv4, ipv6: text(&lease["ipv6"]).replace("/64", "") }
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// Moves the test's thread, and all that it starts, to a network that has only loopback. Every address of
/// 198.51.100.0/24 answers there, and none is an interface's own.
pub(crate) fn leave_the_network() {
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
    for words in ["link set lo up", "route add local 198.51.100.0/24 dev lo"] {
        assert!(std::process::Command::new("ip").args(words.split(' ')).status().unwrap().success());
    }
}

pub(crate) async fn rest_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[derive(Clone)]
pub(crate) struct Caller {
    http: reqwest::Client,
    url: String,
    pub(crate) token: String,
}

impl Caller {
    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// `line` is a method and a path.
    pub(crate) fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub(crate) async fn connect(&self) -> TcpStream {
        TcpStream::connect(self.url.trim_start_matches("http://")).await.unwrap()
    }

    /// Sends a request on a connection of its own, and reads nothing. `rest` is more headers, an empty line and a body.
    pub(crate) async fn send(&self, line: &str, rest: &str) -> TcpStream {
        let mut stream = self.connect().await;
        let head = format!(
            "{line} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\nconnection: close\r\n",
            self.token
        );
        stream.write_all((head + rest).as_bytes()).await.unwrap();
        stream
    }

    /// Announces a body of `length` bytes, and sends none of it.
    pub(crate) async fn announce(&self, line: &str, length: usize) -> TcpStream {
        self.send(line, &format!("expect: 100-continue\r\ncontent-length: {length}\r\n\r\n")).await
    }

    /// A request that has been admitted, and whose handler waits for its body.
    pub(crate) async fn awaiting_body(&self, line: &str, length: usize) -> TcpStream {
        let (mut stream, mut go_on) = (self.announce(line, length).await, *b"HTTP/1.1 100 Continue\r\n\r\n");
        stream.read_exact(&mut go_on).await.unwrap();
        assert!(go_on.starts_with(b"HTTP/1.1 100"), "{line}");
        stream
    }

    /// A null body is left out.
    pub(crate) async fn ask(&self, line: impl AsRef<str>, body: Value) -> Answer {
        let request = self.request(line.as_ref());
        Answer::to(if body.is_null() { request } else { request.json(&body) }).await
    }

    pub(crate) async fn ok(&self, line: impl AsRef<str>, body: Value) -> Value {
        self.ask(line, body).await.success()
    }

    pub(crate) async fn get(&self, path: impl AsRef<str>) -> Value {
        self.ok(format!("GET {}", path.as_ref()), Value::Null).await
    }

    /// Asks until the answer is as wanted, and gives it.
    pub(crate) async fn until(&self, path: impl AsRef<str>, wanted: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let answer = self.get(&path).await;
            if wanted(&answer) {
                return answer;
            }
            assert!(started.elapsed() < DEADLINE, "{} still gives {answer}", path.as_ref());
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub(crate) async fn delete(&self, path: impl AsRef<str>) -> Answer {
        self.ask(format!("DELETE {}", path.as_ref()), Value::Null).await
    }

    pub(crate) async fn items(&self, path: impl AsRef<str>) -> Vec<Value> {
        self.get(path).await["items"].as_array().unwrap().clone()
    }

    pub(crate) async fn address(&self, ip: &str) -> Value {
        self.get(format!("/v1/addresses/{ip}")).await
    }

    /// The lines of one batch of `/v1/feeds/<feed>`.
    pub(crate) async fn feed(&self, feed: impl AsRef<str>) -> Vec<Value> {
        let lines = self.get(format!("/v1/feeds/{}", feed.as_ref())).await;
        text(&lines).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// What is not JSON is a string.
    pub(crate) body: Value,
}

impl Answer {
    pub(crate) async fn to(request: RequestBuilder) -> Self {
        let (http, request) = request.build_split();
        let request = request.unwrap();
        let (method, url) = (request.method().clone(), request.url().clone());
        let response = http.execute(request).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.unwrap();
        let body = serde_json::from_str(&body).unwrap_or(Value::String(body));
        if let Some(code) = body["code"].as_str().filter(|_| status >= 400) {
            crate::openapi::assert_stated(&http, &method, &url, code).await;
        }
        Self { status, headers, body }
    }

    #[track_caller]
    pub(crate) fn success(self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.body);
        self.body
    }

    /// Checks that it is this problem, and gives its detail.
    #[track_caller]
    pub(crate) fn refused(self, status: u16, code: &str) -> String {
        assert_eq!((self.status, &self.body["code"]), (status, &json!(code)), "{}", self.body);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        text(&self.body["detail"]).to_owned()
    }
}
