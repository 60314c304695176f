//! Keeps traffic history bounded: samples are packed by the day, later kept by the hour, and at last dropped.

use std::collections::BTreeMap;

use glacis_wire::samples::{Counts, DAY, Sample, pack};
use jiff::Timestamp;

use crate::{
    Db, Result, Store,
    traffic::{read_day, read_sample},
};

/// Last month keeps its five-minute counts all through this one.
const FINE_DAYS: i64 = 62;
/// Thirteen whole months.
const KEPT_DAYS: i64 = 400;
/// Days that one transaction rewrites, so that no lease waits long behind it.
const DAYS_AT_ONCE: u32 = 20;
/// Far more than a port moves in a day, and little enough that the sum of all kept days fits a column.
const MAX_DAY_BYTES: u64 = 1 << 52;

impl Store {
    pub async fn roll_up_traffic(&self, now: Timestamp) -> Result<()> {
        let days_ago = |days: i64| (now.as_second().div_euclid(DAY) - days) * DAY;
        let mut subject = String::new();
        loop {
            let next =
                "SELECT subject FROM samples WHERE subject > $1 AND start < $2 ORDER BY subject LIMIT 1";
            let next = self
                .read()
                .await?
                .all(sql!(next, subject, days_ago(1)), |row| row.get("subject"))
                .await?
                .pop();
            let Some(next) = next else { break };
            subject = next;
            let mut db = self.write().await?;
            let taken = sql!(
                "DELETE FROM samples WHERE subject = $1 AND start < $2 RETURNING *",
                subject,
                days_ago(1)
            );
            let mut days = BTreeMap::<i64, Vec<Sample>>::new();
            for sample in db.all(taken, read_sample).await? {
                days.entry(sample.start.div_euclid(DAY) * DAY).or_default().push(sample);
            }
            for (day, samples) in days {
                db.add_to_day(&subject, day, samples, day < days_ago(FINE_DAYS)).await?;
            }
            db.commit().await?;
        }

        for (hourly, before) in [(false, days_ago(FINE_DAYS)), (true, days_ago(KEPT_DAYS))] {
            while self.age_days(hourly, before).await? {}
        }

        let (mut db, old) = (self.write().await?, days_ago(KEPT_DAYS) * 1000);
        db.run(sql!("DELETE FROM counters WHERE lease IN (SELECT id FROM leases WHERE ended_at < $1)", old))
            .await?;
        db.run(sql!("DELETE FROM reporters WHERE read_at < $1", old)).await?;
        db.run(sql!("DELETE FROM uplinks WHERE read_at < $1", old)).await?;
        db.commit().await
    }

    /// Takes some of the days from before `before` to their next stage, and tells whether there were any.
    async fn age_days(&self, hourly: bool, before: i64) -> Result<bool> {
        let mut db = self.write().await?;
        let old = sql!(
            "SELECT subject, start FROM sample_days WHERE hourly = $1 AND start < $2 LIMIT $3",
            hourly,
            before,
            DAYS_AT_ONCE
        );
        let old: Vec<(String, i64)> = db.all(old, |row| Ok((row.get("subject")?, row.get("start")?))).await?;
        for (subject, day) in &old {
            if hourly {
                db.run(sql!("DELETE FROM sample_days WHERE subject = $1 AND start = $2", subject, day))
                    .await?;
            } else {
                db.add_to_day(subject, *day, Vec::new(), true).await?;
            }
        }
        db.commit().await?;
        Ok(!old.is_empty())
    }
}

impl Db {
    async fn add_to_day(
        &mut self,
        subject: &str,
        day: i64,
        mut samples: Vec<Sample>,
        mut hourly: bool,
    ) -> Result<()> {
        // Deleting and inserting makes a second writer fail, where an update would lose the first one's samples.
        let take =
            sql!("DELETE FROM sample_days WHERE subject = $1 AND start = $2 RETURNING *", subject, day);
        if let Some(row) = self.row(take).await? {
            samples.extend(read_day(&row)?);
            hourly |= row.get::<bool>("hourly")?;
        }
        let mut all = Counts::default();
        samples.iter().for_each(|sample| all += sample.counts);
        let row = values![
            subject,
            day,
            hourly,
            all.totals().in_bytes.min(MAX_DAY_BYTES),
            all.totals().out_bytes.min(MAX_DAY_BYTES),
            pack(day, samples, hourly)
        ];
        self.run(sql!("INSERT INTO sample_days VALUES").tuple(row)).await.map(drop)
    }
}
