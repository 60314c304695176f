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
use jiff::Timestamp;

use crate::{
    Change, Db, Result,
    sql::{Row, Sql},
};

const SUM_UP: &str = "UPDATE addresses SET
    listed = CASE WHEN EXISTS (SELECT 1 FROM checks c JOIN blocklists b ON b.name = c.source
        WHERE c.unit = addresses.unit AND b.action = 'hold' AND c.outcome = 'listed') THEN 1 ELSE 0 END,
    clean_until = COALESCE((SELECT MIN(c.clean_until) FROM checks c JOIN blocklists b ON b.name = c.source
        WHERE c.unit = addresses.unit AND b.action = 'hold' AND b.suspended = 0), 9223372036854775807)";

/// A list's last definite answer about a unit, if it has given any.
#[derive(Clone, Debug)]
pub struct CheckRow {
    pub outcome: Option<Outcome>,
    /// Since when the answer has been this one.
    pub since: Option<Timestamp>,
    pub at: Option<Timestamp>,
    /// The lease that has the unit, and its customer.
    pub lease: Option<String>,
    pub customer: Option<String>,
}

#[derive(Clone, Debug)]
pub struct NewCheck {
    pub unit: Unit,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub since: Timestamp,
    pub at: Timestamp,
    pub clean_until: Timestamp,
    pub due_at: Timestamp,
}

pub(crate) fn among(sql: Sql, units: impl IntoIterator<Item = Unit>) -> Sql {
    sql.push("unit IN").list(&Vec::from_iter(units))
}

impl Db {
    /// The addresses that have waited longest for a list's sweep.
    pub async fn due_for_sweep(&mut self, source: &str, limit: u32) -> Result<Vec<Unit>> {
        let due = "SELECT unit FROM checks WHERE source = $1 AND due_at <= $2 ORDER BY due_at, unit LIMIT $3";
        self.all(sql!(due, source, self.now, limit), |row| row.get("unit")).await
    }

    pub async fn checks_of(&mut self, source: &str, units: &[Unit]) -> Result<Vec<(Unit, CheckRow)>> {
        let checks = "SELECT c.*, a.lease, l.customer FROM checks c JOIN addresses a ON a.unit = c.unit
            LEFT JOIN leases l ON l.id = a.lease WHERE c.source = $1 AND c.unit IN";
        self.rows_among(sql!(checks, source), units, |row| {
            Ok((row.get("unit")?, read!(row => CheckRow { outcome, since, at, lease, customer })))
        })
        .await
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
    pub async fn save_checks(&mut self, source: &str, checks: &[NewCheck]) -> Result<()> {
        let row = |NewCheck { unit, outcome, reason, since, at, clean_until, due_at }: &NewCheck| {
            values![unit, source, outcome, reason, since, at, clean_until, due_at]
        };
        let insert =
            "INSERT INTO checks (unit, source, outcome, reason, since, at, clean_until, due_at) VALUES";
        let replace = "ON CONFLICT (unit, source) DO UPDATE SET outcome = excluded.outcome, reason = excluded.reason,
            since = excluded.since, at = excluded.at, clean_until = excluded.clean_until, due_at = excluded.due_at";
        self.insert(insert, checks.iter().map(row).collect(), replace).await?;
        self.sum_up_checks_of(&Vec::from_iter(checks.iter().map(|check| check.unit))).await
    }

    pub async fn postpone_checks(&mut self, source: &str, units: &[Unit], due_at: Timestamp) -> Result<()> {
        self.run_among(
            sql!("UPDATE checks SET due_at = $2 WHERE source = $1 AND unit IN", source, due_at),
            units,
        )
        .await
    }

    /// Gives every address its row for every list, and sums all of them up anew. Call it when the lists have changed.
    pub async fn review_checks(&mut self) -> Result<()> {
        let open = "INSERT INTO checks (unit, source) SELECT unit, name FROM blocklists CROSS JOIN addresses WHERE TRUE ON CONFLICT DO NOTHING";
        self.run(sql!(open)).await?;
        self.run(sql!(SUM_UP)).await.map(drop)
    }

    /// Gives each of these units, which may be new, its row for every list.
    pub(crate) async fn open_checks_of(&mut self, units: &[Unit]) -> Result<()> {
        if units.is_empty() || !self.exists(sql!("SELECT 1 FROM blocklists")).await? {
            return Ok(());
        }
        for units in units.chunks(256) {
            let open = sql!(
                "INSERT INTO checks (unit, source) SELECT unit, name FROM blocklists CROSS JOIN addresses WHERE unit IN"
            );
            if self.run(open.list(units).push("ON CONFLICT DO NOTHING")).await? > 0 {
                self.sum_up_checks_of(units).await?;
            }
        }
        Ok(())
    }

    async fn sum_up_checks_of(&mut self, units: &[Unit]) -> Result<()> {
        self.run_among(sql!(SUM_UP).push("WHERE unit IN"), units).await
    }

    /// What was clean under its last holder is not trusted: the address is checked again when its rest ends.
    pub(crate) async fn expire_checks(&mut self, unit: Unit) -> Result<()> {
        let rested = self.now + self.policy().rest;
        if self
            .run(sql!("UPDATE checks SET clean_until = 0, due_at = $2 WHERE unit = $1", unit, rested))
            .await?
            > 0
        {
            self.sum_up_checks_of(&[unit]).await?;
        }
        Ok(())
    }
}
