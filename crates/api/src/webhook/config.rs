//! The `[api.webhook]` section: one endpoint that needs no registration.

use std::{fs, path::PathBuf};

use glacis_control::Patterns;
use serde::Deserialize;

use super::{guard::parse_url, sender::Sender};
use crate::{
    Error,
    config::{Secret, bad},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// It can hold a token.
    url: Secret,
    pub(crate) secret_file: PathBuf,
    #[serde(default = "floods_and_uplinks")]
    events: Vec<String>,
}

fn floods_and_uplinks() -> Vec<String> {
    ["attack.*", "outbound_flood.*", "uplink.*"].map(str::to_owned).into()
}

pub(crate) struct ConfiguredEndpoint {
    pub(super) sender: Sender,
    pub(super) events: Patterns,
}

impl Config {
    pub(crate) fn load(&self) -> Result<ConfiguredEndpoint, Error> {
        let url = parse_url(&self.url.0).map_err(|why| bad("webhook.url", why))?;
        let events = Patterns::new(self.events.clone(), false).map_err(|why| bad("webhook.events", why))?;
        let path = &self.secret_file;
        let bytes = fs::read(path).map_err(|source| Error::File { path: path.clone(), source })?;
        let secret = glacis_model::text::decode(&bytes).unwrap_or_default();
        let http = glacis_client::http_client(&url).map_err(|why| bad("webhook.url", why))?;
        let sender = Sender::new(url, &secret, http)
            .map_err(|why| bad("webhook.secret_file", format!("{} {why}", path.display())))?;
        Ok(ConfiguredEndpoint { sender, events })
    }
}
