//! Runs the detector over the maps, and puts its alarms and rules into them.

pub(crate) mod attacks;
pub(crate) mod flow_quota;
pub(crate) mod mitigation;
pub(crate) mod peer_loads;
pub(crate) mod view;
