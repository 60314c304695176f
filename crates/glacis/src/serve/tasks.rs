//! The long-running parts of a process, which live and stop together.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::systemd;

/// How long requests under way may take to finish.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Tasks {
    running: JoinSet<Result<()>>,
    shutdown: CancellationToken,
    terminate: Signal,
    interrupt: Signal,
}

impl Tasks {
    /// From here on, a signal waits for [`Self::supervise`] and cannot end a start halfway.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            running: JoinSet::new(),
            shutdown: CancellationToken::new(),
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(super) fn shutdown(&self) -> CancellationToken {
        self.shutdown.clone()
    }

    /// Runs `task`, which is to end when [`Self::shutdown`] is cancelled, and not before.
    pub(super) fn spawn(
        &mut self,
        name: &'static str,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        self.running.spawn(async move { task.await.with_context(|| format!("{name} failed")) });
    }

    /// Waits for a signal or a failure, and then stops everything. A process that lacks one of its parts
    /// ends, so that its supervisor starts it again.
    pub(super) async fn supervise(mut self) -> Result<()> {
        let mut outcome = tokio::select! {
            _ = self.terminate.recv() => Ok(()),
            _ = self.interrupt.recv() => Ok(()),
            Some(ended) = self.running.join_next() => {
                ended.map_err(Into::into).flatten().and(Err(anyhow!("a part of the server ended unasked")))
            }
        };
        info!("stopping");
        systemd::notify(&[systemd::NotifyState::Stopping]);
        self.shutdown.cancel();
        let stopped = timeout(GRACE, async {
            while let Some(ended) = self.running.join_next().await {
                if outcome.is_ok() {
                    outcome = ended.map_err(Into::into).flatten();
                }
            }
        });
        if stopped.await.is_err() {
            warn!("stopping without waiting for what is still under way after {} s", GRACE.as_secs());
        }
        outcome
    }
}
