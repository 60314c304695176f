//! Compares evidence with what was sold. What was not seen is unknown, never a pass.

mod all_reduce;
mod cards;
mod health;
mod host;
mod links;
mod topology;

use std::fmt;

use glacis_model::catalogue::{Catalogue, Sku};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    facts::{Evidence, Gpu},
    words,
};

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = HardwareVerdict)]
pub enum Verdict {
    Pass,
    Unknown,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = HardwareCheck)]
pub struct Check {
    /// What was checked, such as `gpu_count`.
    #[schema(example = "pcie_width")]
    pub name: String,
    /// Whether it is as it should be.
    pub verdict: Verdict,
    /// Whether being unknown keeps the machine from passing. A failure always fails it.
    pub required: bool,
    /// What the SKU promises, in words.
    #[schema(example = "x16")]
    pub expected: String,
    /// What the machine showed, in words.
    #[schema(example = "GPU 2: x8")]
    pub found: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub sku: String,
    pub verdict: Verdict,
    pub checks: Vec<Check>,
}

/// How much of the SKU is judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Machine,
    /// The GPUs and their links, without RAM, drives and port.
    Gpus,
}

/// Judges the evidence against `sku`. The catalogue is used only to say what a wrong card really is.
pub fn judge(evidence: &Evidence, sku: &Sku, catalogue: &Catalogue, scope: Scope) -> Report {
    let mut checks = Vec::new();
    checks.extend(evidence.source.map(|source| {
        check("source", "a live reading or saved output", pass_if(true, source.describe())).optional()
    }));
    if !evidence.doubts.is_empty() {
        checks.push(check("consistency", "inputs from one machine", unknown(evidence.doubts.join("; "))));
    }
    checks.extend(cards::checks(evidence, sku, catalogue));
    checks.extend(health::checks(evidence, sku));
    if let Some(nvlink) = &sku.nvlink {
        checks.push(topology::check(evidence, sku, nvlink));
        checks.extend(links::checks(evidence, sku, nvlink));
    }
    if sku.chassis.gpus > 1 {
        checks.push(all_reduce::check(evidence, sku));
    }
    if scope == Scope::Machine {
        checks.extend(host::checks(&evidence.host, &sku.chassis));
    }
    let counted = checks.iter().filter(|check| check.required || check.verdict == Verdict::Fail);
    let verdict = counted.map(|check| check.verdict).max().unwrap_or(Verdict::Unknown);
    Report { sku: sku.name.clone(), verdict, checks }
}

/// A verdict, and what was found.
type Finding = (Verdict, String);

fn unknown(why: impl Into<String>) -> Finding {
    (Verdict::Unknown, why.into())
}

fn not_seen() -> Finding {
    unknown("not seen")
}

/// The finding for a GPU that lacks the fact which a check needs.
fn unread(gpu: &Gpu) -> Finding {
    match gpu.errors.first() {
        _ if gpu.lost => unknown("lost from the bus"),
        Some(error) => unknown(format!("not read, and the driver gave {:?}", error.message)),
        None => not_seen(),
    }
}

fn pass_if(good: bool, found: impl Into<String>) -> Finding {
    (if good { Verdict::Pass } else { Verdict::Fail }, found.into())
}

fn check(name: &str, expected: impl Into<String>, (verdict, found): Finding) -> Check {
    Check { name: name.to_owned(), verdict, required: true, expected: expected.into(), found }
}

/// The worst finding among the GPUs, with those that it applies to. `None` is "not seen".
fn each_gpu(evidence: &Evidence, judge: impl Fn(&Gpu) -> Option<Finding>) -> Finding {
    let last = evidence.gpus.last().map_or(0, |gpu| gpu.index + 1);
    let findings: Vec<(Finding, u32)> = (0..evidence.gpu_count.unwrap_or(last))
        .map(|index| {
            (
                evidence.gpu(index).map_or_else(not_seen, |gpu| judge(gpu).unwrap_or_else(|| unread(gpu))),
                index,
            )
        })
        .collect();
    let Some(worst) = findings.iter().map(|((verdict, _), _)| *verdict).max() else { return not_seen() };
    let total = findings.len();
    let shown = findings.into_iter().filter(|((verdict, _), _)| *verdict == worst);
    let found = match words::gather(shown.map(|((_, found), index)| (found, index))).as_slice() {
        [(found, gpus)] if gpus.len() == total && worst != Verdict::Fail => found.clone(),
        groups => words::join(
            groups.iter().map(|(found, gpus)| format!("{}: {found}", words::numbered("GPU", gpus))),
            "; ",
        ),
    };
    if worst == Verdict::Pass && evidence.gpu_count.is_none() {
        return unknown(format!("{found}, but the input may leave GPUs out"));
    }
    (worst, found)
}

impl Check {
    fn optional(self) -> Self {
        Self { required: false, ..self }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        })
    }
}
