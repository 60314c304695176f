-- A session is a customer's token that a sign-in link gave to a browser.
ALTER TABLE tokens ADD COLUMN session BIGINT NOT NULL DEFAULT 0;

-- The links that have not been used yet. Only a hash of each one's code is kept.
CREATE TABLE sign_in_links (
    hash TEXT PRIMARY KEY,
    customer TEXT NOT NULL,
    name TEXT,
    read_only BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
