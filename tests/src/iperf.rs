//! Bulk TCP with `iperf3`.

use std::net::IpAddr;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Internet, Machine, Process, wait_until};

/// A download from the internet to a machine, at full speed.
pub struct Download {
    client: Process,
    server: Process,
}

/// What the machine received.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub bytes: u64,
    pub bits_per_second: f64,
}

impl Download {
    /// Starts one to the machine's address `to`, from a server on `port`. `options` are the client's, such as
    /// `--time 2`.
    pub fn start(
        internet: &Internet,
        port: u16,
        machine: &Machine,
        to: IpAddr,
        options: &str,
    ) -> Result<Self> {
        let server = format!("iperf3 --server --one-off --forceflush --port {port}");
        let mut server = internet.host.spawn(server.split(' '))?;
        wait_until("iperf3 to listen", || {
            server.check_running()?;
            Ok(server.log()?.contains("listening"))
        })?;
        let from = Internet::facing(to);
        let client = format!("iperf3 --client {from} --port {port} --bind {to} --reverse --json {options}");
        Ok(Self { client: machine.host.spawn(client.split(' '))?, server })
    }

    /// Whether the server has been sending for a second.
    pub fn is_under_way(&self) -> Result<bool> {
        Ok(self.server.log()?.contains("bits/sec"))
    }

    pub fn finish(self) -> Result<Received> {
        let report: Value = serde_json::from_str(&self.client.finish()?.success()?)?;
        let sum = &report["end"]["sum_received"];
        let (bytes, bits_per_second) = (sum["bytes"].as_u64().zip(sum["bits_per_second"].as_f64()))
            .with_context(|| format!("iperf3 reported {}", report["error"]))?;
        self.server.finish()?;
        Ok(Received { bytes, bits_per_second })
    }
}
