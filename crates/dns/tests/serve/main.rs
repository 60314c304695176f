//! The name server on loopback, asked over real sockets.

mod answers;
mod model;
mod protocol;
mod rig;
mod secondaries;
mod transport;
