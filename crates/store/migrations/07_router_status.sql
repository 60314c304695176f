-- What a router last said is in effect in its kernel, as JSON, and when the API received that.
ALTER TABLE nodes ADD COLUMN status TEXT;
ALTER TABLE nodes ADD COLUMN status_at BIGINT;

-- To find the machine that has a MAC address. `macs` is a JSON array of up to four strings of 17 characters, so each
-- has a fixed place in it. The indexes are not unique, because older data may repeat an address.
CREATE INDEX machines_by_mac1 ON machines (substr(macs, 3, 17));
CREATE INDEX machines_by_mac2 ON machines (substr(macs, 23, 17));
CREATE INDEX machines_by_mac3 ON machines (substr(macs, 43, 17));
CREATE INDEX machines_by_mac4 ON machines (substr(macs, 63, 17));
