//! Cuts the database off from the changes that it has lost, which nodes and secondary name servers still hold.

use jiff::Timestamp;

use crate::{Change, Result, news::ALL_FEEDS};

/// Half of the furthest that a serial may move (RFC 1982).
const MAX_SERIAL_LEAP: u64 = 1 << 30;
/// For clocks that differ, in milliseconds.
const CLOCK_SLACK: u64 = 60_000;

impl Change {
    /// Makes every node start over. Changes made after `lost_since` may be missing from the database. A node that was
    /// last heard before `gone_before` has none of them, so what it has acknowledged still counts.
    pub(crate) async fn begin_epoch(
        &mut self,
        lost_since: Timestamp,
        gone_before: Option<Timestamp>,
    ) -> Result<()> {
        let ended = std::mem::replace(&mut self.epoch, rand::random::<u64>() >> 1);
        self.run(sql!("INSERT INTO epochs VALUES ($1), ($2) ON CONFLICT DO NOTHING", ended, self.epoch))
            .await?;
        self.run(sql!("UPDATE head SET epoch = $1", self.epoch)).await?;
        self.touched_feeds.insert(ALL_FEEDS.to_owned());
        let forget = sql!("UPDATE nodes SET number = 0, status = NULL, status_at = NULL WHERE TRUE");
        self.run(forget.and("seen_at >=", gone_before)).await?;
        // Any address may have had port 25 opened since, so none is leased until its routers have started over.
        self.run(sql!("UPDATE addresses SET fence = 1 WHERE fence = 0")).await?;

        let age = u64::try_from(self.now.duration_since(lost_since).as_millis()).unwrap_or(0);
        let raise = sql!(
            "UPDATE zones SET serial = CASE WHEN serial < $1 THEN $1 ELSE serial END + $2",
            lost_since.as_second(),
            serial_leap(age)
        );
        self.run(raise).await?;
        let served =
            self.all::<String>(sql!("SELECT name FROM zones WHERE served = 1"), |row| row.get("name"));
        let served = served.await?;
        self.touched_zones.extend(served);
        Ok(())
    }
}

/// How far a serial can have risen in `age` milliseconds: by one for each change, and changes take longer than a
/// millisecond. It grows with the age, so a second restore of the same backup passes the first.
fn serial_leap(age: u64) -> u64 {
    (age + CLOCK_SLACK).min(MAX_SERIAL_LEAP) + age / 1000
}
