//! SIGHUP: reads the config and the token again, and puts into effect what a running process can take.

use anyhow::Result;
use glacis_client::Client;
use tokio::{signal::unix::Signal, task::block_in_place};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::check_access;
use crate::config::Document;

pub(super) struct Reloader {
    /// The config that is in effect, which lags behind the file in the keys that need a restart.
    pub running: Document,
    pub client: Client,
    pub filter: Option<glacis_filter::Handle>,
}

impl Reloader {
    pub(super) async fn run(mut self, mut hangups: Signal, shutdown: CancellationToken) -> Result<()> {
        while shutdown.run_until_cancelled(hangups.recv()).await.is_some() {
            if let Err(error) = block_in_place(|| self.reload()) {
                error!("the config was not reloaded, and the old one stays in effect: {error:#}");
            }
        }
        Ok(())
    }

    fn reload(&mut self) -> Result<()> {
        let written = Document::read(&self.running.path)?;
        // A file that the next start would refuse is refused now, even if the fault is in a key that must wait.
        check_access(&written.config()?)?;
        let next = self.running.reloaded_from(&written);
        let config = next.config()?;
        let client = config.control.as_ref().map(|control| control.client()).transpose()?;
        if let Some((filter, config)) = self.filter.as_ref().zip(config.filter.as_ref()) {
            filter.reload(config)?;
        }
        // Nothing fails from here on.
        if let Some(client) = &client {
            self.client.switch_to(client);
        }
        let (changed, waiting) = (self.running.differences(&next), next.differences(&written));
        let changed = if changed.is_empty() { "no key".to_owned() } else { changed.join(", ") };
        let token = if client.is_some() { " and the token" } else { "" };
        info!("reloaded the config{token}; changed: {changed}");
        if !waiting.is_empty() {
            warn!("a restart is needed for: {}", waiting.join(", "));
        }
        self.running = next;
        Ok(())
    }
}
