//! dnsperf, and what a server spends on it.

use std::{
    fs,
    io::Write,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use glacis_lab::{Host, Process};
use hickory_proto::rr::Name;
use tempfile::NamedTempFile;

/// A file of PTR questions.
pub(super) struct Questions(NamedTempFile);

impl Questions {
    pub(super) fn new(addresses: &[IpAddr]) -> Result<Self> {
        let lines: String =
            addresses.iter().map(|&address| format!("{} PTR\n", Name::from(address))).collect();
        let mut file = NamedTempFile::new()?;
        file.write_all(lines.as_bytes())?;
        Ok(Self(file))
    }

    /// Starts dnsperf on the second processor, with EDNS as resolvers use it.
    pub(super) fn send(&self, host: &Host, server: SocketAddr, options: &str) -> Result<Process> {
        self.send_from("1", host, server, options)
    }

    /// The same on a list of processors, as `taskset` takes it.
    pub(super) fn send_from(
        &self,
        cores: &str,
        host: &Host,
        server: SocketAddr,
        options: &str,
    ) -> Result<Process> {
        let line = format!(
            "taskset -c {cores} dnsperf -e -s {} -d {} {options}",
            server.ip(),
            self.0.path().display()
        );
        host.spawn(line.split_whitespace())
    }
}

pub(super) struct Report(String);

impl Report {
    pub(super) fn of(dnsperf: Process) -> Result<Self> {
        dnsperf.finish()?.success().map(Self)
    }

    /// The number after a label such as `Queries lost:` or `NXDOMAIN`.
    pub(super) fn count(&self, label: &str) -> Result<u64> {
        let number =
            self.0.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
        number.with_context(|| format!("dnsperf printed no {label}\n{}", self.0))
    }
}

/// The fields of `/proc/PID/stat` from the third on, while the process lives.
fn stat(process: u32) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    Some(stat.rsplit(')').next()?.split_whitespace().map(str::to_owned).collect())
}

/// A process and its descendants.
fn family(process: u32) -> Result<Vec<u32>> {
    let all = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut members = vec![process];
    for child in all.filter(|&other| stat(other).is_some_and(|fields| fields[1] == process.to_string())) {
        members.extend(family(child)?);
    }
    Ok(members)
}

/// Keeps a server on a list of processors.
pub(super) fn pin(host: &Host, process: u32, cores: &str) -> Result<()> {
    family(process)?
        .iter()
        .try_for_each(|member| host.run(&format!("taskset -apc {cores} {member}")).map(drop))
}

/// User and system time of a process and its descendants.
pub(super) fn cpu_time(process: u32) -> Result<Duration> {
    let fields = family(process)?.into_iter().filter_map(stat).flat_map(|fields| fields[11..=12].to_vec());
    // /proc counts in hundredths of a second, whatever the kernel's tick.
    Ok(Duration::from_millis(10 * fields.map(|ticks| ticks.parse::<u64>()).sum::<Result<u64, _>>()?))
}
