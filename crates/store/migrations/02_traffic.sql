-- When each set of kernel maps was read, the last two times.
CREATE TABLE reporters (
    id TEXT PRIMARY KEY,
    read_at BIGINT NOT NULL,
    read_before BIGINT NOT NULL
);

-- The highest cumulative counts that a reporter has given for a lease, and its drops by reason, as JSON.
CREATE TABLE counters (
    reporter TEXT NOT NULL,
    lease TEXT NOT NULL,
    counts TEXT NOT NULL,
    drops TEXT NOT NULL,
    PRIMARY KEY (lease, reporter)
);

-- Five-minute samples. The subject is a lease's id, or "site:" and a site's. Start is in Unix seconds.
CREATE TABLE samples (
    subject TEXT NOT NULL,
    start BIGINT NOT NULL,
    in_bytes4 BIGINT NOT NULL,
    out_bytes4 BIGINT NOT NULL,
    in_packets4 BIGINT NOT NULL,
    out_packets4 BIGINT NOT NULL,
    in_bytes6 BIGINT NOT NULL,
    out_bytes6 BIGINT NOT NULL,
    in_packets6 BIGINT NOT NULL,
    out_packets6 BIGINT NOT NULL,
    filtered_bytes BIGINT NOT NULL,
    filtered_packets BIGINT NOT NULL,
    PRIMARY KEY (subject, start)
);

-- The samples of a day that is over, packed. Hourly is set once its counts are kept by the hour.
CREATE TABLE sample_days (
    subject TEXT NOT NULL,
    start BIGINT NOT NULL,
    hourly BIGINT NOT NULL,
    in_bytes BIGINT NOT NULL,
    out_bytes BIGINT NOT NULL,
    samples BLOB NOT NULL,
    PRIMARY KEY (subject, start)
);
CREATE INDEX sample_days_by_age ON sample_days (hourly, start);
