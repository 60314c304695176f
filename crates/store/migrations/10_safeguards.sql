-- The PostgreSQL timeline on which the last change was made. Promoting a standby starts a new one.
ALTER TABLE head ADD COLUMN timeline TEXT;
-- The latest time that the API was sure of. Nothing is deleted for its age by a clock that has leapt beyond it.
ALTER TABLE head ADD COLUMN trusted_at BIGINT;

-- A site whose routers may hold changes that the database has lost. `epoch` and `number` are the last state of its feed
-- that the database still has. While `unconfirmed` is set, the site leases no address.
CREATE TABLE recoveries (
    site TEXT PRIMARY KEY,
    since BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    number BIGINT NOT NULL,
    unconfirmed BIGINT NOT NULL
);

-- The epochs that this database is known to have had, so that a router's state from one of them is not taken for news.
CREATE TABLE epochs (epoch BIGINT PRIMARY KEY);

-- Leased in changes that were lost, and in a pool that was lost with them. Each is held if that pool is made again.
CREATE TABLE lost_addresses (
    unit BLOB PRIMARY KEY,
    site TEXT NOT NULL,
    reason TEXT NOT NULL
);

-- Port 25 was open in a backup, and opens again once its site is confirmed.
ALTER TABLE addresses ADD COLUMN smtp_withheld BIGINT NOT NULL DEFAULT 0;

-- The site of the token that speaks for a name server; empty for one in the API's own process.
ALTER TABLE nodes ADD COLUMN token_site TEXT;

-- The blocklists in the config of each running API replica, as JSON.
CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    blocklists TEXT NOT NULL,
    until BIGINT NOT NULL
);

-- The bytes that a customer's own tokens have added to the audit log on one day, which is counted from 1970 in UTC.
CREATE TABLE audit_usage (
    customer TEXT PRIMARY KEY,
    day BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);

-- The public halves of the keys that signed certificates before the present one.
CREATE TABLE retired_keys (
    public_key TEXT PRIMARY KEY,
    retired_at BIGINT NOT NULL
);

-- Ids match in any case. The indexes are not unique, because older data may have both `ams` and `AMS`.
CREATE INDEX sites_in_any_case ON sites (lower(id));
CREATE INDEX machines_in_any_case ON machines (lower(id));

-- A sum that has overflowed is a real number in SQLite, which no backup can read. These are the limits of counters.rs
-- and roll_up.rs.
UPDATE samples SET
    in_bytes4 = CASE WHEN in_bytes4 > 281474976710656 THEN 281474976710656 ELSE in_bytes4 END,
    out_bytes4 = CASE WHEN out_bytes4 > 281474976710656 THEN 281474976710656 ELSE out_bytes4 END,
    in_packets4 = CASE WHEN in_packets4 > 281474976710656 THEN 281474976710656 ELSE in_packets4 END,
    out_packets4 = CASE WHEN out_packets4 > 281474976710656 THEN 281474976710656 ELSE out_packets4 END,
    in_bytes6 = CASE WHEN in_bytes6 > 281474976710656 THEN 281474976710656 ELSE in_bytes6 END,
    out_bytes6 = CASE WHEN out_bytes6 > 281474976710656 THEN 281474976710656 ELSE out_bytes6 END,
    in_packets6 = CASE WHEN in_packets6 > 281474976710656 THEN 281474976710656 ELSE in_packets6 END,
    out_packets6 = CASE WHEN out_packets6 > 281474976710656 THEN 281474976710656 ELSE out_packets6 END,
    filtered_bytes = CASE WHEN filtered_bytes > 281474976710656 THEN 281474976710656 ELSE filtered_bytes END,
    filtered_packets = CASE WHEN filtered_packets > 281474976710656 THEN 281474976710656 ELSE filtered_packets END
WHERE in_bytes4 > 281474976710656
    OR out_bytes4 > 281474976710656
    OR in_packets4 > 281474976710656
    OR out_packets4 > 281474976710656
    OR in_bytes6 > 281474976710656
    OR out_bytes6 > 281474976710656
    OR in_packets6 > 281474976710656
    OR out_packets6 > 281474976710656
    OR filtered_bytes > 281474976710656
    OR filtered_packets > 281474976710656;
UPDATE sample_days SET in_bytes = 4503599627370496 WHERE in_bytes > 4503599627370496;
UPDATE sample_days SET out_bytes = 4503599627370496 WHERE out_bytes > 4503599627370496;
