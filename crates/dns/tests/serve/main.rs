//! The name server on loopback, asked over real sockets.

mod answers;
mod forward;
mod model;
mod protocol;
mod rig;
mod secondaries;
mod transport;
