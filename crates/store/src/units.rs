//! Writing the rows of IPv4 addresses and /64s. A unit gets its row when it is first written.

use glacis_model::net::Unit;
use glacis_wire::api::address::SmtpState;
use serde::{Deserialize, Serialize};

use crate::{Change, Error, PoolRow, Result, Subject, value::Value};

/// A state of port 25, as someone has asked for it or decided on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortDecision {
    pub unit: Unit,
    pub state: SmtpState,
    pub reason: Option<String>,
}

impl Change {
    /// Writes the `columns` of each unit, which must lie in a pool. `update` sets them for a unit that has a row already.
    pub(crate) async fn put_units(
        &mut self,
        columns: &'static str,
        units: Vec<(Unit, Vec<Value>)>,
        update: &'static str,
    ) -> Result<()> {
        let (keys, mut rows) = (Vec::from_iter(units.iter().map(|(unit, _)| *unit)), Vec::new());
        let mut last_pool: Option<PoolRow> = None;
        for (unit, values) in units {
            let pool = match last_pool.take().filter(|pool| pool.prefix.net().contains(&unit.address())) {
                Some(pool) => pool,
                None => {
                    self.pool_around(unit.address()).await?.ok_or_else(|| Error::missing("address", unit))?
                }
            };
            let mut row =
                values![unit, pool.prefix.id(), pool.site, unit.family(), pool.draining, unit.is_edge()];
            row.extend(values);
            rows.push(row);
            last_pool = Some(pool);
        }
        let insert = || {
            sql!("INSERT INTO addresses (unit, pool, site, family, draining, edge")
                .push(columns)
                .push(") VALUES")
        };
        self.insert_with(insert, rows, update).await?;
        self.open_checks_of(&keys).await
    }

    /// Gives a row to each of these units that has none.
    pub async fn track(&mut self, units: impl IntoIterator<Item = Unit>) -> Result<()> {
        let units = units.into_iter().map(|unit| (unit, Vec::new())).collect();
        self.put_units("", units, "ON CONFLICT DO NOTHING").await
    }

    /// Marks units as the operator's own, each for a reason.
    pub async fn save_reservations(&mut self, units: &[(Unit, String)]) -> Result<()> {
        self.touch(units.iter().map(|(unit, _)| Subject::unit(*unit)));
        let units = units.iter().map(|(unit, reason)| (*unit, values![reason])).collect();
        self.put_units(", reserved", units, "ON CONFLICT (unit) DO UPDATE SET reserved = excluded.reserved")
            .await
    }

    /// The unit is not leased until its site's routers have all that was published before this call.
    pub async fn remove_reservation(&mut self, unit: Unit) -> Result<()> {
        self.touch([Subject::unit(unit)]);
        let remove =
            sql!("UPDATE addresses SET reserved = NULL, fence = $2 WHERE unit = $1", unit, self.tally.number);
        self.run(remove).await.map(drop)
    }

    /// Keeps units out of the pool, each for a reason. One that is leased is kept out from when it comes back.
    pub async fn save_holds(&mut self, units: &[(Unit, String)]) -> Result<()> {
        self.touch(units.iter().map(|(unit, _)| Subject::unit(*unit)));
        let units = units.iter().map(|(unit, reason)| (*unit, values![reason])).collect();
        self.put_units(", hold", units, "ON CONFLICT (unit) DO UPDATE SET hold = excluded.hold").await
    }

    /// Tells whether there was one.
    pub async fn remove_hold(&mut self, unit: Unit) -> Result<bool> {
        self.touch([Subject::unit(unit)]);
        Ok(self
            .run(sql!("UPDATE addresses SET hold = NULL WHERE unit = $1 AND hold IS NOT NULL", unit))
            .await?
            > 0)
    }

    /// A unit whose port closes is not leased again until its site's routers have this change. So the caller must go on
    /// to publish the unit's lease.
    pub async fn save_ports(&mut self, decisions: &[PortDecision]) -> Result<()> {
        let closing = decisions.iter().filter(|decision| decision.state != SmtpState::Open);
        self.fence_open_ports(&Vec::from_iter(closing.map(|decision| decision.unit))).await?;
        let now = self.now;
        let units = decisions
            .iter()
            .map(|PortDecision { unit, state, reason }| (*unit, values![state, reason, now]))
            .collect();
        let update =
            "ON CONFLICT (unit) DO UPDATE SET smtp = excluded.smtp, smtp_reason = excluded.smtp_reason,
            smtp_at = excluded.smtp_at, smtp_withheld = 0";
        self.put_units(", smtp, smtp_reason, smtp_at", units, update).await
    }

    pub(crate) async fn fence_open_ports(&mut self, units: &[Unit]) -> Result<()> {
        // Nodes acknowledge whole changes, so any number that this one goes on to use stands for all of it.
        let fence =
            sql!("UPDATE addresses SET fence = $1 WHERE smtp = 'open' AND unit IN", self.tally.number + 1);
        self.run_among(fence, units).await
    }
}
