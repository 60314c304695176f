//! What a drill measured, and the promises that it is held to.

use std::{fmt, time::Duration};

use super::{Family, witnesses::Clients};
use crate::{Flood, flood::Vector};

/// What became of a flood's frames over some time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    pub offered: u64,
    pub passed: u64,
    pub seconds: f64,
}

impl Window {
    /// Whether no more passed than a `ceiling` in packets a second, or without one than 1%.
    pub(super) fn is_within(self, ceiling: Option<u32>) -> bool {
        /// A bucket's depth, and the ticks of its clock.
        const BURST_SECONDS: f64 = 0.11;
        let allowed = match ceiling {
            Some(ceiling) => f64::from(ceiling) * (self.seconds + BURST_SECONDS),
            None => self.offered as f64 / 100.0,
        };
        self.offered > 0 && self.passed as f64 <= allowed
    }
}

/// What became of one shape of a flood.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// From its first packet until the last alarm against it was in the kernel. `None` if it was never mitigated.
    pub held_in: Option<Duration>,
    /// The same for the last rule, if it has any.
    pub rule_in: Option<Duration>,
    pub afterwards: Window,
}

/// A row of the table.
pub struct Outcome {
    pub(super) flood: &'static Flood,
    pub(super) family: Family,
    /// The packets a second that may pass, or `None` for 1% of the flood.
    pub(super) allowed: Option<u32>,
    pub(super) shapes: Vec<Shape>,
    /// Frames of real traffic that the filter dropped, new clients' aside.
    pub(super) lost: u64,
    /// The download's payload as a share of the port.
    pub(super) download: f64,
    pub(super) clients: Clients,
    /// The real traffic that did not work, and what else went wrong.
    pub(super) faults: Vec<String>,
    /// What `glacis explain` said at the end.
    pub explanation: String,
}

impl Outcome {
    pub const HEADER: &str = "\
        | Flood | IP | Offered, kpps | Held in, ms | Rule in, ms | Then passed | Allowed | Real packets lost | Download, of port | New clients |\n\
        |---|---|--:|--:|--:|--:|--:|--:|--:|--:|";

    /// The promises that were not kept, given this long for the alarm and for any rule.
    pub fn misses(&self, to_hold: Duration, to_rule: Duration) -> Vec<String> {
        let Clients { tried, answered } = self.clients;
        // Nothing tells such a flood from real clients, so their share is only reported.
        let indistinguishable = self.flood.shapes == [[Vector::RetransmittedSyn]];
        let checks = [
            (self.held_in().is_some_and(|time| time <= to_hold), format!("not held in {to_hold:?}")),
            (self.rule_in().is_none_or(|time| time <= to_rule), format!("no rule in {to_rule:?}")),
            (
                self.shapes.iter().all(|shape| shape.afterwards.is_within(self.allowed)),
                "too much passed".to_owned(),
            ),
            (self.lost == 0, "the filter dropped real traffic".to_owned()),
            (self.download >= 0.4, "the download had under 40% of the port".to_owned()),
            (
                indistinguishable || tried > 0 && answered * 100 >= tried * 95,
                format!("{answered} of {tried} new clients were answered"),
            ),
        ];
        checks
            .into_iter()
            .filter(|(kept, _)| !kept)
            .map(|(_, miss)| miss)
            .chain(self.faults.clone())
            .collect()
    }

    /// The slowest shape's time.
    fn held_in(&self) -> Option<Duration> {
        self.shapes.iter().try_fold(Duration::ZERO, |slowest, shape| Some(slowest.max(shape.held_in?)))
    }

    fn rule_in(&self) -> Option<Duration> {
        self.shapes.iter().filter_map(|shape| shape.rule_in).max()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum =
            |field: fn(Window) -> f64| self.shapes.iter().map(|shape| field(shape.afterwards)).sum::<f64>();
        let (offered, passed) = (sum(|window| window.offered as f64), sum(|window| window.passed as f64));
        let kilo_seconds = sum(|window| window.seconds) * 1000.0;
        let (passed, allowed) = match self.allowed {
            Some(ceiling) => (
                format!("{:.1} kpps", passed / kilo_seconds),
                format!("{} kpps", f64::from(ceiling) / 1000.0),
            ),
            None => (format!("{:.2}%", 100.0 * passed / offered), "1%".to_owned()),
        };
        let ms = |time: Option<Duration>, none: &str| {
            time.map_or(none.to_owned(), |time| time.as_millis().to_string())
        };
        let (held, rule) = (ms(self.held_in(), "never"), ms(self.rule_in(), "–"));
        write!(
            f,
            "| {} | {} | {:.0} | {held} | {rule} | {passed} | {allowed} | {} | {:.0}% | {:.0}% |",
            self.flood.name,
            self.family,
            offered / kilo_seconds,
            self.lost,
            100.0 * self.download,
            100.0 * self.clients.answered as f64 / self.clients.tried as f64,
        )
    }
}
