//! The root shell that a guest offers on its virtio serial port; see `scripts/guest/shell.sh`.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

/// How long a guest may say nothing. Emulation is slow, and more so on a busy computer.
const SILENCE: Duration = Duration::from_secs(600);
const GREETING: &str = "The guest is up.";
const STATUS: &str = "The exit status is ";

/// Runs a script until a command fails, as `set -e` would, in a shell that outlives it.
const SETUP: &str = r#"set -o pipefail
until_failure() { trap 'status=$?; trap - ERR; return $status' ERR; eval "$1"; trap - ERR; }
"#;

pub(super) struct Shell(BufReader<UnixStream>);

impl Shell {
    pub(super) fn new(port: UnixStream) -> Result<Self> {
        port.set_read_timeout(Some(SILENCE))?;
        Ok(Self(BufReader::new(port)))
    }

    /// Waits for the shell of a guest that is booting.
    pub(super) fn await_boot(&mut self) -> Result<()> {
        self.read_until(GREETING)?;
        self.send(SETUP)
    }

    /// Sends input, without waiting for what comes of it.
    pub(super) fn send(&mut self, input: &str) -> Result<()> {
        self.0.get_mut().write_all(input.as_bytes()).context("could not write to the guest")
    }

    /// Runs a script that must succeed, and returns its output and errors. Its variables stay set.
    pub(super) fn run(&mut self, script: &str) -> Result<String> {
        let quoted = script.replace('\'', r"'\''");
        self.send(&format!("until_failure '{quoted}' </dev/null; echo \"{STATUS}$?\"\n"))?;
        let (output, status) = self.read_until(STATUS).with_context(|| format!("running `{script}`"))?;
        ensure!(status == "0", "`{script}` failed in the guest (exit status {status}):\n{output}");
        Ok(output)
    }

    /// Returns what comes before `marker`, and the rest of its line.
    fn read_until(&mut self, marker: &str) -> Result<(String, String)> {
        let mut output = String::new();
        loop {
            let mut bytes = Vec::new();
            let read = self.0.read_until(b'\n', &mut bytes);
            let line = String::from_utf8_lossy(&bytes);
            if let Some((before, rest)) = line.split_once(marker) {
                return Ok((output + before, rest.trim().to_owned()));
            }
            output += &line;
            let size = read.with_context(|| format!("the guest fell silent after:\n{output}"))?;
            ensure!(size > 0, "the guest stopped after:\n{output}");
        }
    }
}
