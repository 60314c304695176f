-- The VLAN ids that the site's private networks get, as JSON.
ALTER TABLE sites ADD COLUMN private_vlans TEXT;

CREATE TABLE networks (
    id TEXT PRIMARY KEY,
    customer TEXT NOT NULL,
    site TEXT NOT NULL,
    name TEXT,
    vlan BIGINT NOT NULL,
    subnet TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (site, vlan)
);
CREATE INDEX networks_by_customer ON networks (customer, id);

CREATE TABLE network_members (
    network TEXT NOT NULL REFERENCES networks (id),
    lease TEXT NOT NULL REFERENCES leases (id),
    address BLOB NOT NULL,
    PRIMARY KEY (network, address),
    UNIQUE (lease, network)
);

-- The private VLANs that a machine's switch port should have, or may still have. `state` is joining, applied or leaving, and
-- `stamp` is random and new with each change. VLAN 0 stands for any, on a port whose state is in doubt, as after a restore.
CREATE TABLE port_vlans (
    machine TEXT NOT NULL,
    vlan BIGINT NOT NULL,
    site TEXT NOT NULL,
    customer TEXT NOT NULL,
    state TEXT NOT NULL,
    stamp BIGINT NOT NULL,
    PRIMARY KEY (machine, vlan)
);
CREATE INDEX port_vlans_by_site ON port_vlans (site, vlan);
