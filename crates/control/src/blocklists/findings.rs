//! Taking in what a blocklist has said of some addresses. Only a definite answer is kept, so a list that fails changes no
//! hold.

use std::collections::HashMap;

use glacis_model::net::Unit;
use glacis_reputation::{Answers, Source};
use glacis_store::{Actor, NewCheck};
use glacis_wire::api::blocklist::Outcome;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Change, Control, Result};

/// How soon an address is asked about again when the list had no answer for it.
const RETRY: SignedDuration = SignedDuration::from_mins(5);

/// One list's answers about some addresses.
#[derive(Clone, Debug)]
pub struct Findings {
    pub source: String,
    pub as_of: Timestamp,
    /// How long a clean result allows delivery.
    pub fresh_for: SignedDuration,
    /// When to ask again.
    pub interval: SignedDuration,
    /// The outcome, if there was one, and its reason.
    pub each: Vec<(Unit, Option<Outcome>, Option<String>)>,
}

impl Findings {
    /// `answers` are in the order of `units`.
    pub(super) fn of(source: &Source, units: &[Unit], answers: Answers) -> Self {
        let each = units.iter().zip(answers.each).map(|(unit, answer)| match answer {
            Ok(answer) => (*unit, Some(answer.outcome), answer.reason),
            Err(why) => (*unit, None, Some(why.to_string())),
        });
        Self {
            source: source.name().to_owned(),
            as_of: answers.as_of,
            fresh_for: source.config.fresh_for.signed(),
            interval: source.config.interval.signed(),
            each: each.collect(),
        }
    }
}

impl Control {
    pub(super) async fn record(&self, found: &[Findings]) -> Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        let mut change = self.change(Actor::system()).await?;
        for findings in found {
            change.record_findings(findings).await?;
        }
        change.commit().await
    }
}

impl Change {
    /// Keeps each answer that is no older than the one it replaces.
    pub async fn record_findings(&mut self, findings: &Findings) -> Result<()> {
        let Findings { source, as_of, fresh_for, interval, each } = findings;
        let units = Vec::from_iter(each.iter().map(|(unit, ..)| *unit));
        let before = HashMap::<_, _>::from_iter(self.checks_of(source, &units).await?);
        let (now, mut checks, mut unanswered) = (self.now, Vec::new(), Vec::new());
        for (unit, outcome, reason) in each {
            // Its pool, or the list, may have gone since the question.
            let Some(old) = before.get(unit) else { continue };
            let Some(outcome) = outcome.filter(|_| old.at <= Some(*as_of)) else {
                unanswered.push(*unit);
                continue;
            };
            let listed = outcome == Outcome::Listed;
            if listed != (old.outcome == Some(Outcome::Listed)) {
                let detail = json!({"source": source, "reason": reason, "address": unit.address(), "lease": old.lease, "customer": old.customer});
                self.audit(
                    if listed { "address.listed" } else { "address.delisted" },
                    &unit.to_string(),
                    &detail,
                );
            }
            checks.push(NewCheck {
                unit: *unit,
                outcome,
                reason: reason.clone(),
                since: old.since.filter(|_| old.outcome == Some(outcome)).unwrap_or(now),
                at: *as_of,
                clean_until: if listed { Timestamp::UNIX_EPOCH } else { *as_of + *fresh_for },
                due_at: now + *interval,
            });
        }
        self.save_checks(source, &checks).await?;
        Ok(self.postpone_checks(source, &unanswered, now + RETRY.min(*interval)).await?)
    }
}
