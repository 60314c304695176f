//! The filter's verdicts and decisions: on the host with an injected clock, and in the kernel beside that.

mod ceilings;
mod changes;
mod corpus;
mod detection;
mod fast_path;
mod flow_memory;
mod flows;
mod lists;
mod neighbours;
mod openings;
mod own_addresses;
mod properties;
mod reports;
mod rig;
mod rotation;
mod rules;
mod senders;
mod signatures;
mod silent_peer;
mod site;
mod sources;
mod spot_checks;
mod state;
mod surges;
mod thin_floods;
