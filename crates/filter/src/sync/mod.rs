//! Writes the site's state from the API into the maps and the routing table.

pub(crate) mod addresses;
pub(crate) mod changes;
pub(crate) mod claims;
pub(crate) mod desired;
pub(crate) mod own_addresses;
pub(crate) mod owner_cache;
pub(crate) mod prefix_lists;
pub(crate) mod routes;
pub(crate) mod rule_table;
pub(crate) mod rules;
pub(crate) mod secret;
pub(crate) mod slot_config;
pub(crate) mod slots;
pub(crate) mod whereabouts;
pub(crate) mod writer;
