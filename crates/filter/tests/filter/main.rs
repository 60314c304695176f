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
mod properties;
mod rig;
mod rules;
mod signatures;
mod site;
mod spot_checks;
mod state;
