-- How many tokens have been revoked. A change need not read its caller's token again while this is unchanged.
ALTER TABLE head ADD COLUMN revocations BIGINT NOT NULL DEFAULT 0;
-- Null while no import is under way, 0 while one is being checked, and then the number of its next step.
ALTER TABLE head ADD COLUMN import_step BIGINT;

-- The one import that is under way. The id changes when another process takes it over.
CREATE TABLE imports (
    id TEXT PRIMARY KEY,
    actor TEXT NOT NULL,
    reason TEXT,
    renewed_at BIGINT NOT NULL
);

-- What the import has yet to write, as JSON.
CREATE TABLE import_steps (
    number BIGINT PRIMARY KEY,
    step TEXT NOT NULL
);

-- What the import's steps rely on, each with the last step that does. The subject of an address is its unit.
CREATE TABLE import_claims (
    subject BLOB PRIMARY KEY,
    step BIGINT NOT NULL
);

-- What other changes have written since the import began to read, and the ports that they have decided.
CREATE TABLE import_rivals (subject BLOB PRIMARY KEY);

-- The secret that the site had before the last rotation, as JSON, while its routers still need it.
ALTER TABLE sites ADD COLUMN former_salt TEXT;
