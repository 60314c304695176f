//! Attacks, the parts that routers have reported of them, and their samples.

use glacis_model::rule::Direction;
use glacis_wire::{
    api::{
        Page, Paging,
        attack::{Attack, AttackFilter, Figures},
    },
    attack::AttackReport,
};
use jiff::Timestamp;

use crate::{
    Change, Db, Error, Named, Result,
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

/// What one router has reported under one id. `heard_at` is on the API's clock, and the other times on the router's.
pub struct Part {
    pub attack: String,
    pub router: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub reported_at: Timestamp,
    pub heard_at: Timestamp,
    pub figures: Figures,
}

fn read_part(row: &Row) -> Result<Part> {
    Ok(read!(row => Part { attack, router, started_at, ended_at, reported_at, heard_at, figures }))
}

impl Db {
    pub async fn attack(&mut self, id: &str) -> Result<Attack> {
        let row = self.row(sql!(ATTACKS).bind("AND a.id =", id)).await?;
        read_attack(&row.ok_or_else(|| Error::missing("attack", id))?)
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

    pub async fn part(&mut self, site: &str, report: &AttackReport) -> Result<Option<Part>> {
        let find = "SELECT * FROM attack_parts WHERE site = $1 AND router = $2 AND id = $3";
        self.first(sql!(find, site, report.router, report.id), read_part).await
    }

    pub async fn parts_of(&mut self, attack: &str) -> Result<Vec<Part>> {
        self.all(sql!("SELECT * FROM attack_parts WHERE attack = $1", attack), read_part).await
    }

    /// The newest attack on the report's target that overlaps the time from `start` to `reach`, which is in milliseconds.
    pub async fn attack_during(
        &mut self,
        site: &str,
        report: &AttackReport,
        start: Timestamp,
        reach: i64,
    ) -> Result<Option<String>> {
        let during =
            "SELECT id FROM attacks WHERE site = $1 AND direction = $2 AND started_at <= $3 AND reach >= $4";
        let during = sql!(during, site, report.direction, reach, start)
            .push(if report.lease.is_none() { "AND lease IS NULL" } else { "" })
            .and("lease =", report.lease.as_ref())
            .and("pool =", report.pool);
        self.first(during.push("ORDER BY id DESC LIMIT 1"), |row| row.get("id")).await
    }

    /// The attacks with a part that is under way and has had no report since then.
    pub async fn silent_attacks(&mut self, since: Timestamp) -> Result<Vec<String>> {
        let silent =
            sql!("SELECT DISTINCT attack FROM attack_parts WHERE ended_at IS NULL AND heard_at < $1", since);
        self.all(silent, |row| row.get("attack")).await
    }

    /// The site and the lease of the newest attack that names an automatic rule.
    pub async fn attack_with_rule(&mut self, rule: &str) -> Result<Option<(String, Option<String>)>> {
        let find = "SELECT site, lease FROM attacks WHERE REPLACE(figures, $1, '') <> figures ORDER BY id DESC LIMIT 1";
        self.first(sql!(find, format!(r#""id":{rule:?}"#)), |row| Ok((row.get("site")?, row.get("lease")?)))
            .await
    }

    /// A pcap file.
    pub async fn stored_sample(&mut self, attack: &str) -> Result<Option<Vec<u8>>> {
        self.first(sql!("SELECT pcap FROM attack_samples WHERE attack = $1", attack), |row| row.get("pcap"))
            .await
    }
}

impl Change {
    /// The attack has no figures until [`Self::save_attack`].
    pub async fn insert_attack(
        &mut self,
        id: &str,
        site: &str,
        customer: Option<&str>,
        report: &AttackReport,
    ) -> Result<()> {
        let AttackReport { lease, pool, direction, started_at, .. } = report;
        let insert = "INSERT INTO attacks VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, $7, $8, '[]')";
        self.run(sql!(insert, id, site, lease, customer, pool, direction, started_at, Figures::default()))
            .await
            .map(drop)
    }

    /// `reach` is the latest time that its parts account for, in milliseconds.
    pub async fn save_attack(&mut self, attack: &Attack, reach: Option<i64>) -> Result<()> {
        let Attack { id, started_at, ended_at, figures, routers, .. } = attack;
        let update = "UPDATE attacks SET started_at = $2, ended_at = $3, reach = $4, figures = $5, routers = $6 WHERE id = $1";
        self.run(sql!(update, id, started_at, ended_at, reach, figures, routers)).await.map(drop)
    }

    pub async fn save_part(&mut self, site: &str, id: &str, part: &Part) -> Result<()> {
        let Part { attack, router, started_at, ended_at, reported_at, heard_at, figures } = part;
        let row = values![site, router, id, attack, started_at, ended_at, reported_at, heard_at, figures];
        let replace = "ON CONFLICT (site, router, id) DO UPDATE
            SET started_at = $5, ended_at = $6, reported_at = $7, heard_at = $8, figures = $9";
        self.run(sql!("INSERT INTO attack_parts VALUES").tuple(row).push(replace)).await.map(drop)
    }

    /// Ends each part that has had no report since then, as of its last one.
    pub async fn end_silent_parts(&mut self, since: Timestamp) -> Result<()> {
        let end = sql!(
            "UPDATE attack_parts SET ended_at = reported_at WHERE ended_at IS NULL AND heard_at < $1",
            since
        );
        self.run(end).await.map(drop)
    }

    pub async fn save_sample(&mut self, attack: &str, pcap: Vec<u8>) -> Result<()> {
        let save =
            "INSERT INTO attack_samples VALUES ($1, $2, $3) ON CONFLICT (attack) DO UPDATE SET pcap = $3";
        self.run(sql!(save, attack, self.now, pcap)).await.map(drop)
    }

    /// Stores an attack's first sample, and tells whether this was it.
    pub async fn insert_sample(&mut self, attack: &str, pcap: &[u8]) -> Result<bool> {
        let first = "INSERT INTO attack_samples VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        Ok(self.run(sql!(first, attack, self.now, pcap.to_vec())).await? > 0)
    }
}
