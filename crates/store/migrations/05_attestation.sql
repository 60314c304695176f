-- The secret key that signs certificates, shared by all replicas.
CREATE TABLE certificate_key (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    secret TEXT NOT NULL
);

-- A machine's key, from its enrolment until its next lease ends. The token's id names the enrolment.
CREATE TABLE enrolments (
    machine TEXT PRIMARY KEY REFERENCES machines (id),
    token TEXT NOT NULL,
    public_key TEXT NOT NULL,
    -- The one nonce that is outstanding.
    nonce TEXT,
    nonce_expires_at BIGINT
);

-- Kept for good, like leases. Checks and the lists of UUIDs are JSON.
CREATE TABLE attestations (
    id TEXT PRIMARY KEY,
    -- The order in which they were made; two can share a millisecond.
    number BIGINT NOT NULL UNIQUE,
    machine TEXT NOT NULL,
    enrolment TEXT NOT NULL,
    sku TEXT NOT NULL,
    lease TEXT REFERENCES leases (id),
    verdict TEXT NOT NULL,
    checks TEXT NOT NULL,
    -- NULL unless every GPU was identified.
    gpus TEXT,
    gpus_changed BIGINT NOT NULL,
    gpus_added TEXT NOT NULL,
    gpus_removed TEXT NOT NULL,
    certificate TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX attestations_by_machine ON attestations (machine, number);
CREATE INDEX attestations_by_lease ON attestations (lease, number);
