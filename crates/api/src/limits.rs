//! The `[api.limits]` section: how often a caller may ask, how much a customer may log, and how long an answer may take.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{Extensions, HeaderMap, HeaderValue},
    middleware::Next,
    response::{IntoResponse, Response},
};
use glacis_model::net::Unit;
use glacis_wire::problem::Code;
use jiff::SignedDuration;
use serde::Deserialize;
use tracing::warn;

use crate::{
    App, Error,
    connection_table::Connection,
    failure::{Failure, Reply},
};

/// The longest that a request may ask to be held.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(60);
const WINDOW: Duration = Duration::from_secs(60);
/// Work on a whole site's data gets this many times the usual time.
const BULK: u32 = 10;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// For all the tokens of one customer, or of one machine; 0 is no limit.
    customer_requests_per_minute: u32,
    /// For each token of any other role.
    staff_requests_per_minute: u32,
    /// For the requests with no valid token from one IPv4 address or /64.
    address_requests_per_minute: u32,
    /// What a customer's own changes may add to the audit log, before its leases raise that; 0 is no limit.
    customer_audit_kib_per_day: u32,
    request_timeout: SignedDuration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            customer_requests_per_minute: 6000,
            staff_requests_per_minute: 600_000,
            address_requests_per_minute: 600,
            customer_audit_kib_per_day: 16 << 10,
            request_timeout: SignedDuration::from_secs(60),
        }
    }
}

impl Limits {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if (SignedDuration::from_secs(1)..=SignedDuration::from_hours(1)).contains(&self.request_timeout) {
            return Ok(());
        }
        Err(Error::Config { key: "limits.request_timeout", why: "expected from \"1s\" to \"1h\"".to_owned() })
    }

    pub(crate) fn audit_bytes(&self) -> Option<u64> {
        Some(u64::from(self.customer_audit_kib_per_day) << 10).filter(|bytes| *bytes > 0)
    }

    fn time_for(&self, route: &str) -> Duration {
        let usual = self.request_timeout.unsigned_abs();
        match route.split('/').nth(2) {
            Some("feeds" | "changes") => usual + MAX_WAIT,
            Some("import" | "export" | "traffic") => usual * BULK,
            _ => usual,
        }
    }
}

/// Each account's requests in the minute that began with the first of them.
#[derive(Default)]
pub(crate) struct Meter(Mutex<HashMap<String, (Instant, u32)>>);

/// Where an account stands after one more request.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Quota {
    limit: u32,
    used: u32,
    /// Seconds until the count starts again.
    reset: u64,
}

impl Meter {
    fn count(&self, account: &str, limit: u32, now: Instant) -> Quota {
        let mut windows = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // The map makes room by forgetting the idle accounts before it grows.
        if windows.len() == windows.capacity() {
            windows.retain(|_, (start, _)| now < *start + WINDOW);
        }
        let (start, used) = windows.entry(account.to_owned()).or_insert((now, 0));
        if now >= *start + WINDOW {
            (*start, *used) = (now, 0);
        }
        *used = used.saturating_add(1);
        let left = (*start + WINDOW - now).min(WINDOW);
        Quota { limit, used: *used, reset: left.as_secs_f64().ceil() as u64 }
    }
}

impl Quota {
    /// Refuses one request too many.
    fn check(self, account: &str) -> Reply<()> {
        let Self { limit, used, reset } = self;
        if used > limit {
            let detail = format!("{account} may make {limit} requests a minute; try again in {reset} s");
            return Err(Code::RateLimited.because(detail).into());
        }
        Ok(())
    }

    /// The fields of draft-ietf-httpapi-ratelimit-headers, and the three of its early versions, which most
    /// clients read.
    fn announce(self, headers: &mut HeaderMap) {
        let Self { limit, used, reset } = self;
        let remaining = limit.saturating_sub(used);
        let fields = [
            ("ratelimit-policy", format!("\"token\";q={limit};w={}", WINDOW.as_secs())),
            ("ratelimit", format!("\"token\";r={remaining};t={reset}")),
            ("ratelimit-limit", limit.to_string()),
            ("ratelimit-remaining", remaining.to_string()),
            ("ratelimit-reset", reset.to_string()),
        ];
        for (name, value) in
            fields.into_iter().chain((used > limit).then(|| ("retry-after", reset.to_string())))
        {
            headers.insert(name, HeaderValue::try_from(value).expect("ASCII is a header's value"));
        }
    }
}

/// Carries a request's quota from [`charge`] out to [`enforce`].
#[derive(Clone, Default)]
struct Charged(Arc<OnceLock<Quota>>);

/// Counts a request against the account of its token.
pub(crate) fn charge_account(request: &Extensions, app: &App, account: &str, is_staff: bool) -> Reply<()> {
    let limits = &app.config.limits;
    let limit = if is_staff { limits.staff_requests_per_minute } else { limits.customer_requests_per_minute };
    charge(request, app, account, limit)
}

/// Counts a request that has no valid token against the client's address. One with a valid token is never refused for
/// this, since a proxy brings every client from one address.
pub(crate) fn charge_address(request: &Extensions, app: &App, connection: &Connection) -> Reply<()> {
    let account = format!("without a valid token, {}", Unit::of(connection.peer));
    charge(request, app, &account, app.config.limits.address_requests_per_minute)
}

/// Counts a signed DNS message, whose signature is `mac`. Whoever has seen one can send copies of it. So a customer's
/// messages have an allowance apart from its requests, and only the first few copies of each count against that.
pub(crate) fn charge_dns_message(app: &App, account: &str, mac: &[u8]) -> Reply<()> {
    const COPIES_A_MINUTE: u32 = 10;
    let (limit, now) = (app.config.limits.customer_requests_per_minute, Instant::now());
    app.meter.count(&hex::encode(mac), COPIES_A_MINUTE, now).check("each signed message")?;
    let account = format!("{account}'s DNS keys");
    if limit == 0 { Ok(()) } else { app.meter.count(&account, limit, now).check(&account) }
}

fn charge(request: &Extensions, app: &App, account: &str, limit: u32) -> Reply<()> {
    let Some(Charged(charged)) = request.get().filter(|_| limit > 0) else { return Ok(()) };
    charged.get_or_init(|| app.meter.count(account, limit, Instant::now())).check(account)
}

/// Ends a request that takes too long, and tells the caller its quota.
pub(crate) async fn enforce(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str).to_owned();
    let (time, charged) = (app.config.limits.time_for(&route), Charged::default());
    request.extensions_mut().insert(charged.clone());
    let mut response = tokio::time::timeout(time, next.run(request)).await.unwrap_or_else(|_| {
        warn!(%route, "gave up on a request after {} s", time.as_secs());
        let detail =
            format!("the request took over {} s, and may or may not have taken effect", time.as_secs());
        Failure::from(Code::Unavailable.because(detail)).into_response()
    });
    if let Some(quota) = charged.0.get() {
        quota.announce(response.headers_mut());
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_starts_again_after_a_minute_and_idle_tokens_are_forgotten() {
        let (meter, start) = (Meter::default(), Instant::now());
        let count = |token: &str, ms| meter.count(token, 2, start + Duration::from_millis(ms));
        assert_eq!(count("a", 0), Quota { limit: 2, used: 1, reset: 60 });
        assert_eq!(count("a", 59_500), Quota { limit: 2, used: 2, reset: 1 });
        assert_eq!(count("b", 59_500), Quota { limit: 2, used: 1, reset: 60 });
        assert_eq!(count("a", 60_000), Quota { limit: 2, used: 1, reset: 60 });
        for minute in 2..1000 {
            count(&minute.to_string(), minute * 60_000);
        }
        assert!(meter.0.lock().unwrap().len() < 100);
    }
}
