//! `glacis replay`: a capture, judged by the kernel program's own code in this process.

mod capture;
mod judge;
mod machine;
mod report;

use std::{
    fs::File,
    io::{self, BufWriter, ErrorKind, Seek},
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use glacis_model::net::{Unit, parse_address};
use tracing::subscriber::{NoSubscriber, with_default};

use self::{capture::Capture, judge::Judge, machine::SlotConfig, report::Report};

#[derive(Args)]
pub(crate) struct Replay {
    /// A pcap or pcapng file; - is standard input
    file: PathBuf,
    /// An address of the machine; for IPv6, any in its /64. Unless set, the busiest unicast address of each family
    #[arg(long, value_name = "IP", value_parser = parse_address, value_delimiter = ',')]
    address: Vec<IpAddr>,
    /// The speed of the machine's port, which sets its ceilings
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=400))]
    port_gbps: u32,
    /// Take port 25 as open
    #[arg(long)]
    smtp_open: bool,
    /// List only the packets that did not pass
    #[arg(long)]
    drops: bool,
    /// List no packets
    #[arg(long, conflicts_with = "drops")]
    summary: bool,
    /// Print JSON, for programs
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub(crate) fn run(&self) -> Result<()> {
        // The engine would log its floods as if they were happening now.
        match with_default(NoSubscriber::new(), || self.replay()) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) =>
            {
                Ok(())
            }
            result => result.with_context(|| format!("could not replay {}", self.file.display())),
        }
    }

    fn machine(&self, mut file: &File) -> Result<SlotConfig> {
        let mut units: Vec<Unit> = self.address.iter().copied().map(Unit::of).collect();
        let guessed = units.is_empty();
        if guessed {
            ensure!(
                file.rewind().is_ok(),
                "a pipe cannot be read twice to guess the machine; give --address"
            );
            units = machine::busiest(Capture::open(file)?);
            file.rewind()?;
        }
        let addresses = units.iter().map(|unit| unit.prefix()).collect();
        Ok(SlotConfig { addresses, guessed, port_gbps: self.port_gbps, smtp_open: self.smtp_open })
    }

    fn replay(&self) -> Result<()> {
        let file =
            File::open(if self.file == Path::new("-") { Path::new("/dev/stdin") } else { &self.file })?;
        let machine = self.machine(&file)?;
        let (mut capture, mut judge) = (Capture::open(&file)?, Judge::new(&machine)?);
        let mut report = Report::begin(BufWriter::new(io::stdout().lock()), self.json, &machine)?;
        // What came before any damage still gets its summary.
        let read = loop {
            match capture.next_frame() {
                Ok(Some(frame)) => {
                    let packet = judge.judge(frame)?;
                    report.packet(&packet, !(self.summary || self.drops && packet.verdict == "pass"))?;
                }
                end => break end.map(drop),
            }
        };
        report.end(&judge.attacks())?;
        read
    }
}
