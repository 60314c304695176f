//! Reading attacks.

use glacis_model::rule::Direction;
use glacis_wire::{
    api::{
        Page, Paging,
        attack::{Attack, AttackFilter},
    },
    problem::Problem,
};

use crate::{
    Db, Named, Result,
    sql::{Row, page},
};

const ATTACKS: &str = "SELECT a.*, l.external_ref, s.at AS sampled_at FROM attacks a
    LEFT JOIN leases l ON l.id = a.lease LEFT JOIN attack_samples s ON s.attack = a.id WHERE TRUE";

fn read_attack(row: &Row) -> Result<Attack> {
    let has_sample = row.get::<Option<i64>>("sampled_at")?.is_some();
    Ok(read!(row => Attack {
        id, site, lease, customer, external_ref, pool, direction, started_at, ended_at, figures, routers; has_sample
    }))
}

impl Db {
    pub async fn attack(&mut self, id: &str) -> Result<Attack> {
        let row = self.row(sql!(ATTACKS).bind("AND a.id =", id)).await?;
        read_attack(&row.ok_or_else(|| Problem::not_found("attack", id))?)
    }

    /// Newest first.
    pub async fn attacks(&mut self, filter: &AttackFilter, paging: &Paging) -> Result<Page<Attack>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let sql = sql!(ATTACKS)
            .push(match filter.ongoing {
                Some(true) => "AND a.ended_at IS NULL",
                Some(false) => "AND a.ended_at IS NOT NULL",
                None => "",
            })
            .and("a.site =", site)
            .and("a.lease =", filter.lease.as_ref())
            .and("a.customer =", filter.customer.as_ref())
            .and("a.direction =", filter.direction)
            .and("COALESCE(a.ended_at, 9223372036854775807) >=", filter.from)
            .and("a.started_at <", filter.to)
            .and("a.id <", paging.cursor.as_ref())
            .bind("ORDER BY a.id DESC LIMIT", paging.size() + 1);
        Ok(page(self.all(sql, read_attack).await?, paging, |attack| attack.id.clone()))
    }

    /// How many are under way, by site and direction.
    pub async fn ongoing_attacks(&mut self) -> Result<Vec<(String, Direction, i64)>> {
        let counts =
            "SELECT site, direction, COUNT(*) AS n FROM attacks WHERE ended_at IS NULL GROUP BY 1, 2";
        self.all(sql!(counts), |row| Ok((row.get("site")?, row.get("direction")?, row.get("n")?))).await
    }
}
