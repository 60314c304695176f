//! Finds floods in counters and samples, and says what to do about them. No I/O.
//!
//! Only unsolicited traffic is ever measured, so no download, however fast, can look like an attack. Samples
//! point at the slots worth a look, and only those slots' counters are read.

mod attack;
mod baseline;
mod detector;
mod fingerprint;
mod limits;
mod meter;
mod meters;
mod pattern;
mod realism;
mod site;
mod tally;
mod thin;
mod vector;

pub use crate::{
    attack::{Alarm, Attack, Fingerprint, Remedy},
    detector::Detector,
    limits::{Limits, Throughput},
    meter::{Load, Reading},
    pattern::Pattern,
    site::{Pool, Site},
    tally::{Network, Port, Ranking, Tally},
};
