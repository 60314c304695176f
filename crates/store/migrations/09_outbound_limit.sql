-- How many unanswered openings a second a flooding machine may send. Null on a lease follows the site, and on a site
-- is the routers' default.
ALTER TABLE sites ADD COLUMN outbound_openings_per_second BIGINT;
ALTER TABLE leases ADD COLUMN outbound_openings_per_second BIGINT;

-- A customer reads the events of its own attacks.
CREATE INDEX attacks_by_customer ON attacks (customer, id);
