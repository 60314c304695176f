//! A PostgreSQL of the lab's own, which a drill may kill. It listens only on a Unix socket.

use std::{
    fs,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::{sys::signal::Signal, unistd::User};
use tempfile::TempDir;

use crate::{Host, Process, wait_until};

/// PostgreSQL refuses to run as root.
const AS_POSTGRES: &[&str] = &["--reuid", "postgres", "--regid", "postgres", "--clear-groups"];

pub struct Postgres {
    server: Option<Process>,
    host: Host,
    programs: PathBuf,
    folder: TempDir,
}

impl Postgres {
    /// A new server with the default settings, so that a commit waits for the disk.
    pub fn new(host: &Host) -> Result<Self> {
        let (folder, user) = (TempDir::with_prefix("glacis-lab-")?, User::from_name("postgres")?);
        chown(&folder, Some(user.context("there is no user postgres")?.uid.as_raw()), None)?;
        let mut postgres = Self { server: None, host: host.clone(), programs: programs(host)?, folder };
        postgres
            .spawn("initdb --username glacis --auth trust --encoding UTF8 --no-sync")?
            .finish()?
            .success()?;
        postgres.start().map(|()| postgres)
    }

    pub fn url(&self) -> String {
        format!("postgres://glacis@{}/postgres", self.folder.path().to_string_lossy().replace('/', "%2F"))
    }

    fn spawn(&self, line: &str) -> Result<Process> {
        self.spawn_on("data", line)
    }

    fn spawn_on(&self, data: &str, line: &str) -> Result<Process> {
        let (programs, folder) = (self.programs.display(), self.folder.path().display());
        let line = format!("env --chdir {folder} {programs}/{line} -D {data}");
        self.host.spawn_with(AS_POSTGRES, line.split(' '))
    }

    pub fn start(&mut self) -> Result<()> {
        let line = format!("postgres -c listen_addresses= -k {}", self.folder.path().display());
        wait_until("PostgreSQL to start", || {
            // It refuses to start until the children of a killed one have noticed and gone.
            if self.server.as_mut().is_none_or(|server| server.check_running().is_err()) {
                self.server = Some(self.spawn(&line)?);
            }
            Ok(self.query("SELECT 1").is_ok())
        })
    }

    /// `kill -9`.
    pub fn kill(&mut self) -> Result<()> {
        self.server.take().context("PostgreSQL was not started")?.end(Signal::SIGKILL).map(drop)
    }

    /// Copies the server as it is now, for a standby that receives nothing more.
    pub fn make_standby(&self) -> Result<()> {
        let line = format!("pg_basebackup --checkpoint fast --no-sync --dbname {}", self.url());
        self.spawn_on("standby", &line)?.finish()?.success().map(drop)
    }

    /// Kills the server, and promotes the standby in its place.
    pub fn fail_over(&mut self) -> Result<()> {
        self.server.take().context("PostgreSQL was not started")?.end(Signal::SIGQUIT)?;
        let [data, standby] = ["data", "standby"].map(|name| self.folder.path().join(name));
        fs::remove_dir_all(&data)?;
        fs::rename(standby, &data)?;
        fs::write(data.join("standby.signal"), "")?;
        self.start()?;
        self.query("SELECT pg_promote()").map(drop)
    }

    /// The transactions a second of pgbench's default script. At scale 1, all of them update one row, as changes do.
    pub fn pgbench(&self, clients: u32, seconds: u64) -> Result<f64> {
        self.query("CREATE DATABASE pgbench")?;
        let (program, url) = (self.programs.join("pgbench"), self.url().replace("/postgres", "/pgbench"));
        let run = |options: &str| self.host.run(&format!("{} {options} {url}", program.display()));
        run("--initialize --quiet")?;
        let report = run(&format!("--protocol prepared --client {clients} --time {seconds}"))?;
        let rate = report.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next());
        Ok(rate.context("pgbench gave no rate")?.parse()?)
    }

    /// What `psql` prints: a line for each row, with `|` between the columns.
    pub fn query(&self, sql: &str) -> Result<String> {
        let psql = self.programs.join("psql");
        self.host.output([&*psql.to_string_lossy(), "-XAtc", sql, &self.url()])?.success()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike a kill, this frees its shared memory.
        let _ = self.server.take().map(|server| server.end(Signal::SIGQUIT));
    }
}

fn programs(host: &Host) -> Result<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    match versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists()).max() {
        Some(bin) => Ok(bin),
        None => Ok(Path::new(host.run("pg_config --bindir")?.trim()).to_owned()),
    }
}
