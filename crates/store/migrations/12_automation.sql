-- An endpoint that was registered through the API. `events` is a JSON array of patterns.
CREATE TABLE webhooks (
    id TEXT PRIMARY KEY,
    customer TEXT REFERENCES customers (id),
    -- The role of the token that registered it.
    role TEXT NOT NULL,
    url TEXT NOT NULL,
    secret TEXT NOT NULL,
    events TEXT NOT NULL,
    -- The last audit entry from before it was registered.
    after_event BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    delivered_at BIGINT,
    problem TEXT
);
CREATE INDEX webhooks_by_customer ON webhooks (customer, id);

-- The audit entries that each endpoint has yet to be sent. The endpoint in the config file has the id "config".
CREATE TABLE deliveries (
    webhook TEXT NOT NULL,
    event BIGINT NOT NULL,
    subject TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (webhook, event)
);
CREATE INDEX deliveries_by_subject ON deliveries (webhook, subject, event);
INSERT INTO deliveries SELECT 'config', event, subject, attempts, due_at FROM webhook_queue;
DROP TABLE webhook_queue;

-- What all replicas have asked of a blocklist's provider: the last download, and the queries of one day. The day is
-- counted from 1970 in UTC.
CREATE TABLE blocklist_usage (
    name TEXT PRIMARY KEY,
    claimed_at BIGINT NOT NULL DEFAULT 0,
    fetched_at BIGINT,
    expires_at BIGINT,
    day BIGINT NOT NULL DEFAULT 0,
    queries BIGINT NOT NULL DEFAULT 0
);

-- The last good download of a feed, in pieces.
CREATE TABLE blocklist_copies (
    name TEXT NOT NULL,
    place BIGINT NOT NULL,
    piece BLOB NOT NULL,
    PRIMARY KEY (name, place)
);
