//! The `glacis` command.

mod backup;
mod check;
mod config;
mod examples;
mod init;
mod replay;
mod router;
mod secrets;
mod serve;
mod state_dir;

use std::{
    fs,
    io::{self, IsTerminal, Write},
    net::IpAddr,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use glacis_api::RestoreOptions;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::{config::Config, examples::HandDown};

const EXAMPLES: &str = "Examples:
  glacis init --dir demo
  glacis check --config demo/glacis.toml
  glacis serve --config demo/glacis.toml
  glacis whoami
  glacis export > everything.csv
  glacis backup glacis.backup
  glacis restore glacis.backup
  glacis replay flood.pcap
  glacis explain 203.0.113.10
  glacis lift auto-5f0c2a91d7e3 --for 30m
  glacis detach
  glacis completions bash > ~/.local/share/bash-completion/completions/glacis
  glacis manual --dir ~/.local/share/man/man1";

/// The network edge of a GPU hosting company: addresses, DNS and packet filtering.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, hand_down_examples())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented config that runs the API and DNS as it is, without root
    Init {
        /// Where to write glacis.toml
        #[arg(long, default_value = ".")]
        dir: PathBuf,
    },
    /// Run whichever of [api], [dns] and [filter] the config has; SIGHUP reloads it
    Serve(ConfigFile),
    /// Check the config and that this host can run it; change nothing
    Check(ConfigFile),
    /// Copy the database to a file, while the API runs or not
    Backup {
        /// A new file, or - for standard output
        file: PathBuf,
        #[command(flatten)]
        config: ConfigFile,
    },
    /// Make the config's database what a backup holds, whichever kind of database it was taken from
    Restore {
        /// The backup, or - for standard input
        file: PathBuf,
        /// Discard the sites and customers that the database holds
        #[arg(long)]
        replace: bool,
        /// Nothing was changed after the backup, as in a move to another database; no site waits to be confirmed
        #[arg(long)]
        latest: bool,
        /// Print what would differ, and change nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        config: ConfigFile,
    },
    #[command(flatten)]
    Client(Box<glacis_cli::Command>),
    /// Take the filter out of this router's kernel; nothing else does
    Detach(ConfigFile),
    /// Show the rules on an address and what they dropped, from this router's kernel
    Explain {
        ip: IpAddr,
        #[command(flatten)]
        file: ConfigFile,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Give the filter's verdict and reason for each packet of a capture; needs no root
    Replay(replay::Replay),
    /// Lift an automatic rule on this router for a time, with or without the API
    Lift {
        /// The rule's id, as `glacis explain` shows it
        rule: String,
        /// For how long, such as 90s or 1h; 0s ends a lift
        #[arg(long = "for", value_name = "TIME", default_value = "10m")]
        time: jiff::SignedDuration,
        #[command(flatten)]
        file: ConfigFile,
    },
    /// Print a completion script for a shell
    Completions { shell: Shell },
    /// Write a man page for each command
    Manual {
        /// Where to write them
        #[arg(long)]
        dir: PathBuf,
    },
}

#[derive(Args)]
struct ConfigFile {
    /// The config file
    #[arg(
        long,
        short,
        value_name = "FILE",
        env = "GLACIS_CONFIG",
        default_value = "/etc/glacis/glacis.toml"
    )]
    config: PathBuf,
}

impl ConfigFile {
    fn load(&self) -> Result<Config> {
        Config::load(&self.config)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Cli::parse().command;
    start_logging();
    run(command).await.unwrap_or_else(|error| {
        eprintln!("glacis: {}", secrets::hidden(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Client(command) => glacis_cli::run(*command).await?,
        Command::Completions { shell } => {
            // The generator panics when a write fails, so it gets a buffer.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "glacis", &mut script);
            io::stdout().write_all(&script).context("could not print the script")?
        }
        Command::Manual { dir } => fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .with_context(|| format!("could not write the man pages to {}", dir.display()))?,
        Command::Backup { file, config } => backup::backup(&config.load()?, &file).await?,
        Command::Restore { file, replace, latest, dry_run, config } => {
            backup::restore(&config.load()?, &file, RestoreOptions { replace, latest, dry_run }).await?
        }
        Command::Init { dir } => init::run(&dir)?,
        Command::Serve(file) => serve::run(&file.config).await?,
        Command::Detach(file) => router::detach(&file.load()?)?,
        Command::Explain { ip, file, json } => router::explain(&file.load()?, ip, json)?,
        Command::Replay(replay) => replay.run()?,
        Command::Lift { rule, time, file } => router::lift(&file.load()?, &rule, time)?,
        Command::Check(file) => check::run(&file.load()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn start_logging() {
    let filter =
        EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("GLACIS_LOG");
    // sqlx would quote the parts of a database URL, and the lines of .pgpass, that it does not understand. hickory would
    // quote the names that are looked up, and a paid blocklist's key is in those.
    let quiet = ["sqlx_postgres::options=off", "hickory_resolver=off", "hickory_net=off"];
    let quiet = quiet.into_iter().map(|directive| directive.parse().expect("a directive"));
    tracing_subscriber::fmt()
        .with_env_filter(quiet.fold(filter.from_env_lossy(), EnvFilter::add_directive))
        .with_writer(|| secrets::Log)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .init();
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_well_formed() {
        super::Cli::command().debug_assert();
    }
}
