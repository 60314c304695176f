//! One signed call to an endpoint.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_wire::api::audit::AuditEntry;
use jiff::{SignedDuration, Timestamp};
use reqwest::{Url, header::CONTENT_TYPE};
use ring::hmac;
use serde_json::json;

/// How long an endpoint may take to answer.
pub(super) const PATIENCE: SignedDuration = SignedDuration::from_secs(10);
const MIN_SECRET: usize = 24;

#[derive(Clone)]
pub(super) struct Sender {
    url: Url,
    key: hmac::Key,
    http: reqwest::Client,
}

fn signature(key: &hmac::Key, id: &str, timestamp: impl fmt::Display, body: &str) -> String {
    format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{timestamp}.{body}").as_bytes())))
}

impl Sender {
    /// `secret` is base64, with or without `whsec_` before it.
    pub(super) fn new(url: Url, secret: &str, http: reqwest::Client) -> Result<Self, String> {
        let encoded: String = secret.trim().trim_start_matches("whsec_").split_whitespace().collect();
        let secret = BASE64_STANDARD.decode(encoded).ok().filter(|secret| secret.len() >= MIN_SECRET);
        let secret =
            secret.ok_or("does not hold 24 bytes or more in base64, as from `openssl rand -base64 32`")?;
        Ok(Self { url, key: hmac::Key::new(hmac::HMAC_SHA256, &secret), http })
    }

    pub(super) async fn send(&self, event: &AuditEntry) -> Result<(), String> {
        let AuditEntry { id, at, action, subject, reason, detail, .. } = event;
        // The signed text has full stops between its parts, so the id must have none.
        let id = format!("{}_{id}", subject.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"));
        let body =
            json!({"type": action, "timestamp": at, "subject": subject, "reason": reason, "data": detail});
        let (body, now) = (body.to_string(), Timestamp::now().as_second());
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
}
