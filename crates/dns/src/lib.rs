//! The authoritative name server.
