-- Each router's uplinks, as last reported. Their five-minute samples have the subject "uplink:", then the site, the router
-- and the name with colons between them; the sum of a site's has "uplinks:" and the site.
CREATE TABLE uplinks (
    site TEXT NOT NULL,
    router TEXT NOT NULL,
    name TEXT NOT NULL,
    capacity_bps BIGINT,
    -- The level of which the audit log last told.
    level TEXT NOT NULL,
    -- The highest cumulative counts, as JSON, and when they were zero.
    counts TEXT NOT NULL,
    counted_since BIGINT NOT NULL,
    first_read_at BIGINT NOT NULL,
    read_at BIGINT NOT NULL,
    PRIMARY KEY (site, router, name)
);
