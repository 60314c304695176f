-- The configured blocklists. Identity changes with the config, and checksum with a feed's content.
CREATE TABLE blocklists (
    name TEXT PRIMARY KEY,
    action TEXT NOT NULL,
    identity BIGINT NOT NULL,
    suspended BIGINT NOT NULL DEFAULT 0,
    problem TEXT,
    since BIGINT,
    entries BIGINT,
    checksum BIGINT
);

-- One row for each address and blocklist, with its last definite answer.
CREATE TABLE checks (
    unit BLOB NOT NULL REFERENCES addresses (unit) ON DELETE CASCADE,
    source TEXT NOT NULL REFERENCES blocklists (name) ON DELETE CASCADE,
    outcome TEXT,
    reason TEXT,
    since BIGINT,
    at BIGINT,
    clean_until BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (unit, source)
);
CREATE INDEX checks_due ON checks (source, due_at, unit);

-- With `listed`, this sums up an address's checks: until when every holding list's clean result is fresh.
ALTER TABLE addresses ADD COLUMN clean_until BIGINT NOT NULL DEFAULT 9223372036854775807;
