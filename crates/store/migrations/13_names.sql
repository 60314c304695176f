-- Each forward name. The owner is a customer's id, or empty for the operator. `txt` and `others` are JSON arrays: of its
-- texts, and of its records that are neither texts nor addresses, such as "MX 10 mail.example.org".
CREATE TABLE names (
    owner TEXT NOT NULL,
    label TEXT NOT NULL,
    txt TEXT NOT NULL,
    others TEXT NOT NULL,
    PRIMARY KEY (owner, label)
);

-- The A and AAAA records. An address of the operator's may lie outside all pools.
CREATE TABLE name_addresses (
    owner TEXT NOT NULL,
    label TEXT NOT NULL,
    address BLOB NOT NULL,
    unit BLOB NOT NULL,
    PRIMARY KEY (owner, label, address)
);
CREATE INDEX name_addresses_by_unit ON name_addresses (unit);

INSERT INTO names SELECT n.customer, n.label, COALESCE(t.txt, '[]'), '[]'
    FROM forward_names n LEFT JOIN texts t ON t.customer = n.customer AND t.label = n.label;
INSERT INTO name_addresses SELECT customer, label, address, unit FROM records;
DROP VIEW forward_names;
DROP TABLE records;
DROP TABLE texts;

-- Customers' TSIG keys. Checking a signature takes the secret itself. A revoked key keeps its row, with no secret, so that
-- restoring a backup cannot bring it back.
CREATE TABLE dns_keys (
    id TEXT PRIMARY KEY,
    customer TEXT NOT NULL,
    name TEXT NOT NULL UNIQUE,
    algorithm TEXT NOT NULL,
    secret TEXT,
    note TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    problem TEXT
);
CREATE INDEX dns_keys_by_customer ON dns_keys (customer, id);
