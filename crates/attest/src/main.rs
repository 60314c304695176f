//! Checks that a GPU machine is what was sold.

mod input;
mod inspect;
mod nvml;
mod remote;
mod sysfs;
mod uplink;
mod verify;

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use glacis_evidence::Verdict;

const BAD_INPUT: u8 = 2;

/// Checks that a GPU machine is what was sold.
#[derive(Parser)]
#[command(name = "glacis-attest", version)]
#[command(after_help = "Exit status: 0 a match, 1 a mismatch, 2 bad usage or input, \
    3 no mismatch but something required could not be checked.")]
enum Command {
    /// Compare this machine, or saved output, with a SKU
    Check(inspect::Check),
    /// Say what the machine is, with no SKU
    Show(inspect::Show),
    /// Print the evidence as JSON, to be checked elsewhere
    Collect(input::Input),
    /// List the SKUs
    Skus {
        /// Cards and chassis to add to the built-in catalogue
        #[arg(long, value_name = "FILE", env = "GLACIS_CATALOGUE")]
        catalogue: Option<PathBuf>,
    },
    /// Make a key for this machine and register it, with a one-time token
    #[command(alias = "enroll")]
    Enrol(remote::Enrol),
    /// Sign this machine's evidence, or saved output from it, and have the API judge it
    Submit(remote::Submit),
    /// Check a certificate offline and, with --live or files, that it is for these GPUs
    #[command(mut_arg("files", |files| files.help("Saved output, whose GPUs are compared with the certificate's")))]
    #[command(mut_arg("live", |live| live.help("Compare this machine's GPUs with the certificate's")))]
    Verify(verify::Verify),
    /// Print a completion script for a shell
    Completions { shell: Shell },
    /// Write a man page for each command
    Manual {
        /// Where to write them
        #[arg(long)]
        dir: PathBuf,
    },
}

/// What a command prints, and how it ends.
struct Outcome {
    text: String,
    verdict: Verdict,
}

impl Outcome {
    fn json(document: &impl serde::Serialize, verdict: Verdict) -> Result<Self> {
        Ok(Self { text: serde_json::to_string_pretty(document)? + "\n", verdict })
    }
}

fn main() -> ExitCode {
    let status = match run(Command::parse()) {
        Ok(verdict) => status(verdict),
        Err(error) => {
            complain(&error);
            if error.is::<nvml::NoDriver>() { status(Verdict::Unknown) } else { BAD_INPUT }
        }
    };
    if nvml::is_stuck() {
        nvml::exit_at_once(status);
    }
    ExitCode::from(status)
}

fn run(command: Command) -> Result<Verdict> {
    let outcome = match command {
        Command::Check(args) => inspect::check(&args),
        Command::Show(args) => inspect::show(&args),
        Command::Collect(input) => inspect::collect(&input),
        Command::Skus { catalogue } => inspect::skus(catalogue),
        Command::Enrol(args) => remote::enrol(args),
        Command::Submit(args) => remote::submit(&args),
        Command::Verify(args) => verify::verify(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "glacis-attest", &mut script);
            return io::stdout()
                .write_all(&script)
                .context("cannot print the script")
                .map(|()| Verdict::Pass);
        }
        Command::Manual { dir } => fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Command::command(), &dir))
            .with_context(|| format!("cannot write the man pages to {}", dir.display()))
            .map(|()| Outcome { text: String::new(), verdict: Verdict::Pass }),
    }?;
    let mut stdout = io::stdout().lock();
    match stdout.write_all(printable(&outcome.text).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the result"),
        _ => Ok(outcome.verdict),
    }
}

fn status(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Pass => 0,
        Verdict::Fail => 1,
        Verdict::Unknown => 3,
    }
}

fn complain(error: &anyhow::Error) {
    eprintln!("glacis-attest: {}", printable(&format!("{error:#}")));
}

/// Text from files and from the API must not steer the terminal.
fn printable(text: &str) -> String {
    text.split('\n').map(glacis_model::text::printable).collect::<Vec<_>>().join("\n")
}
