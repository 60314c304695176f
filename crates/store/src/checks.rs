//! What the blocklists have said of each address.
//!
//! Only a definite answer is kept, so a list that fails changes no hold. Whatever changes `checks` also sums them
//! up into `addresses`, in the same transaction, and that sum is all that allocation reads.

use std::collections::HashMap;

use glacis_model::net::Unit;
use glacis_wire::api::{
    address::Address,
    blocklist::{Listing, Outcome, ReputationStatus},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    Change, Db, Result,
    sql::{Row, Sql},
    value::ToSql,
};

/// How soon an address is asked about again when the list had no answer for it.
const RETRY: SignedDuration = SignedDuration::from_mins(5);

const SUM_UP: &str = "UPDATE addresses SET
    listed = CASE WHEN EXISTS (SELECT 1 FROM checks c JOIN blocklists b ON b.name = c.source
        WHERE c.unit = addresses.unit AND b.action = 'hold' AND c.outcome = 'listed') THEN 1 ELSE 0 END,
    clean_until = COALESCE((SELECT MIN(c.clean_until) FROM checks c JOIN blocklists b ON b.name = c.source
        WHERE c.unit = addresses.unit AND b.action = 'hold' AND b.suspended = 0), 9223372036854775807)";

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

pub(crate) fn among(sql: Sql, units: impl IntoIterator<Item = Unit>) -> Sql {
    sql.push("unit IN").tuple(units.into_iter().map(|unit| unit.to_sql()).collect())
}

impl Db {
    /// The addresses that have waited longest for a list's sweep.
    pub async fn due_for_sweep(&mut self, source: &str, limit: u32) -> Result<Vec<Unit>> {
        let due = "SELECT unit FROM checks WHERE source = $1 AND due_at <= $2 ORDER BY due_at, unit LIMIT $3";
        self.all(sql!(due, source, self.now, limit), |row| row.get("unit")).await
    }

    /// How many leased addresses some list has.
    pub async fn leased_and_listed(&mut self) -> Result<u64> {
        let count = "SELECT COUNT(DISTINCT a.unit) AS n FROM addresses a JOIN checks c ON c.unit = a.unit
                     WHERE a.lease IS NOT NULL AND c.outcome = 'listed'";
        self.count(sql!(count)).await
    }

    /// Fills in the `reputation` of each address.
    pub(crate) async fn add_reputations(&mut self, addresses: &mut [Address]) -> Result<()> {
        for addresses in addresses.chunks_mut(100) {
            let select = "SELECT c.*, b.action, b.suspended FROM checks c JOIN blocklists b ON b.name = c.source WHERE";
            let select = among(sql!(select), addresses.iter().map(|address| Unit::of(address.address)));
            let mut checks = HashMap::<Unit, Vec<Row>>::new();
            for row in self.rows(select.push("ORDER BY source")).await? {
                checks.entry(row.get("unit")?).or_default().push(row);
            }
            for address in addresses {
                self.add_reputation(
                    address,
                    checks.get(&Unit::of(address.address)).map_or(&[], Vec::as_slice),
                )?;
            }
        }
        Ok(())
    }

    fn add_reputation(&self, address: &mut Address, checks: &[Row]) -> Result<()> {
        let (reputation, mut fresh, mut stale) = (&mut address.reputation, false, false);
        for row in checks {
            reputation.checked_at = reputation.checked_at.max(row.get("at")?);
            if let Some(outcome @ (Outcome::Listed | Outcome::Policy)) = row.get("outcome")? {
                reputation.listings.push(read!(row => Listing { source, action, reason, since; outcome }));
            }
            let is_fresh = row.get::<Timestamp>("clean_until")? > self.now;
            fresh |= is_fresh;
            stale |= !is_fresh && !row.get::<bool>("suspended")?;
        }
        reputation.status = match reputation.checked_at {
            None => ReputationStatus::NeverChecked,
            _ if reputation.listings.iter().any(|listing| listing.outcome == Outcome::Listed) => {
                ReputationStatus::Listed
            }
            _ if fresh && !stale => ReputationStatus::Clean,
            _ => ReputationStatus::Unchecked,
        };
        Ok(())
    }
}

impl Change {
    /// Keeps each answer that is no older than the one it replaces.
    pub async fn record_findings(&mut self, findings: &Findings) -> Result<()> {
        let Findings { source, as_of, fresh_for, interval, each } = findings;
        if each.is_empty() {
            return Ok(());
        }
        let units = || each.iter().map(|(unit, ..)| *unit);
        let before = among(sql!("SELECT * FROM checks WHERE source = $1 AND", source), units());
        let before: HashMap<Unit, Row> = self
            .rows(before)
            .await?
            .into_iter()
            .map(|row| Ok((row.get("unit")?, row)))
            .collect::<Result<_>>()?;

        let (mut rows, mut unanswered) = (Vec::new(), Vec::new());
        for (unit, outcome, reason) in each {
            // Its pool, or the list, may have gone since the question.
            let Some(old) = before.get(unit) else { continue };
            let (old_outcome, old_at): (Option<Outcome>, Option<Timestamp>) =
                (old.get("outcome")?, old.get("at")?);
            let Some(outcome) = outcome.filter(|_| old_at <= Some(*as_of)) else {
                unanswered.push(*unit);
                continue;
            };
            let listed = outcome == Outcome::Listed;
            if listed != (old_outcome == Some(Outcome::Listed)) {
                let action = if listed { "address.listed" } else { "address.delisted" };
                self.audit(action, &unit.to_string(), &json!({"source": source, "reason": reason})).await?;
            }
            let since = if old_outcome == Some(outcome) { old.get("since")? } else { self.now };
            let clean_until = if listed { Timestamp::UNIX_EPOCH } else { *as_of + *fresh_for };
            rows.push(values![
                unit,
                source,
                outcome,
                reason,
                since,
                as_of,
                clean_until,
                self.now + *interval
            ]);
        }
        let insert =
            "INSERT INTO checks (unit, source, outcome, reason, since, at, clean_until, due_at) VALUES";
        let replace = "ON CONFLICT (unit, source) DO UPDATE SET outcome = excluded.outcome, reason = excluded.reason,
            since = excluded.since, at = excluded.at, clean_until = excluded.clean_until, due_at = excluded.due_at";
        self.insert(insert, rows, replace).await?;
        if !unanswered.is_empty() {
            let later = sql!(
                "UPDATE checks SET due_at = $2 WHERE source = $1 AND",
                source,
                self.now + RETRY.min(*interval)
            );
            self.run(among(later, unanswered)).await?;
        }
        self.run(among(sql!(SUM_UP).push("WHERE"), units())).await.map(drop)
    }

    /// Gives each address, or each in a range, its row for every list, and tells whether any was new.
    pub(crate) async fn open_checks(&mut self, range: Option<(Unit, Unit)>) -> Result<bool> {
        let (first, last) = range.unzip();
        let insert = sql!(
            "INSERT INTO checks (unit, source) SELECT unit, name FROM blocklists CROSS JOIN addresses WHERE TRUE"
        );
        Ok(self.run(insert.and("unit >=", first).and("unit <=", last).push("ON CONFLICT DO NOTHING")).await?
            > 0)
    }

    pub(crate) async fn sum_up_checks(&mut self, range: Option<(Unit, Unit)>) -> Result<()> {
        let (first, last) = range.unzip();
        self.run(sql!(SUM_UP).push("WHERE TRUE").and("unit >=", first).and("unit <=", last)).await.map(drop)
    }

    /// What was clean under its last holder is not trusted: the address is checked again when its rest ends.
    pub(crate) async fn expire_checks(&mut self, unit: Unit) -> Result<()> {
        let rested = self.now + self.policy().rest;
        if self
            .run(sql!("UPDATE checks SET clean_until = 0, due_at = $2 WHERE unit = $1", unit, rested))
            .await?
            > 0
        {
            self.sum_up_checks(Some((unit, unit))).await?;
        }
        Ok(())
    }
}
