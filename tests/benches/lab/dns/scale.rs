//! One process with the API and the name server, with few PTRs and with a million in one zone.

use std::{
    fs,
    net::{IpAddr, UdpSocket},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use glacis_lab::{DnsLab, Lab, wait_until};
use hickory_proto::{
    op::{Message, Query},
    rr::RecordType,
};

use super::{
    dnsperf::{Questions, Report},
    seed,
};

const CHANGES: usize = 200;

struct Figures {
    from_api: Duration,
    from_disk: Duration,
    megabytes: u64,
    peak_megabytes: u64,
    /// From the request to the new answer, in order.
    changes: Vec<Duration>,
    streamed: usize,
    sent: u64,
    answered: u64,
}

pub(super) fn run() -> Result<()> {
    let (small, large) = (measure(10_000)?, measure(1_000_000)?);
    println!("\n| PTRs | 10,000 | 1,000,000 |\n|---|--:|--:|");
    let row =
        |title, cell: fn(&Figures) -> String| println!("| {title} | {} | {} |", cell(&small), cell(&large));
    row("Start with no saved state", |it| format!("{:.2?}", it.from_api));
    row("Start from saved state", |it| format!("{:.2?}", it.from_disk));
    row("Resident memory", |it| format!("{} MB", it.megabytes));
    row("Peak, while a snapshot replaces the data", |it| format!("{} MB", it.peak_megabytes));
    row("One change, median", |it| format!("{:.1?}", it.changes[CHANGES / 2]));
    row("One change, worst", |it| format!("{:.1?}", it.changes[CHANGES - 1]));
    row("Changes made under load", |it| it.streamed.to_string());
    row("Queries lost meanwhile", |it| format!("{} of {}", it.sent - it.answered, it.sent));

    ensure!(large.from_api.max(large.from_disk) <= Duration::from_secs(5), "a start takes more than 5 s");
    ensure!(large.peak_megabytes < 200, "it takes 200 MB or more");
    ensure!(large.changes[CHANGES - 1] <= Duration::from_secs(1), "a change takes more than 1 s");
    ensure!(
        large.changes[CHANGES / 2] <= small.changes[CHANGES / 2] * 2,
        "a change costs more in a large zone"
    );
    ensure!(large.answered == large.sent, "queries were lost");
    Ok(())
}

fn measure(count: usize) -> Result<Figures> {
    let mut lab = DnsLab::start("", "rate_limit = 0", &["203.0.113.0/24", seed::POOL])?;
    let addresses = seed::addresses(&seed::leases(&lab)?, count, 1);
    let socket = lab.host.enter(|| Ok(UdpSocket::bind("127.0.0.1:0")?))?;
    socket.set_read_timeout(Some(Duration::from_millis(20)))?;
    let restart = |lab: &mut DnsLab, meanwhile: &dyn Fn(&DnsLab) -> Result<()>| {
        lab.daemon.stop()?;
        meanwhile(lab)?;
        let start = Instant::now();
        lab.daemon.start()?;
        await_ptr(&socket, addresses[count - 1], &seed::name(count - 1))?;
        let took = start.elapsed();
        lab.daemon.operator(Lab::API).map(|_| took)
    };
    let from_api = restart(&mut lab, &|lab| {
        seed::add_ptrs(lab, &addresses)?;
        Ok(fs::remove_dir_all(lab.daemon.state_dir().join("dns"))?)
    })?;
    let from_disk = restart(&mut lab, &|_| Ok(()))?;

    let change = |index: usize, name: &str| {
        let start = Instant::now();
        lab.operator.set_ptr(addresses[index], name)?;
        await_ptr(&socket, addresses[index], name).map(|()| start.elapsed())
    };
    let mut changes =
        (0..CHANGES).map(|index| change(index, "changed.example")).collect::<Result<Vec<_>>>()?;
    changes.sort();

    let questions = Questions::new(&addresses[..10_000])?;
    let (mut dnsperf, mut streamed) =
        (questions.send(&lab.host, DnsLab::SERVER, "-l 5 -Q 30000 -q 2000 -b 4096")?, 0);
    while dnsperf.check_running().is_ok() {
        lab.operator.set_ptr(addresses[streamed % 10_000], &format!("s{streamed}.example"))?;
        streamed += 1;
    }
    let report = Report::of(dnsperf)?;
    let megabytes = lab.daemon.memory("VmRSS")? / 1_000_000;

    // A new epoch is what a restored database has. The node then holds the old data and the new at once.
    restart(&mut lab, &|lab| seed::sql(lab, "UPDATE head SET epoch = epoch + 1"))?;
    lab.operator.set_ptr(addresses[0], "restored.example")?;
    await_ptr(&socket, addresses[0], "restored.example")?;
    let (sent, answered) = (report.count("Queries sent:")?, report.count("NOERROR")?);
    Ok(Figures {
        from_api,
        from_disk,
        megabytes,
        peak_megabytes: lab.daemon.memory("VmHWM")? / 1_000_000,
        changes,
        streamed,
        sent,
        answered,
    })
}

/// Starting `dig` takes longer than a change does.
fn await_ptr(socket: &UdpSocket, address: IpAddr, name: &str) -> Result<()> {
    let (mut bytes, wanted) = ([0; 512], format!("{name}."));
    wait_until(&format!("the PTR {name}"), || {
        let query = Message::query().add_query(Query::query(address.into(), RecordType::PTR)).to_vec()?;
        socket.send_to(&query, DnsLab::SERVER)?;
        // Answers to earlier queries may come first, so each has an id of its own.
        while let Ok(length) = socket.recv(&mut bytes) {
            if bytes[..2] == query[..2] {
                let answers = Message::from_vec(&bytes[..length])?.answers;
                return Ok(answers.iter().any(|record| record.data.to_string() == wanted));
            }
        }
        Ok(false)
    })
}
