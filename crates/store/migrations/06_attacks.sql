-- A flood at one lease or pool. `reach` is the latest time that its parts account for.
CREATE TABLE attacks (
    id TEXT PRIMARY KEY,
    site TEXT NOT NULL,
    lease TEXT,
    customer TEXT,
    pool TEXT,
    direction TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    reach BIGINT NOT NULL,
    figures TEXT NOT NULL,
    routers TEXT NOT NULL
);
CREATE INDEX attacks_by_lease ON attacks (lease, id);
CREATE INDEX ongoing_attacks ON attacks (id) WHERE ended_at IS NULL;

-- What one router has reported under one id. `heard_at` is on the API's clock, and the rest on the router's.
CREATE TABLE attack_parts (
    site TEXT NOT NULL,
    router TEXT NOT NULL,
    id TEXT NOT NULL,
    attack TEXT NOT NULL REFERENCES attacks (id),
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    reported_at BIGINT NOT NULL,
    heard_at BIGINT NOT NULL,
    figures TEXT NOT NULL,
    PRIMARY KEY (site, router, id)
);
CREATE INDEX parts_by_attack ON attack_parts (attack);
CREATE INDEX ongoing_parts ON attack_parts (heard_at) WHERE ended_at IS NULL;

CREATE TABLE attack_samples (
    attack TEXT PRIMARY KEY REFERENCES attacks (id),
    at BIGINT NOT NULL,
    pcap BLOB NOT NULL
);

-- The last audit entry that the webhook has looked at. It has its one row once a webhook has been configured.
CREATE TABLE webhook_cursor (
    id BIGINT PRIMARY KEY,
    event BIGINT NOT NULL
);

-- The audit entries that the webhook has yet to deliver.
CREATE TABLE webhook_queue (
    event BIGINT PRIMARY KEY,
    subject TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_at BIGINT NOT NULL
);
CREATE INDEX webhook_queue_by_subject ON webhook_queue (subject, event);

-- `spec` has only the first few prefixes. `prefixes` has them all, one to a line.
CREATE TABLE rules (
    id TEXT PRIMARY KEY,
    site TEXT NOT NULL,
    lease TEXT,
    by_customer BIGINT NOT NULL,
    direction TEXT NOT NULL,
    spec TEXT NOT NULL,
    prefix_count BIGINT NOT NULL,
    spares_known_flows BIGINT NOT NULL,
    note TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    prefixes TEXT NOT NULL
);
CREATE INDEX rules_by_site ON rules (site, id);
CREATE INDEX rules_by_lease ON rules (lease, id);
CREATE INDEX rules_by_expiry ON rules (expires_at);

ALTER TABLE leases ADD COLUMN ceilings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE leases ADD COLUMN suspension TEXT;

CREATE TABLE lifts (
    rule TEXT PRIMARY KEY,
    site TEXT NOT NULL,
    lease TEXT,
    until BIGINT NOT NULL
);
