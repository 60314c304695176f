//! What the operator and the nodes can still do while one customer, or a client with no token, loads the API.

use std::{
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use glacis_lab::{Api, DEADLINE, Daemon, Host, Postgres, api_config, text};
use jiff::{SignedDuration, Timestamp};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use serde_json::json;

const API: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8080);
const ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 10);
/// The operator's requests are timed while a load is being sent, and for this long afterwards.
const WATCHED_FOR: Duration = Duration::from_secs(2);
const MOST_TIME: Duration = Duration::from_secs(1);
const MOST_MEMORY: u64 = 300_000_000;

/// The customer that makes the load. Its functions run in the API's namespace.
struct Customer {
    api: Api,
    lease: String,
    leased_at: Timestamp,
}

/// Gives the connections that stay open while the operator works.
type Load = fn(&Customer) -> Result<Vec<TcpStream>>;

const LOADS: [(&str, Load); 5] = [
    ("1,000 record changes at once", |customer| {
        let put =
            |number| customer.send(&format!("PUT /v1/customers/acme/records/n{number}"), r#"{"txt": ["a"]}"#);
        (0..1000).map(put).collect()
    }),
    ("Rule bodies of tiny objects: 64 of 8 MiB for no lease, 64 of 1 MiB for its own", |customer| {
        let bodies = [("lease_0", 8 << 20), (&*customer.lease, 1 << 20)].map(|(lease, bytes)| {
            let objects = r#"{"a":0},"#.repeat(bytes / 8 - 4);
            (format!("POST /v1/leases/{lease}/rules"), format!(r#"{{"sources":[{objects}{{}}]}}"#))
        });
        thread::scope(|scope| {
            let sends =
                bodies.iter().cycle().take(128).map(|(line, body)| scope.spawn(|| customer.send(line, body)));
            // A body that is refused may be cut off.
            Ok(Vec::from_iter(sends).into_iter().filter_map(|send| send.join().ok()?.ok()).collect())
        })
    }),
    ("500 long traffic reports, never read", |customer| {
        let line = format!("GET /v1/leases/{}/traffic?from={}&step=5m", customer.lease, customer.leased_at);
        (0..500).map(|_| customer.send(&line, "")).collect()
    }),
    ("4,100 idle connections", |_| {
        Ok((0..4100).map(|_| TcpStream::connect(API)).collect::<io::Result<_>>()?)
    }),
    ("16 new tokens, each rewriting one TXT record 100 times", |customer| {
        let mut open = Vec::new();
        for _ in 0..16 {
            let mut api = customer.api.clone();
            api.token = text(&api.post("/v1/customers/acme/tokens", json!({}))?["token"])?.to_owned();
            let twin = Customer { api, lease: String::new(), ..*customer };
            for number in 0..100 {
                let body = json!({"txt": [format!("{number:04}").repeat(1000)]}).to_string();
                open.push(twin.send("PUT /v1/customers/acme/records/a", &body)?);
            }
        }
        Ok(open)
    }),
];

impl Customer {
    /// Sends a request on a new connection, and reads nothing.
    fn send(&self, line: &str, body: &str) -> Result<TcpStream> {
        let mut stream = TcpStream::connect(API)?;
        stream.set_write_timeout(Some(DEADLINE))?;
        let head = format!(
            "{line} HTTP/1.1\r\nhost: api\r\nauthorization: Bearer {}\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n",
            self.api.token,
            body.len()
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(body.as_bytes())?;
        Ok(stream)
    }
}

pub(crate) fn run() -> Result<()> {
    let (_, most_files) = getrlimit(RLIMIT_NOFILE)?;
    setrlimit(RLIMIT_NOFILE, most_files, most_files)?;
    println!(
        "\n| Load | Database | Port 25 closed, worst ms | Feed, worst ms | `/readyz`, worst ms | Peak memory, MB |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    let mut misses = Vec::new();
    for (name, load) in LOADS {
        for database in ["SQLite", "PostgreSQL"] {
            let host = Host::new("api")?;
            let postgres = (database != "SQLite").then(|| Postgres::new(&host)).transpose()?;
            let setting = postgres.as_ref().map(|server| format!("database = '{}'", server.url()));
            let mut daemon = Daemon::new(&host, &(api_config(API) + &setting.unwrap_or_default()))?;
            daemon.start()?;
            let times = suffer(&host, &daemon.operator(API)?, load)?;
            let ([close, feed, ready], peak) = (times.map(|time| time.as_millis()), daemon.memory("VmHWM")?);
            println!("| {name} | {database} | {close} | {feed} | {ready} | {} |", peak / 1_000_000);
            if times.iter().any(|time| *time > MOST_TIME) || peak > MOST_MEMORY {
                misses.push(format!("{name}, {database}"));
            }
        }
    }
    ensure!(misses.is_empty(), "these took over a second or 300 MB:\n{}", misses.join("\n"));
    Ok(())
}

/// The longest that closing port 25, a router's snapshot and `/readyz` took under `load`.
fn suffer(host: &Host, operator: &Api, load: Load) -> Result<[Duration; 3]> {
    let leased_at = Timestamp::now() - SignedDuration::from_hours(34 * 24);
    let api = operator.create_customer("acme")?;
    let row = json!({"site": "ams", "country": "NL", "city": "Amsterdam", "pool": "203.0.113.0/24", "machine": "n1",
        "sku": "1x-l40s", "customer": "acme", "address": ADDRESS, "lease_start": leased_at});
    operator.post("/v1/import", json!({"rows": [row]}))?;
    let lease = text(&operator.get("/v1/leases")?["items"][0]["id"])?.to_owned();
    let customer = Customer { api, lease, leased_at };
    let issued = operator.post("/v1/tokens", json!({"role": "node", "site": "ams"}))?;
    let node = Api::new(host, API, text(&issued["token"])?);

    let mut worst = [Duration::ZERO; 3];
    let mut time_once = || -> Result<()> {
        operator.set_smtp(ADDRESS.into(), true)?;
        let requests: [&dyn Fn() -> Result<_>; 3] = [
            &|| operator.set_smtp(ADDRESS.into(), false),
            &|| node.get("/v1/feeds/sites/ams?node=r0"),
            &|| operator.get("/readyz"),
        ];
        for (request, worst) in requests.into_iter().zip(&mut worst) {
            let start = Instant::now();
            request()?;
            *worst = start.elapsed().max(*worst);
        }
        Ok(())
    };
    thread::scope(|scope| -> Result<()> {
        let sending = scope.spawn(|| host.enter(|| load(&customer)));
        while !sending.is_finished() {
            time_once()?;
        }
        let (open, sent_at) = (sending.join().map_err(|_| anyhow!("the load panicked"))??, Instant::now());
        ensure!(!open.is_empty(), "no load was sent");
        while sent_at.elapsed() < WATCHED_FOR {
            time_once()?;
        }
        Ok(())
    })?;
    Ok(worst)
}
