//! Sends automatic rules to the carriers as BGP FlowSpec, by way of BIRD.

pub(super) mod exports;
pub(crate) mod lifts;
mod route;
pub(super) mod safety;
pub(super) mod session;
#[cfg(test)]
mod tests;
mod wire;
