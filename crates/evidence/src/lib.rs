//! Hardware evidence, judging and signatures; no I/O.
//!
//! [`read`] turns saved tool output into [`Evidence`], [`merge`] joins several pieces, [`judge`] compares
//! the result with a SKU, and [`attestation`] signs it.

#![forbid(unsafe_code)]

pub mod api;
pub mod attestation;
pub mod driver_error;
pub mod facts;
mod hardware;
mod judge;
mod matrix;
mod merge;
mod read;
pub mod render;
pub mod signals;
mod signature;
mod words;

pub use facts::Evidence;
pub use hardware::{Hardware, HardwareGpu};
pub use judge::{Check, Report, Scope, Verdict, judge};
pub use matrix::Matrix;
pub use merge::{Contradiction, merge};
pub use read::{MAX_INPUT_BYTES, Unusable, read};
pub use signature::{BadSignature, PublicKey, SecretKey, Signed};
