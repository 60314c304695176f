//! The driver's health signals: what each is called, where it is found, and which readings are faults.
//!
//! The live reader and the readers of saved output only fill in [`Reading`]s. The rules are all in
//! [`table`], so a fault is judged the same way however it was read.

mod first_release;
mod reading;
pub mod table;

pub use reading::Reading;

use crate::{
    driver_error::{DriverError, ErrorKind},
    facts::Gpu,
};

/// One thing that the driver reports about a GPU's health.
#[derive(Clone, Copy)]
pub struct Signal {
    /// The key of the signal in [`Gpu::signals`].
    pub name: &'static str,
    /// Its paths in `nvidia-smi -q -x`. Where several are present, their numbers are added up.
    pub(crate) xml: &'static [&'static str],
    /// Its columns in `nvidia-smi --query-gpu`, which are added up in the same way.
    pub(crate) csv: &'static [&'static str],
    rule: Rule,
    /// What the report says when the rule is broken. `{}` is the reading and `{limit}` its limit.
    complaint: &'static str,
}

#[derive(Clone, Copy)]
enum Rule {
    /// A count, or a flag that reads as 0 or 1, is healthy up to this value.
    AtMost(i64),
    /// Any count above zero is worth telling the user, but one reading cannot prove a fault.
    AdviseAboveZero,
    /// Only these words are healthy, so a word that a later driver adds is a fault.
    OneOf(&'static [&'static str]),
    /// The function says whether the reading is healthy, given the reading of another signal as its limit.
    Against(&'static Signal, fn(i64, i64) -> bool),
    /// Any number is healthy, and only an error in its place is a fault.
    Readable,
}

/// A line of the report, and the signals that decide it.
pub struct HealthCheck {
    pub name: &'static str,
    pub(crate) expected: &'static str,
    pub signals: &'static [Signal],
    /// The machine cannot pass unless these were seen. Older drivers do not report the others.
    pub(crate) required: &'static [Signal],
}

/// What one reading says, ordered from the least to the most serious.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    NotApplicable,
    Good,
    Advice(String),
    /// The driver would not answer this user.
    Refused(String),
    Fault(String),
}

/// Every signal of every check.
pub fn all() -> impl Iterator<Item = &'static Signal> {
    table::CHECKS.iter().flat_map(|check| check.signals)
}

impl Signal {
    /// What this GPU's reading says, or `None` if it was not seen or says nothing by itself.
    pub(crate) fn health(&self, gpu: &Gpu) -> Option<Health> {
        let fault_unless = |good, complaint| if good { Health::Good } else { Health::Fault(complaint) };
        let complaint = |value: &dyn ToString| self.complaint.replace("{}", &value.to_string());
        let answer =
            |text: &dyn ToString| format!("the driver answered {:?} for {}", text.to_string(), self.name);
        Some(match (gpu.reading(self)?, self.rule) {
            (Reading::NotSupported, _) => Health::NotApplicable,
            (Reading::Error(error), _) if ErrorKind::of(&error) == ErrorKind::Refused => {
                Health::Refused(answer(&error))
            }
            (Reading::Word(word), Rule::OneOf(good)) => {
                fault_unless(good.contains(&&*word), complaint(&word))
            }
            (Reading::Error(text) | Reading::Word(text), _) => Health::Fault(answer(&text)),
            (Reading::Number(number), Rule::OneOf(_)) => Health::Fault(answer(&number)),
            (Reading::Number(number), Rule::AtMost(most)) => {
                fault_unless((0..=most).contains(&number), complaint(&number))
            }
            (Reading::Number(0), Rule::AdviseAboveZero) => Health::Good,
            (Reading::Number(number), Rule::AdviseAboveZero) => Health::Advice(complaint(&number)),
            (Reading::Number(number), Rule::Against(limit, good)) => {
                let Reading::Number(limit) = gpu.reading(limit)? else { return None };
                fault_unless(good(number, limit), complaint(&number).replace("{limit}", &limit.to_string()))
            }
            (Reading::Number(_), Rule::Readable) => return None,
        })
    }
}

impl Gpu {
    pub fn reading(&self, signal: &Signal) -> Option<Reading> {
        self.signals.get(signal.name).cloned().or_else(|| first_release::reading(self, signal))
    }

    /// Stores readings of the health signals.
    pub fn record(&mut self, readings: impl IntoIterator<Item = (Signal, Reading)>) {
        for (signal, reading) in readings {
            match &reading {
                Reading::Error(error) if ErrorKind::of(error) == ErrorKind::Lost => self.lost = true,
                _ => drop(self.signals.insert(signal.name.to_owned(), reading)),
            }
        }
        first_release::fill_fields(self);
    }

    /// Stores an error that the driver gave. Each message is kept once, with the first query that gave it.
    pub fn record_error(&mut self, error: DriverError) {
        match error.kind() {
            ErrorKind::Lost => self.lost = true,
            kind if kind.is_harmless() || self.errors.iter().any(|known| known.message == error.message) => {}
            _ => self.errors.push(error),
        }
    }

    /// Takes in another look at the same GPU. Of two readings of one signal, the more serious stands.
    pub(crate) fn absorb_health(&mut self, other: &Self) {
        // Starting from all that is known keeps the readings that only the first release's fields hold.
        let mut readings: Vec<_> =
            all().filter_map(|signal| Some((*signal, self.reading(signal)?))).collect();
        for signal in all() {
            let unread = matches!(self.reading(signal), None | Some(Reading::NotSupported));
            let worse = signal.health(other) > signal.health(self).max(Some(Health::Good));
            let mut take = |signal: &Signal| readings.extend(other.reading(signal).map(|new| (*signal, new)));
            if unread || worse {
                take(signal);
            }
            // A reading is only a fault together with the limit that it broke.
            if let (true, Rule::Against(limit, _)) = (worse, signal.rule) {
                take(limit);
            }
        }
        self.record(readings);
        other.errors.iter().for_each(|error| self.record_error(error.clone()));
        self.lost |= other.lost;
    }
}
