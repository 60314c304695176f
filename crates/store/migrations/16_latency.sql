-- A host that stands for a city.
CREATE TABLE latency_targets (
    id TEXT PRIMARY KEY,
    city TEXT NOT NULL,
    ipv4 BLOB,
    ipv6 BLOB
);

-- Where the other sites probe each router.
CREATE TABLE latency_routers (
    site TEXT NOT NULL,
    router TEXT NOT NULL,
    ipv4 BLOB,
    ipv6 BLOB,
    seen_at BIGINT NOT NULL,
    PRIMARY KEY (site, router)
);

-- One router's probes of one target on one day. `round_trips` is a histogram, as JSON. `answered` tells whether the
-- last report, which came at `probed_at`, had a reply.
CREATE TABLE latency_days (
    site TEXT NOT NULL,
    router TEXT NOT NULL,
    day BIGINT NOT NULL,
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    family BIGINT NOT NULL,
    lost BIGINT NOT NULL,
    round_trips TEXT NOT NULL,
    probed_at BIGINT NOT NULL,
    answered BIGINT NOT NULL,
    PRIMARY KEY (site, router, day, kind, target, family)
);
