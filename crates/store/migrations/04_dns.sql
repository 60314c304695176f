-- The name of the pool's own zone (RFC 2317), if it is not in its /24's.
ALTER TABLE pools ADD COLUMN reverse_zone TEXT;

-- The TXT records of a forward name, as a JSON array.
CREATE TABLE texts (
    customer TEXT NOT NULL REFERENCES customers (id),
    label TEXT NOT NULL,
    txt TEXT NOT NULL,
    PRIMARY KEY (customer, label)
);

CREATE VIEW forward_names AS SELECT customer, label FROM records UNION SELECT customer, label FROM texts;

-- A /64 whose reverse zone other name servers serve; they are a JSON array.
CREATE TABLE delegations (
    unit BLOB PRIMARY KEY REFERENCES addresses (unit),
    nameservers TEXT NOT NULL
);
