//! What the driver says about each GPU's health: its signals, and the errors that it gave.

use glacis_model::catalogue::{Sku, Topology};

use super::{Check, Finding, Verdict, check, each_gpu, pass_if, unknown};
use crate::{
    driver_error::{DriverError, ErrorKind},
    facts::{Evidence, Fabric, Gpu},
    signals::{Health, HealthCheck, table},
    words,
};

pub(super) fn checks(evidence: &Evidence, sku: &Sku) -> Vec<Check> {
    // Where no switch was sold, the fabric is judged only if a GPU says that it is part of one.
    let has_fabric = matches!(sku.topology, Topology::Switch | Topology::SwitchOrMesh)
        || evidence.gpus.iter().any(|gpu| gpu.fabric.is_some_and(|state| state != Fabric::NotSupported));
    let applicable = table::CHECKS.iter().filter(|group| has_fabric || group.name != table::FABRIC.name);
    driver_errors(evidence).into_iter().chain(applicable.map(|group| signals(evidence, group))).collect()
}

fn signals(evidence: &Evidence, group: &HealthCheck) -> Check {
    // A signal that an older driver lacks holds nothing back, but one that the driver refused does.
    let mut readings =
        evidence.gpus.iter().flat_map(|gpu| group.signals.iter().map(|signal| signal.health(gpu)));
    let refused = readings.any(|health| matches!(health, Some(Health::Refused(_))));
    let required = refused || !group.required.is_empty();
    Check { required, ..check(group.name, group.expected, each_gpu(evidence, |gpu| find(gpu, group))) }
}

fn find(gpu: &Gpu, group: &HealthCheck) -> Option<Finding> {
    let healths: Vec<Health> = group.signals.iter().filter_map(|signal| signal.health(gpu)).collect();
    let worst = healths.iter().max()?;
    let causes = healths.iter().filter_map(|health| match (health, worst) {
        (Health::Fault(cause), _) | (Health::Advice(cause), Health::Advice(_)) => Some(cause),
        _ => None,
    });
    Some(match worst {
        Health::Fault(_) => pass_if(false, words::join(causes, ", and ")),
        Health::Refused(cause) => unknown(format!("{cause}; run it as root")),
        Health::Advice(_) => unknown(words::join(causes, ", and ")),
        _ if group.required.iter().any(|signal| gpu.reading(signal).is_none()) => return None,
        Health::Good => pass_if(true, group.expected),
        Health::NotApplicable if gpu.is_partitioned() => unknown("hidden by MIG or vGPU"),
        Health::NotApplicable if gpu.ecc == Some(false) && group.name == table::ECC_ERRORS.name => {
            unknown("ECC is off")
        }
        Health::NotApplicable => pass_if(true, "not applicable to this card"),
    })
}

/// The check appears only if the driver gave an error.
fn driver_errors(evidence: &Evidence) -> Option<Check> {
    let describe = |error: &DriverError| format!("{:?} for {}", error.message, error.query);
    // An error of the machine's is about a GPU that could not be opened at all, or is a warning about one.
    let of_machine = evidence.errors.iter().map(|error| {
        let fails = error.kind() != ErrorKind::Refused;
        (fails, error.kind(), describe(error))
    });
    let of_gpus = evidence.gpus.iter().flat_map(|gpu| {
        let errors = gpu.errors.iter();
        errors.map(|error| {
            (error.kind().is_fault(), error.kind(), format!("GPU {}: {}", gpu.index, describe(error)))
        })
    });
    let errors: Vec<(bool, ErrorKind, String)> = of_machine.chain(of_gpus).collect();
    let fails = errors.iter().map(|(fails, ..)| *fails).max()?;
    let shown: Vec<String> =
        errors.iter().filter(|error| error.0 == fails).map(|error| error.2.clone()).collect();
    let verdict = if fails { Verdict::Fail } else { Verdict::Unknown };
    // What a user may not ask is left to the check that needs the answer.
    let required = errors.iter().any(|(_, kind, _)| *kind != ErrorKind::Refused);
    Some(Check { required, ..check("driver_errors", "none", (verdict, words::some(&shown, "; "))) })
}
