//! Tells another system of attacks and of full uplinks, in the form of Standard Webhooks (standardwebhooks.com).

use std::{fmt, fs, path::PathBuf, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_store::{Delivery, Result};
use glacis_wire::api::audit::AuditEntry;
use jiff::{SignedDuration, Timestamp};
use reqwest::{Url, header::CONTENT_TYPE};
use ring::hmac;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use tracing::{error, warn};

use crate::{
    App, Error,
    config::{Secret, bad},
    upkeep::report,
};

const POLL: Duration = Duration::from_millis(500);
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(24);
const MIN_SECRET: usize = 24;

/// `[api.webhook]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// It can hold a token.
    url: Secret,
    pub(crate) secret_file: PathBuf,
}

pub(crate) struct Webhook {
    url: Url,
    key: hmac::Key,
    http: reqwest::Client,
}

impl Config {
    pub(crate) fn load(&self) -> Result<Webhook, Error> {
        let url = Url::parse(&self.url.0).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| bad("webhook.url", "expected an http:// or https:// URL"))?;
        let path = &self.secret_file;
        let bytes = fs::read(path).map_err(|source| Error::File { path: path.clone(), source })?;
        let text = glacis_model::text::decode(&bytes).unwrap_or_default();
        let encoded: String = text.trim().trim_start_matches("whsec_").split_whitespace().collect();
        let secret = BASE64_STANDARD.decode(encoded).ok().filter(|secret| secret.len() >= MIN_SECRET);
        let expected = "does not hold 24 bytes or more in base64, as from `openssl rand -base64 32`";
        let secret =
            secret.ok_or_else(|| bad("webhook.secret_file", format!("{} {expected}", path.display())))?;
        let http = glacis_client::http_client(&url).map_err(|why| bad("webhook.url", why))?;
        Ok(Webhook { url, key: hmac::Key::new(hmac::HMAC_SHA256, &secret), http })
    }
}

fn signature(key: &hmac::Key, id: &str, timestamp: impl fmt::Display, body: &str) -> String {
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes())))
}

/// How long to wait after a failure that had `attempts` before it.
fn pause(attempts: u32) -> SignedDuration {
    (FIRST_PAUSE * (1 << attempts.min(16))).min(LONGEST_PAUSE)
}

impl Webhook {
    async fn send(&self, event: &AuditEntry) -> Result<(), String> {
        let (id, now) = (format!("{}_{}", event.subject, event.id), Timestamp::now().as_second());
        let body = json!({"type": event.action, "timestamp": event.at, "data": event.detail}).to_string();
        let request = (self.http.post(self.url.clone()).timeout(PATIENCE.unsigned_abs()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-signature", signature(&self.key, &id, now, &body))
            .header("webhook-id", id)
            .header("webhook-timestamp", now);
        match request.body(body).send().await.map_err(reqwest::Error::without_url) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it answered {}", response.status())),
            Err(error) => {
                let first: &dyn std::error::Error = &error;
                let causes = std::iter::successors(Some(first), |error| error.source());
                Err(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
            }
        }
    }

    /// Sends all that is due.
    async fn deliver(&self, app: &App) -> Result<()> {
        while let Some(Delivery { event, attempts }) = app.store.claim_delivery(PATIENCE * 2).await? {
            let (action, subject) = (&event.action, &event.subject);
            let (outcome, again_after) = if app.store.trusted_now().duration_since(event.at) > GIVE_UP_AFTER {
                error!("the webhook was not told of {action} {subject} within a day, and will not be");
                ("abandoned", None)
            } else if let Err(why) = self.send(&event).await {
                warn!("could not tell the webhook of {action} {subject}, and will try again: {why}");
                ("failed", Some(pause(attempts)))
            } else {
                ("delivered", None)
            };
            app.store.settle_delivery(event.id, again_after).await?;
            app.flood_metrics.deliveries.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
        }
        Ok(())
    }
}

/// Runs until it is dropped, if there is a webhook.
pub(crate) async fn run(app: &App) {
    let Some(webhook) = &app.webhook else { return };
    loop {
        report("keep the webhook's queue", webhook.deliver(app).await);
        sleep(POLL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example that the standard's own libraries test with.
    #[test]
    fn the_signature_is_the_standard_one() {
        let secret = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let key = hmac::Key::new(hmac::HMAC_SHA256, &secret);
        assert_eq!(
            signature(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }

    #[test]
    fn the_pause_doubles_up_to_five_minutes() {
        assert_eq!(
            [0, 1, 2, 8, 9, u32::MAX].map(|attempts| pause(attempts).as_secs()),
            [1, 2, 4, 256, 300, 300]
        );
    }
}
