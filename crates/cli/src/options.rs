//! What every client command takes.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use glacis_client::Client;

use super::table::printable;
use crate::{connect, read_text};

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Options {
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub(super) json: bool,
    /// Do not ask before anything destructive
    #[arg(long, short, global = true)]
    yes: bool,
    /// Why, for the audit log
    #[arg(long, global = true, value_name = "TEXT")]
    pub(super) why: Option<String>,
    /// With the same key, a repeated command creates nothing more
    #[arg(long, global = true, value_name = "KEY")]
    pub(super) idempotency_key: Option<String>,
    /// The API; several are separated by commas
    #[arg(long, global = true, env = "GLACIS_URL", hide_env_values = true, value_delimiter = ',')]
    #[arg(default_value = "http://127.0.0.1:8080")]
    url: Vec<String>,
    /// A file with the token, in place of GLACIS_TOKEN
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The certificate authorities to trust, in PEM, in place of the system's
    #[arg(long, global = true, env = "GLACIS_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Options {
    pub(super) fn client(&self) -> Result<Client> {
        let token = match &self.token_file {
            Some(path) => read_text(path).with_context(|| format!("could not read {}", path.display()))?,
            None => {
                env::var("GLACIS_TOKEN").ok().context("no token: set GLACIS_TOKEN, or give --token-file")?
            }
        };
        connect(&self.url, token, self.ca_file.as_deref())
    }

    /// Asks a person at a terminal whether to go on.
    pub(super) fn confirm(&self, question: &str) -> Result<()> {
        if self.yes || !io::stdin().is_terminal() {
            return Ok(());
        }
        eprint!("{} [y/N] ", printable(question));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
