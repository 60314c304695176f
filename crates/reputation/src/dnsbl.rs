//! DNS blocklists (RFC 5782).

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join, stream};
use glacis_model::net::{Family, Unit, reversed_labels};
use glacis_wire::api::blocklist::Outcome;
use jiff::Timestamp;

use crate::{Answer, Answers, Broken, Resolver, plain};

const QUERIES_AT_ONCE: usize = 64;
/// After a failed test, checks fail at once for this long, so that queued leases do not each wait for a timeout.
const COOL_DOWN: Duration = Duration::from_secs(1);
const RETEST_BROKEN: Duration = Duration::from_secs(10);
const RETEST_IDLE: Duration = Duration::from_secs(300);

pub(crate) struct Dnsbl {
    pub(crate) zone: String,
    pub(crate) resolver: Resolver,
    /// Whether the list covers IPv6.
    pub(crate) ipv6: bool,
    pub(crate) policy_codes: Vec<Ipv4Addr>,
    pub(crate) interval: Duration,
    pub(crate) last_test: Mutex<Option<(Instant, Result<(), Broken>)>>,
}

impl Dnsbl {
    pub(crate) async fn tend(&self) -> Result<(), Broken> {
        match self.last_test() {
            Some((at, Ok(()))) if at.elapsed() < RETEST_IDLE.min(self.interval) => Ok(()),
            Some((at, Err(why))) if at.elapsed() < RETEST_BROKEN.min(self.interval) => Err(why),
            _ => self.test().await,
        }
    }

    pub(crate) async fn check(&self, units: &[Unit]) -> Result<Answers, Broken> {
        if let Some((_, Err(why))) = self.last_test().filter(|(at, _)| at.elapsed() < COOL_DOWN) {
            return Err(why);
        }
        // The answers count only between two passed tests: a list can die, or come back, at any moment.
        self.test().await?;
        let as_of = Timestamp::now();
        let questions: Vec<_> = units.iter().map(|unit| self.ask(*unit)).collect();
        let each = stream::iter(questions).buffered(QUERIES_AT_ONCE).collect().await;
        self.test().await?;
        Ok(Answers { as_of, each })
    }

    fn last_test(&self) -> Option<(Instant, Result<(), Broken>)> {
        self.last_test.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// RFC 5782, section 5: a working list has 127.0.0.2 and lacks 127.0.0.1.
    async fn test(&self) -> Result<(), Broken> {
        let point = |last| self.codes(Ipv4Addr::new(127, 0, 0, last).into());
        let result = match join(point(1), point(2)).await {
            (Err(why), _) | (_, Err(why)) => Err(why),
            (Ok(codes), _) if !codes.is_empty() => {
                Err(Broken("it lists everything, even 127.0.0.1".to_owned()))
            }
            (_, Ok(codes)) if codes.is_empty() => {
                Err(Broken("it is empty or out of reach: its test entry 127.0.0.2 is missing".to_owned()))
            }
            _ => Ok(()),
        };
        *self.last_test.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((Instant::now(), result.clone()));
        result
    }

    async fn ask(&self, unit: Unit) -> Result<Answer, Broken> {
        if unit.family() == Family::V6 && !self.ipv6 {
            return Ok(Answer::CLEAN);
        }
        let codes = self.codes(unit.address()).await?;
        if codes.is_empty() {
            return Ok(Answer::CLEAN);
        }
        let policy = codes.iter().all(|code| self.policy_codes.contains(code));
        let texts = self.resolver.texts(&self.name(unit.address())).await;
        let codes = codes.iter().map(Ipv4Addr::to_string).collect::<Vec<_>>().join(", ");
        // Customers read this, and a paid list's key is in its zone.
        let text = texts.unwrap_or_default().join("; ").replace(&self.zone, "…");
        let reason = plain(&if text.is_empty() { codes } else { format!("{codes}: {text}") });
        Ok(Answer { outcome: if policy { Outcome::Policy } else { Outcome::Listed }, reason: Some(reason) })
    }

    fn name(&self, address: IpAddr) -> String {
        format!("{}.{}", reversed_labels(address.into()), self.zone)
    }

    async fn codes(&self, address: IpAddr) -> Result<Vec<Ipv4Addr>, Broken> {
        let answers = self.resolver.addresses(&self.name(address), false).await;
        let mut answers = answers.map_err(|error| Broken(error.to_string()))?;
        answers.sort();
        answers.into_iter().map(listing_code).collect()
    }
}

/// The code in an answer, unless the answer is no listing at all.
fn listing_code(answer: IpAddr) -> Result<Ipv4Addr, Broken> {
    match answer {
        // 127.255.255.0/24 is Spamhaus's refusal, and 127.0.0.1 that of URIBL and others.
        IpAddr::V4(code) if matches!(code.octets(), [127, 255, 255, _] | [127, 0, 0, 1]) => {
            Err(Broken(format!("it refuses this resolver's queries (code {code})")))
        }
        IpAddr::V4(code) if code.is_loopback() => Ok(code),
        _ => Err(Broken(format!(
            "it answers {answer}, which is no blocklist code; its domain may have lapsed"
        ))),
    }
}
