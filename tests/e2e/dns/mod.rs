//! The name server among real resolvers, secondaries and checkers.

mod differential;
mod resolvers;
mod robustness;
mod secondaries;
