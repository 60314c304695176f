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

use crate::{
    Answer, Answers, Broken, Resolver, SharedState,
    budget::{Budget, Purpose},
    plain,
};

const QUERIES_AT_ONCE: usize = 64;
/// A test asks about two addresses.
const TEST_QUERIES: u64 = 2;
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
    /// Answers that count as no answer at all, such as the "trusted" of a list that also vouches for senders.
    pub(crate) harmless_codes: Vec<Ipv4Addr>,
    pub(crate) budget: Budget,
    pub(crate) interval: Duration,
    pub(crate) last_test: Mutex<Option<(Instant, Result<(), Broken>)>>,
}

impl Dnsbl {
    pub(crate) async fn tend(&self, shared: &dyn SharedState) -> Result<(), Broken> {
        match self.last_test() {
            Some((at, Ok(()))) if at.elapsed() < RETEST_IDLE.min(self.interval) => Ok(()),
            Some((at, Err(why))) if at.elapsed() < RETEST_BROKEN.min(self.interval) => Err(why),
            // Once sweeps have used their share of the queries, the last test stands.
            Some((_, last)) => match self.budget.take(shared, TEST_QUERIES, Purpose::Sweep).await {
                Ok(()) => self.test().await,
                Err(_) => last,
            },
            None => {
                self.take_queries(shared, TEST_QUERIES, Purpose::Delivery).await?;
                self.test().await
            }
        }
    }

    pub(crate) async fn check(
        &self,
        shared: &dyn SharedState,
        units: &[Unit],
        purpose: Purpose,
    ) -> Result<Answers, Broken> {
        if let Some((_, Err(why))) = self.last_test().filter(|(at, _)| at.elapsed() < COOL_DOWN) {
            return Err(why);
        }
        // An address takes one query, and a second one for the reason if it is listed.
        let asked = units.iter().filter(|unit| self.covers(**unit)).count() as u64;
        self.take_queries(shared, 2 * TEST_QUERIES + 2 * asked, purpose).await?;
        // The answers count only between two passed tests: a list can die, or come back, at any moment.
        if let Err(why) = self.test().await {
            self.budget.give_back(TEST_QUERIES + 2 * asked).await;
            return Err(why);
        }
        let as_of = Timestamp::now();
        let questions: Vec<_> = units.iter().map(|unit| self.ask(*unit)).collect();
        let each: Vec<_> = stream::iter(questions).buffered(QUERIES_AT_ONCE).collect().await;
        let listed = each.iter().flatten().filter(|answer| answer.reason.is_some()).count() as u64;
        self.budget.give_back(asked - listed).await;
        self.test().await?;
        Ok(Answers { as_of, each })
    }

    /// A list that has no queries left even for a delivery is broken, and its health says so.
    async fn take_queries(
        &self,
        shared: &dyn SharedState,
        count: u64,
        purpose: Purpose,
    ) -> Result<(), Broken> {
        let taken = self.budget.take(shared, count, purpose).await;
        if taken.is_err() && purpose == Purpose::Delivery {
            self.note_test(&taken);
        }
        taken
    }

    fn covers(&self, unit: Unit) -> bool {
        self.ipv6 || unit.family() == Family::V4
    }

    fn note_test(&self, result: &Result<(), Broken>) {
        *self.last_test.lock().unwrap_or_else(PoisonError::into_inner) =
            Some((Instant::now(), result.clone()));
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
        self.note_test(&result);
        result
    }

    async fn ask(&self, unit: Unit) -> Result<Answer, Broken> {
        if !self.covers(unit) {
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
        answers.retain(|answer| !self.harmless_codes.iter().any(|code| answer == code));
        answers.sort();
        answers.into_iter().map(listing_code).collect()
    }
}

/// Spamhaus refuses a query with an answer in 127.255.255.0/24.
pub(crate) fn is_refusal(code: Ipv4Addr) -> bool {
    matches!(code.octets(), [127, 255, 255, _])
}

/// The code in an answer, unless the answer is no listing at all.
fn listing_code(answer: IpAddr) -> Result<Ipv4Addr, Broken> {
    match answer {
        // URIBL and others refuse with 127.0.0.1, and some lists mean "trusted" by it.
        IpAddr::V4(Ipv4Addr::LOCALHOST) => Err(Broken(
            "it refuses this resolver's queries (code 127.0.0.1); if it means \"trusted\", add that to harmless_codes".to_owned(),
        )),
        IpAddr::V4(code) if is_refusal(code) => {
            Err(Broken(format!("it refuses this resolver's queries (code {code})")))
        }
        IpAddr::V4(code) if code.is_loopback() => Ok(code),
        _ => Err(Broken(format!(
            "it answers {answer}, which is no blocklist code; its domain may have lapsed"
        ))),
    }
}
