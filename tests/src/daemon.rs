//! The real `glacis` binary on a lab host.

use std::{
    env,
    ffi::OsString,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Api, Host, Output, Process, wait_for};

/// `GLACIS_BIN`, or else the `glacis` that cargo built in the same profile as the running program.
pub fn glacis_binary() -> Result<PathBuf> {
    if let Some(path) = env::var_os("GLACIS_BIN") {
        return fs::canonicalize(&path).with_context(|| format!("GLACIS_BIN is {}", path.display()));
    }
    let program = env::current_exe()?;
    let mut near = program.ancestors().skip(1).take(2).map(|folder| folder.join("glacis"));
    near.find(|path| path.is_file()).context("no glacis binary: run `make build-tests`, or set GLACIS_BIN")
}

/// Which `glacis` an installation runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// The one under test: see [`glacis_binary`].
    Current,
    /// The one that `scripts/last-release.sh` builds.
    LastRelease,
}

impl Version {
    fn binary(self) -> Result<PathBuf> {
        match self {
            Self::Current => glacis_binary(),
            Self::LastRelease => env::var_os("GLACIS_TEST_LAST_RELEASE")
                .map(PathBuf::from)
                .context("set GLACIS_TEST_LAST_RELEASE to the path that scripts/last-release.sh prints"),
        }
    }
}

/// The words that run a program with libfaketime, which reads the clock's offset from `file` once a second.
fn faked_clock(file: &Path) -> impl Iterator<Item = OsString> {
    let settings = "env LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1 FAKETIME_CACHE_DURATION=1 \
                    FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_DISABLE_SHM=1 NO_FAKE_STAT=1";
    settings
        .split(' ')
        .map(OsString::from)
        .chain([format!("FAKETIME_TIMESTAMP_FILE={}", file.display()).into()])
}

/// An installation: a config file, a state folder and, while it runs, `glacis serve`.
pub struct Daemon {
    /// Of the next start, and of every other command.
    pub version: Version,
    process: Option<Process>,
    host: Host,
    folder: TempDir,
}

impl Daemon {
    /// Writes a config of `sections` and a fresh `state_dir`. Starts nothing.
    pub fn new(host: &Host, sections: &str) -> Result<Self> {
        let folder = TempDir::with_prefix("glacis-lab-")?;
        let daemon = Self { version: Version::Current, process: None, host: host.clone(), folder };
        daemon.configure(sections)?;
        Ok(daemon)
    }

    /// Replaces the config, for the next start.
    pub fn configure(&self, sections: &str) -> Result<()> {
        Ok(fs::write(self.config(), format!("state_dir = {:?}\n{sections}", self.state_dir()))?)
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Where the config is, and its relative paths start.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config(&self) -> PathBuf {
        self.folder.path().join("glacis.toml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// The words of `glacis ARGUMENTS --config FILE`.
    pub fn command(&self, arguments: &str) -> Result<Vec<OsString>> {
        let mut words = vec![self.version.binary()?.into()];
        words.extend(arguments.split_whitespace().map(OsString::from));
        words.extend(["--config".into(), self.config().into()]);
        Ok(words)
    }

    /// Runs `glacis ARGUMENTS --config FILE` to its end.
    pub fn run(&self, arguments: &str) -> Result<Output> {
        self.host.output(self.command(arguments)?)
    }

    /// Starts `glacis serve`, without waiting for it.
    pub fn start(&mut self) -> Result<()> {
        let mut words = self.command("serve")?;
        if self.clock_file().exists() {
            words.splice(..0, faked_clock(&self.clock_file()));
        }
        self.process = Some(self.host.spawn(words)?);
        Ok(())
    }

    fn clock_file(&self) -> PathBuf {
        self.folder.path().join("clock")
    }

    /// Puts the daemon's time of day this far ahead, within a second. The first call counts from the next start.
    pub fn set_clock(&self, seconds: i64) -> Result<()> {
        let draft = self.clock_file().with_extension("new");
        fs::write(&draft, format!("{seconds:+}\n"))?;
        Ok(fs::rename(draft, self.clock_file())?)
    }

    /// Waits until the API at `address` is ready, and returns a caller with the operator's token.
    pub fn operator(&mut self, address: SocketAddr) -> Result<Api> {
        let anonymous = Api::new(&self.host, address, "none");
        wait_for("glacis serve to be ready", || {
            self.check_running()?;
            Ok(anonymous.request("GET", "/readyz", Value::Null).ok().filter(|reply| reply.status == 200))
        })
        .with_context(|| self.log())?;
        let token = fs::read_to_string(self.state_dir().join("operator.token"))?;
        Ok(Api::new(&self.host, address, token.trim()))
    }

    /// Fails, with its log, if `glacis serve` has ended.
    pub fn check_running(&mut self) -> Result<()> {
        self.process.as_mut().context("glacis serve was not started")?.check_running()
    }

    /// The process id of the running `glacis serve`.
    pub fn id(&self) -> Result<u32> {
        Ok(self.process.as_ref().context("glacis serve was not started")?.id())
    }

    /// A size from `/proc/PID/status`, such as `VmRSS`, in bytes.
    pub fn memory(&self, field: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id()?))?;
        let rest =
            status.split_once(&format!("{field}:")).with_context(|| format!("/proc has no {field}"))?.1;
        Ok(rest.split_whitespace().next().unwrap_or_default().parse::<u64>()? * 1024)
    }

    /// `kill -9`.
    pub fn kill(&mut self) -> Result<()> {
        self.end(Signal::SIGKILL).map(drop)
    }

    /// Asks `glacis serve` to end, which it must do with success.
    pub fn stop(&mut self) -> Result<()> {
        self.end(Signal::SIGTERM)?.success().map(drop)
    }

    fn end(&mut self, signal: Signal) -> Result<Output> {
        self.process.take().context("glacis serve was not started")?.end(signal)
    }

    /// What the running `glacis serve` has written.
    pub fn log(&self) -> String {
        self.process.as_ref().and_then(|process| process.log().ok()).unwrap_or_default()
    }
}
