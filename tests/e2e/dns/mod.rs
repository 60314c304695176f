//! The name server among real resolvers, secondaries and checkers.

mod af_xdp;
mod certbot;
mod differential;
mod resolvers;
mod robustness;
mod secondaries;
mod updates;
