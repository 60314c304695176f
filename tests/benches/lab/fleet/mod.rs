//! The whole company on one computer: six sites of 10,000 leased machines, two API replicas on PostgreSQL, twelve
//! real name servers and twelve stand-ins for routers. `GLACIS_MACHINES` gives a site another size.

mod router;

use std::{
    env,
    net::Ipv4Addr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use glacis_lab::{Control, Internet, Operator};
use serde_json::json;

use self::router::Router;
use crate::writers::{CLIENTS, SECONDS, ptr_rate};

const SITES: u32 = 6;
const NODES: usize = 24;
const CHANGES: u32 = 20;
/// The targets for a change to reach every node: at worst, and at the median with no load.
const WORST_SPREAD: Duration = Duration::from_secs(2);
const MEDIAN_SPREAD: Duration = Duration::from_millis(100);
const CHANGES_PER_SECOND: f64 = 970.0;
const IMPORTED_PER_SECOND: f64 = 1136.0;
/// The longest that an import may hold up another change.
const WORST_WAIT: Duration = Duration::from_millis(200);
/// How often a router of this size reports.
const REPORT_EVERY: Duration = Duration::from_secs(9);

fn site(number: u32) -> String {
    format!("site{number}")
}

/// Each site has a /18 of the range for benchmarks, and no address ends in .0 or .255.
fn address(site: u32, machine: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(
        Ipv4Addr::new(198, 18, 0, 0).to_bits() + (site << 14) + ((machine / 250) << 8) + machine % 250 + 1,
    )
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    work().map(|value| (value, start.elapsed()))
}

/// Runs `work` for all items at once.
fn together<I: Sync>(items: &[I], work: impl Fn(&I) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(items.iter().map(|item| scope.spawn(|| work(item))));
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}

pub(crate) fn run() -> Result<()> {
    let machines = env::var("GLACIS_MACHINES").map_or(Some(10_000), |count| count.parse().ok());
    let machines: u32 =
        machines.filter(|count| (100..=15_000).contains(count)).context("GLACIS_MACHINES is 100 to 15000")?;
    let (internet, total) = (Internet::new()?, machines * SITES);
    let control = Control::start(&internet)?;
    let (worst_wait, took) = timed(|| import_all(&control, machines))?;
    println!(
        "Imported {total} leased machines, each with a PTR, in {:.0} s. A change of port 25 meanwhile took at most {} ms.",
        took.as_secs_f64(),
        worst_wait.as_millis()
    );
    let import_rate = f64::from(total) / took.as_secs_f64();
    println!("The database has {:.0} MB.", bytes(&control, "pg_database_size(current_database())")? / 1e6);

    let (mut routers, mut name_servers) = (Vec::new(), Vec::new());
    for (number, replica) in (0..SITES).flat_map(|site| [(site, 0), (site, 1)]) {
        let (site, name) = (site(number), format!("n{number}{replica}"));
        let mut api = control.operator.0[replica].clone();
        api.token = control.node_token(&site)?;
        let dns = format!("[dns]\nlisten = ['127.0.0.1:53{number}{replica}']");
        name_servers.push(control.node(&internet.host, &name, &site, replica, &dns)?);
        routers.push(Router { api, site, name });
    }
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let following = scope.spawn(|| together(&routers, |router| router.follow(&stop)));
        let started = timed(|| {
            name_servers.iter_mut().try_for_each(|daemon| daemon.start())?;
            control.operator.wait_for_nodes(NODES)
        });
        let measured = started.and_then(|((), took)| {
            println!(
                "{NODES} nodes that start at once, with no state, have it all in {:.1} s.",
                took.as_secs_f64()
            );
            measure(&control, &routers, machines)
        });
        stop.store(true, Relaxed);
        following.join().map_err(|_| anyhow!("a router panicked"))?.and(measured)
    })?;
    ensure!(
        import_rate >= IMPORTED_PER_SECOND,
        "{import_rate:.0} leases were imported a second, and the target is {IMPORTED_PER_SECOND}"
    );
    ensure!(worst_wait <= WORST_WAIT, "the target for a change beside an import is {WORST_WAIT:?}");
    Ok(())
}

/// Imports a site at a time. From the second on, the operator opens and closes a port 25 of the first, through each
/// replica in turn. Tells the longest that this took.
fn import_all(control: &Control, machines: u32) -> Result<Duration> {
    import(control, 0, machines)?;
    thread::scope(|scope| {
        let importing = scope.spawn(|| (1..SITES).try_for_each(|site| import(control, site, machines)));
        let (mut worst, port) = (Duration::ZERO, address(0, machines - 1).into());
        for turn in (0..).take_while(|_| !importing.is_finished()) {
            worst = worst.max(timed(|| control.operator.0[turn / 2 % 2].set_smtp(port, turn % 2 == 0))?.1);
            thread::sleep(Duration::from_millis(100));
        }
        importing.join().map_err(|_| anyhow!("the import panicked"))?.map(|()| worst)
    })
}

fn import(control: &Control, number: u32, machines: u32) -> Result<()> {
    let (site, network) = (site(number), Ipv4Addr::from_bits(address(number, 0).to_bits() - 1));
    let pools = [format!("{network}/18"), format!("2001:db8:{number}::/48")];
    let pools = pools.map(|pool| json!({"site": site, "country": "NL", "city": site, "pool": pool}));
    let leases = (0..machines).flat_map(|index| {
        let (machine, customer) = (format!("{site}-{index}"), format!("c{}", index / 2));
        [
            json!({"site": site, "machine": machine, "sku": "1x-l40s", "customer": customer,
                "address": address(number, index), "ptr": format!("{machine}.example.org")}),
            json!({"machine": machine, "address": format!("2001:db8:{number}:{index:x}::")}),
        ]
    });
    control.operator.0[0]
        .post("/v1/import", json!({"rows": Vec::from_iter(pools.into_iter().chain(leases))}))
        .map(drop)
}

fn bytes(control: &Control, expression: &str) -> Result<f64> {
    Ok(control.postgres.query(&format!("SELECT {expression}"))?.trim().parse()?)
}

fn measure(control: &Control, routers: &[Router], machines: u32) -> Result<()> {
    let operator = &control.operator;
    let reporters =
        routers.iter().map(|router| Ok((router, router.leases()?))).collect::<Result<Vec<_>>>()?;
    ensure!(reporters.iter().all(|(_, leases)| leases.len() == machines as usize), "a feed lacks leases");
    let report = |round| timed(|| together(&reporters, |(router, leases)| router.report(leases, round)));

    println!(
        "\n| Change | Load | Answered: median, ms | On all {NODES} nodes: median, ms | Worst of {CHANGES}, ms |"
    );
    println!("|---|---|--:|--:|--:|");
    let idle = spread(operator, "None", 0)?;
    report(1)?;
    control.postgres.query("ANALYZE")?;
    let busy = AtomicBool::new(true);
    let loaded = thread::scope(|scope| {
        let reporting = scope
            .spawn(|| (2..).take_while(|_| busy.load(Relaxed)).try_for_each(|round| report(round).map(drop)));
        let loaded = spread(operator, "All routers report without pause", CHANGES);
        busy.store(false, Relaxed);
        reporting.join().map_err(|_| anyhow!("a router panicked"))?.and(loaded)
    })?;

    let (round, counted) = (report(1000)?.1.as_secs_f64(), f64::from(machines) * routers.len() as f64);
    println!(
        "\nA report of every lease by every router takes {round:.1} s, and is due every {} s: {:.0} a second.",
        REPORT_EVERY.as_secs(),
        counted / round
    );
    let rate = ptr_rate(&operator.0, CLIENTS, |client, number| {
        address(client % SITES, (number * CLIENTS + client) % machines)
    })?;
    operator.wait_for_nodes(NODES)?;
    let peer = control.postgres.pgbench(CLIENTS, SECONDS)?;
    println!(
        "{CLIENTS} clients change {rate:.0} PTRs a second, with all nodes following. That is {:.2} of the {peer:.0} \
         transactions that pgbench makes alone.",
        rate / peer
    );

    println!("\n| Table | Rows | Bytes a row, with indexes |\n|---|--:|--:|");
    let tables = control
        .postgres
        .query("SELECT relname FROM pg_stat_user_tables WHERE n_live_tup > 4000 ORDER BY 1")?;
    for table in tables.lines() {
        control.postgres.query(&format!("VACUUM FULL {table}"))?;
        let rows = bytes(control, &format!("COUNT(*) FROM {table}"))?;
        println!(
            "| {table} | {rows} | {:.0} |",
            bytes(control, &format!("pg_total_relation_size('{table}')"))? / rows
        );
    }
    let file = control.replicas[0].folder().join("backup");
    let took = timed(|| control.replicas[0].run(&format!("backup {}", file.display()))?.success())?.1;
    println!(
        "\nA backup has {} MB and takes {:.1} s.",
        file.metadata()?.len() / 1_000_000,
        took.as_secs_f64()
    );
    let (median, worst) = (idle.0, idle.1.max(loaded.1));
    ensure!(worst <= WORST_SPREAD, "a change took {worst:?}, and the target is {WORST_SPREAD:?}");
    ensure!(
        median <= MEDIAN_SPREAD,
        "the median change took {median:?}, and the target is {MEDIAN_SPREAD:?}"
    );
    ensure!(rate >= CHANGES_PER_SECOND, "the target is {CHANGES_PER_SECOND} changes a second");
    Ok(())
}

/// Prints a row for PTRs and one for port 25, and gives the higher median and the longest time from an answer to the
/// last node's acknowledgement.
fn spread(operator: &Operator, load: &str, first: u32) -> Result<(Duration, Duration)> {
    let (mut median, mut worst) = (Duration::ZERO, Duration::ZERO);
    for (what, route) in [("PTR", "ptr"), ("Port 25", "smtp")] {
        let (mut answers, mut arrivals) = (Vec::new(), Vec::new());
        for round in first..first + CHANGES {
            let body = match route {
                "ptr" => json!({"name": format!("round{round}.example.org")}),
                _ => json!({"open": true, "reason": "mail"}),
            };
            let api = &operator.0[round as usize % 2];
            let path = format!("/v1/addresses/{}/{route}", address(round % SITES, round));
            answers.push(timed(|| api.put(&path, body))?.1);
            let (spread, took) = timed(|| api.get("/v1/changes/latest?wait=30"))?;
            ensure!(spread["reached"] == true, "a change did not arrive: {spread}");
            arrivals.push(took);
        }
        answers.sort();
        arrivals.sort();
        let (middle, slowest) = (CHANGES as usize / 2, arrivals[CHANGES as usize - 1]);
        let [answer, arrival, last] =
            [answers[middle], arrivals[middle], slowest].map(|time| time.as_millis());
        println!("| {what} | {load} | {answer} | {arrival} | {last} |");
        (median, worst) = (median.max(arrivals[middle]), worst.max(slowest));
    }
    Ok((median, worst))
}
