//! How long a lease and a month's traffic report take through HTTP, at full size and at a tenth of it.
//!
//! Both APIs run in this process, on SQLite, and are asked in turn, so that they share the computer's noise.

use std::{
    fmt::Write as _,
    fs::{self, File},
    io::Write,
    net::Ipv4Addr,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use glacis_api::{Api, OPERATOR_TOKEN_FILE};
use glacis_client::{Call, Client, Method};
use glacis_control::{Control, Policy};
use glacis_model::catalogue::Catalogue;
use glacis_store::{Actor, Location};
use glacis_wire::{
    api::lease::Lease,
    counters::{CounterReport, LeaseCounters, Traffic, Volume},
};
use jiff::{SignedDuration, Timestamp};
use prometheus_client::registry::Registry;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LEASES: usize = 1000;
const REPORTS: usize = 50;
const MONTH: SignedDuration = SignedDuration::from_hours(31 * 24);
/// The machines that stay free for the timed leases; all others are leased beforehand.
const SPARE: usize = 100;

struct Size {
    machines: usize,
    feed_lines: u32,
    ipv4: &'static str,
    ipv6: &'static str,
}

const FULL: Size =
    Size { machines: 10_000, feed_lines: 1_000_000, ipv4: "198.18.0.0/16", ipv6: "2001:db8::/32" };
/// A prefix comes in eighths, not tenths.
const TENTH: Size =
    Size { machines: 1000, feed_lines: 100_000, ipv4: "198.18.0.0/19", ipv6: "2001:db8::/35" };

struct Site {
    client: Client,
    /// It has a month of traffic from its start.
    busy: Lease,
    leases: usize,
    folder: TempDir,
}

impl Site {
    async fn start(size: &Size) -> Result<Self> {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let busy = seed(&folder, size).await?;
        // One line in a thousand is in the pool.
        let (mut feed, mut random) = (String::new(), StdRng::seed_from_u64(1));
        for line in 0..size.feed_lines {
            let pooled =
                Ipv4Addr::new(198, 18, 0, 0).to_bits() + random.random_range(0..size.feed_lines / 16);
            let bits = if line % 1000 == 0 { pooled } else { random.random_range(1 << 24..198 << 24) };
            writeln!(feed, "{}", Ipv4Addr::from_bits(bits))?;
        }
        fs::write(folder.path().join("feed"), feed)?;

        let lists = json!([{"name": "feed", "file": folder.path().join("feed")}]);
        let config =
            from_value(json!({"domain": "gpu.test", "nameservers": ["ns.test"], "blocklists": lists}))?;
        let api = Api::open(config, folder.path(), &mut Registry::default()).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let token = fs::read_to_string(folder.path().join(OPERATOR_TOKEN_FILE))?;
        let client = Client::new(vec![format!("http://{}", listener.local_addr()?)], token)?;
        tokio::spawn(api.serve(listener, Arc::default(), Arc::new(Vec::new), CancellationToken::new()));
        let site = Self { client, busy, leases: 0, folder };
        site.until_feed(|feed| feed["state"] == "working").await?;
        Ok(site)
    }

    async fn until_feed(&self, wanted: fn(&Value) -> bool) -> Result<()> {
        let (call, started) = (Call::new(Method::GET, &["blocklists", "feed"]), Instant::now());
        while !wanted(&self.client.call(&call).await?) {
            if started.elapsed() > Duration::from_secs(300) {
                return Err("the feed was not swept in five minutes".into());
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    }

    async fn timed<T: DeserializeOwned>(&self, call: Call) -> Result<(T, Duration)> {
        let started = Instant::now();
        Ok((self.client.call(&call).await?, started.elapsed()))
    }

    /// Times one lease, and ends it again.
    async fn lease(&mut self) -> Result<Duration> {
        self.leases += 1;
        let body = json!({"machine": format!("n{}", self.leases % SPARE), "customer": "acme"});
        let (lease, took) = self.timed::<Lease>(Call::new(Method::POST, &["leases"]).body(&body)).await?;
        self.client.call::<Value>(&Call::new(Method::DELETE, &["leases", &lease.id])).await?;
        Ok(took)
    }

    async fn report(&self, step: &str) -> Result<Duration> {
        let from = self.busy.started_at;
        let call = Call::new(Method::GET, &["leases", &self.busy.id, "traffic"]);
        let call = call.query("from", Some(from)).query("to", Some(from + MONTH)).query("step", Some(step));
        let (report, took) = self.timed::<glacis_wire::api::traffic::LeaseTraffic>(call).await?;
        if report.report.p95.in_bps == 0 {
            return Err("the month's report is empty".into());
        }
        Ok(took)
    }

    /// The peer: what the disk alone needs for a commit of this size.
    fn sync(&self) -> Result<Duration> {
        let mut file = File::options().create(true).append(true).open(self.folder.path().join("sync"))?;
        let started = Instant::now();
        file.write_all(&[1; 100 << 10])?;
        file.sync_all()?;
        Ok(started.elapsed())
    }
}

/// Fills the database without HTTP, in few transactions.
async fn seed(folder: &TempDir, size: &Size) -> Result<Lease> {
    let dns = from_value(
        json!({"domain": "gpu.test", "nameservers": ["ns.test"], "hostmaster": "me.test", "ttl": 30}),
    )?;
    let policy = Policy {
        dns,
        reserved_names: Vec::new(),
        rest: SignedDuration::ZERO,
        attestation: Default::default(),
        audit_bytes_a_day: None,
    };
    let store = Control::open(&Location::Sqlite(folder.path().join("glacis.db")), policy).await?;
    let mut change = store.change(Actor::system()).await?;
    change.create_site(&from_value(json!({"id": "ams", "country": "NL", "city": "Amsterdam"}))?).await?;
    change.create_customer(&from_value(json!({"id": "acme"}))?).await?;
    for prefix in [size.ipv4, size.ipv6] {
        change.create_pool(&from_value(json!({"site": "ams", "prefix": prefix}))?).await?;
    }
    let (sku, mut leases) = (Catalogue::built_in().sku("8x-h100-sxm5")?, Vec::new());
    for number in 0..size.machines {
        let id = format!("n{number}");
        change.create_machine(&from_value(json!({"id": id, "site": "ams", "sku": sku.name}))?, sku).await?;
        if number >= SPARE {
            leases.push(change.start_lease(&from_value(json!({"machine": id, "customer": "acme"}))?).await?);
        }
    }
    change.commit().await?;

    // Every port has its last hour of samples, and the first has a whole month.
    let start = leases[0].started_at;
    let hour = SignedDuration::from_hours(1);
    for day in 1..=31 {
        count(&store, "r1", &leases[..1], start + hour * 24 * day, day as u64).await?;
    }
    for chunk in leases[1..].chunks(500) {
        count(&store, "r2", chunk, start + MONTH - hour, 0).await?;
    }
    for chunk in leases[1..].chunks(500) {
        count(&store, "r2", chunk, start + MONTH, 1).await?;
    }
    store.roll_up_traffic(start + MONTH).await?;
    store.close().await;
    Ok(leases.swap_remove(0))
}

async fn count(store: &Control, router: &str, leases: &[Lease], at: Timestamp, days: u64) -> Result<()> {
    let volume = Volume { packets: days * 7_000_000_001, bytes: days * 9_000_000_000_001 };
    let both = Traffic { inbound: volume, outbound: volume };
    let counters = |lease: &Lease| LeaseCounters {
        lease: lease.id.clone(),
        ipv4: both,
        ipv6: both,
        filtered: volume,
        drops: [].into(),
    };
    let report = CounterReport {
        router: router.into(),
        instance: "i".into(),
        at,
        leases: leases.iter().map(counters).collect(),
    };
    Ok(store.record_counters("ams", &report, at).await?)
}

/// Prints a row, and gives its 99th percentile in milliseconds.
fn row(name: &str, mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    println!("{name:<46} {:>6} {:>9.2} {:>9.2}", times.len(), at(50), at(99));
    at(99)
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let mut tenth = Site::start(&TENTH).await?;
    tenth.until_feed(|feed| feed["due"] == 0).await?;
    let mut full = Site::start(&FULL).await?;
    let [mut sweeping, mut large, mut small, mut syncs, mut hourly, mut fine] = [const { Vec::new() }; 6];
    for _ in 0..LEASES / 2 {
        sweeping.push(full.lease().await?);
    }
    full.until_feed(|feed| feed["due"] == 0).await?;
    for _ in 0..LEASES {
        large.push(full.lease().await?);
        small.push(tenth.lease().await?);
        syncs.push(full.sync()?);
    }
    for _ in 0..REPORTS {
        hourly.push(full.report("1h").await?);
        fine.push(full.report("5m").await?);
    }

    println!("{:<46} {:>6} {:>9} {:>9}", "milliseconds", "count", "median", "p99");
    let sync = row("append 100 KiB to a file and sync it", syncs);
    let small = row("lease, a tenth of the size", small);
    let large = row("lease, full size", large);
    let sweeping = row("lease, full size, during the first sweep", sweeping);
    let report =
        row("a month's report, by the hour", hourly).max(row("a month's report, by five minutes", fine));
    println!(
        "\nAt p99 a lease takes {:.1} times the sync, and {:.2} times a lease at a tenth.",
        large / sync,
        large / small
    );
    let targets = [
        ("a lease under 20 ms at p99", large.max(sweeping) < 20.0),
        ("a lease within twice that at a tenth of the size", large <= 2.0 * small),
        ("a month's report under 100 ms", report < 100.0),
    ];
    for (target, met) in targets {
        println!("{}: {target}", if met { "met" } else { "MISSED" });
    }
    Ok(if targets.iter().all(|(_, met)| *met) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
