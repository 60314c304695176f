-- One text for SQLite and PostgreSQL: only BIGINT, TEXT and BLOB (which PostgreSQL gets as BYTEA).
-- Times are Unix milliseconds, flags are 0 or 1, and addresses are 16 bytes, IPv4 in its mapped form.

-- The one row that every change locks first, so that numbers follow commit order.
CREATE TABLE head (
    id BIGINT PRIMARY KEY CHECK (id = 1),
    epoch BIGINT NOT NULL,
    number BIGINT NOT NULL,
    -- Deletions up to this number are forgotten.
    pruned BIGINT NOT NULL,
    audit BIGINT NOT NULL
);

-- Desired state as nodes receive it: the latest entry under each key, or NULL for a deletion.
CREATE TABLE feed (
    feed TEXT NOT NULL,
    key TEXT NOT NULL,
    number BIGINT NOT NULL,
    entry TEXT,
    at BIGINT NOT NULL,
    PRIMARY KEY (feed, key)
);
CREATE UNIQUE INDEX feed_by_number ON feed (feed, number);
CREATE INDEX feed_deletions ON feed (at) WHERE entry IS NULL;

CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    feed TEXT NOT NULL,
    name TEXT NOT NULL,
    site TEXT,
    version TEXT,
    number BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    reason TEXT,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_subject ON audit (subject, id);

CREATE TABLE replies (
    actor TEXT NOT NULL,
    key TEXT NOT NULL,
    request TEXT NOT NULL,
    reply TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (actor, key)
);

-- Periodic work that one replica at a time may do.
CREATE TABLE duties (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    until BIGINT NOT NULL
);

CREATE TABLE sites (
    id TEXT PRIMARY KEY,
    country TEXT NOT NULL,
    region TEXT,
    city TEXT NOT NULL,
    uplink_gbps BIGINT,
    gateway4 BLOB,
    gateway6 BLOB,
    modes TEXT NOT NULL,
    flow_salt TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE pools (
    id TEXT PRIMARY KEY,
    site TEXT NOT NULL REFERENCES sites (id),
    prefix TEXT NOT NULL,
    family BIGINT NOT NULL,
    low BLOB NOT NULL UNIQUE,
    high BLOB NOT NULL,
    draining BIGINT NOT NULL DEFAULT 0,
    size BIGINT NOT NULL,
    -- This many units from the start have a row in addresses.
    stocked BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

-- A deleted customer keeps its row, so that its id is never used again.
CREATE TABLE customers (
    id TEXT PRIMARY KEY,
    name TEXT,
    external_ref TEXT,
    created_at BIGINT NOT NULL,
    deleted_at BIGINT
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    name TEXT,
    role TEXT NOT NULL,
    customer TEXT,
    site TEXT,
    machine TEXT,
    read_only BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);
CREATE INDEX tokens_by_customer ON tokens (customer, id);

CREATE TABLE machines (
    id TEXT PRIMARY KEY,
    site TEXT NOT NULL REFERENCES sites (id),
    sku TEXT NOT NULL,
    sku_gbps BIGINT NOT NULL,
    upgrade_gbps BIGINT,
    vlan BIGINT,
    macs TEXT NOT NULL,
    next_hop4 BLOB,
    next_hop6 BLOB,
    created_at BIGINT NOT NULL
);
CREATE INDEX machines_by_next_hop4 ON machines (next_hop4);
CREATE INDEX machines_by_next_hop6 ON machines (next_hop6);

-- An ended lease outlives its site and machine.
CREATE TABLE leases (
    id TEXT PRIMARY KEY,
    customer TEXT NOT NULL REFERENCES customers (id),
    site TEXT NOT NULL,
    machine TEXT NOT NULL,
    sku TEXT NOT NULL,
    port_gbps BIGINT NOT NULL,
    upgraded BIGINT NOT NULL,
    modes TEXT NOT NULL,
    external_ref TEXT,
    started_at BIGINT NOT NULL,
    ended_at BIGINT
);
CREATE UNIQUE INDEX one_lease_a_machine ON leases (machine) WHERE ended_at IS NULL;
CREATE INDEX leases_by_customer ON leases (customer, id);

-- An IPv4 address or a /64. The site and the draining flag repeat the pool's, for the index below.
CREATE TABLE addresses (
    unit BLOB PRIMARY KEY,
    pool TEXT NOT NULL REFERENCES pools (id),
    site TEXT NOT NULL,
    family BIGINT NOT NULL,
    draining BIGINT NOT NULL,
    edge BIGINT NOT NULL,
    lease TEXT REFERENCES leases (id),
    -- Its place in the lease; 0 stays for the whole lease.
    place BIGINT,
    -- These two hold the reason, when they apply.
    reserved TEXT,
    hold TEXT,
    listed BIGINT NOT NULL DEFAULT 0,
    released_at BIGINT NOT NULL DEFAULT 0,
    smtp TEXT NOT NULL DEFAULT 'closed',
    smtp_reason TEXT,
    smtp_at BIGINT,
    -- The site's routers must have reached this state number before it is leased again.
    fence BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX addresses_on_offer ON addresses (site, family, released_at, unit)
    WHERE lease IS NULL AND reserved IS NULL AND hold IS NULL AND listed = 0 AND edge = 0 AND draining = 0;
CREATE INDEX addresses_by_lease ON addresses (lease) WHERE lease IS NOT NULL;

-- Who held an address, and when. Kept for good.
CREATE TABLE holdings (
    unit BLOB NOT NULL,
    lease TEXT NOT NULL REFERENCES leases (id),
    since BIGINT NOT NULL,
    until BIGINT
);
CREATE UNIQUE INDEX one_holder_an_address ON holdings (unit) WHERE until IS NULL;
CREATE INDEX holdings_by_unit ON holdings (unit, since);
CREATE INDEX holdings_by_lease ON holdings (lease);

-- A zone that is no longer served keeps its row, so that its serial goes on rising if it returns.
CREATE TABLE zones (
    name TEXT PRIMARY KEY,
    prefix TEXT,
    low BLOB,
    high BLOB,
    serial BIGINT NOT NULL,
    served BIGINT NOT NULL
);

CREATE TABLE ptrs (
    address BLOB PRIMARY KEY,
    unit BLOB NOT NULL REFERENCES addresses (unit),
    name TEXT NOT NULL
);
CREATE INDEX ptrs_by_unit ON ptrs (unit, address);

CREATE TABLE records (
    customer TEXT NOT NULL REFERENCES customers (id),
    label TEXT NOT NULL,
    address BLOB NOT NULL,
    unit BLOB NOT NULL REFERENCES addresses (unit),
    PRIMARY KEY (customer, label, address)
);
CREATE INDEX records_by_unit ON records (unit);
