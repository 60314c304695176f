//! A program running on a lab host.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::wait_for;

/// Killed when dropped. Its output goes to unnamed files, so it never blocks on a full pipe.
pub struct Process {
    child: Child,
    title: String,
    stdout: File,
    stderr: File,
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    title: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub(crate) fn start(mut command: Command, title: String) -> Result<Self> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let child = command.spawn().with_context(|| format!("could not start {title} through setpriv"))?;
        Ok(Self { child, title, stdout, stderr })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that the program has written so far.
    pub fn log(&self) -> Result<String> {
        Ok(contents(&self.stdout)? + &contents(&self.stderr)?)
    }

    pub fn is_running(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_none())
    }

    /// Fails, with the program's output, if it has ended.
    pub fn check_running(&mut self) -> Result<()> {
        let ended = self.child.try_wait()?;
        ensure!(ended.is_none(), "{} has ended:\n{}", self.title, self.log()?);
        Ok(())
    }

    /// Sends a signal and waits for the end.
    pub fn end(mut self, signal: Signal) -> Result<Output> {
        self.check_running()?;
        kill(Pid::from_raw(self.child.id().try_into()?), signal)?;
        self.finish()
    }

    /// Waits for the end.
    pub fn finish(mut self) -> Result<Output> {
        let status = wait_for(&format!("{} to end", self.title), || Ok(self.child.try_wait()?))
            .with_context(|| self.log().unwrap_or_default())?;
        let (stdout, stderr) = (contents(&self.stdout)?, contents(&self.stderr)?);
        Ok(Output { title: self.title.clone(), status, stdout, stderr })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the program is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    /// The standard output of a program that must have succeeded.
    pub fn success(self) -> Result<String> {
        let Self { title, status, stdout, stderr } = self;
        ensure!(status.success(), "{title} failed ({status}):\n{stdout}{stderr}");
        Ok(stdout)
    }
}

/// Reads without moving the file offset, which the program shares.
fn contents(file: &File) -> Result<String> {
    let mut bytes = vec![0; file.metadata()?.len().try_into()?];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
