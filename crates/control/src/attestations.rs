//! Judging machines' hardware, and which verdict a lease needs.

use glacis_evidence::{
    Scope, Signed, Verdict,
    api::{Attestation, CertificateKey},
    attestation::{Certificate, gpu_uuids},
    judge,
};
use glacis_model::catalogue::Catalogue;
use glacis_store::{LeaseRow, NewAttestation, new_id};
use glacis_wire::{
    api::{
        machine::{MachineAttestation, MachineVerdict},
        token::Role,
    },
    problem::Code,
};
use jiff::SignedDuration;
use serde_json::json;

use crate::{Change, Result, error::refuse};

/// Bounds what a machine's root user can add to the database.
const MAX_A_DAY: u64 = 100;

#[derive(Clone, Copy, Debug)]
pub struct AttestationPolicy {
    /// Whether a machine is leased only with a pass no older than `max_age`.
    pub required: bool,
    pub max_age: SignedDuration,
    pub nonce_lifetime: SignedDuration,
}

impl Default for AttestationPolicy {
    fn default() -> Self {
        Self {
            required: false,
            max_age: SignedDuration::from_hours(24),
            nonce_lifetime: SignedDuration::from_mins(5),
        }
    }
}

impl Change {
    /// Why the machine may not be delivered on its newest attestation, if it may not.
    fn objection(&self, newest: Option<&Attestation>, sku: &str) -> Option<String> {
        let Some(newest) = newest else {
            return Some("it has not attested since it was last enrolled or leased".to_owned());
        };
        let max_age = self.policy.attestation.max_age;
        if newest.verdict != Verdict::Pass {
            let counted =
                newest.checks.iter().filter(|check| check.required || check.verdict == Verdict::Fail);
            let causes: Vec<&str> = counted
                .filter(|check| check.verdict == newest.verdict)
                .map(|check| check.name.as_str())
                .collect();
            Some(format!("the verdict of {} is {}, on {}", newest.id, newest.verdict, causes.join(", ")))
        } else if newest.sku != sku {
            Some(format!("it passed as {}, and is now sold as {sku}", newest.sku))
        } else {
            (newest.created_at + max_age < self.now)
                .then(|| format!("its pass at {} is more than {max_age:#} old", newest.created_at))
        }
    }

    /// Judges a machine's statement against its SKU, and keeps the verdict, whatever it is.
    pub async fn attest(
        &mut self,
        machine: &str,
        signed: Signed,
        catalogue: &Catalogue,
    ) -> Result<Attestation> {
        let (statement, machine_key) = self.accept_statement(machine, &signed).await?;
        let enrolment = self.actor.id.clone();
        let yesterday = self.now - SignedDuration::from_hours(24);
        if self.count_attestations(machine, &enrolment, yesterday).await? >= MAX_A_DAY {
            return refuse(Code::AttestationLimit, format!("a machine can attest {MAX_A_DAY} times a day"));
        }
        let sold = self.machine_row(machine).await?.machine;
        let sku = catalogue
            .sku(&sold.sku)
            .map_err(|why| Code::Invalid.because(format!("machine {machine}: {why}")))?;
        let (report, gpus) =
            (judge(&statement.evidence, sku, catalogue, Scope::Machine), gpu_uuids(&statement.evidence));
        let only_in = |these: &[String], those: &[String]| {
            Vec::from_iter(these.iter().filter(|uuid| !those.contains(uuid)).cloned())
        };
        let compared = gpus.as_ref().zip(self.last_gpus(machine).await?);
        let (gpus_added, gpus_removed) =
            compared.map(|(now, before)| (only_in(now, &before), only_in(&before, now))).unwrap_or_default();
        let attestation = Attestation {
            id: new_id("att", self.now),
            machine: sold.id.clone(),
            sku: sku.name.clone(),
            lease: sold.lease,
            verdict: report.verdict,
            checks: report.checks.clone(),
            gpus_changed: !(gpus_added.is_empty() && gpus_removed.is_empty()),
            gpus_added,
            gpus_removed,
            created_at: self.now,
        };
        let certificate = Certificate {
            machine: sold.id,
            issued_at: self.now,
            sku: sku.clone(),
            report,
            machine_key,
            statement: signed,
        };
        let certificate = certificate.sign(&self.signing_key().await?);
        self.insert_attestation(NewAttestation {
            attestation: &attestation,
            enrolment: &enrolment,
            gpus,
            certificate,
        })
        .await?;
        self.audit_attestation(&attestation).await.map(|()| attestation)
    }

    async fn audit_attestation(&mut self, attestation: &Attestation) -> Result<()> {
        let Attestation { id, machine, sku, lease, verdict, gpus_added, gpus_removed, .. } = attestation;
        let customer = self.lease_rows(lease.as_deref().as_slice()).await?.pop().map(|lease| lease.customer);
        let detail = json!({"attestation": id, "machine": machine, "sku": sku, "verdict": verdict, "lease": lease, "customer": customer});
        self.audit("machine.attest", machine, &detail);
        if attestation.gpus_changed {
            self.audit(
                "machine.gpus_changed",
                machine,
                &json!({"attestation": id, "added": gpus_added, "removed": gpus_removed}),
            );
        }
        Ok(())
    }

    /// Gives a lease the newest attestation of the machine that it is coming to. A machine whose newest one failed is
    /// refused, unless an operator leases it `despite` that. Where a pass is required, nothing else will do.
    pub(crate) async fn deliver_attested(&mut self, lease: &LeaseRow, despite: bool) -> Result<()> {
        let (machine, newest) = (&lease.machine, self.enrolled_attestation(&lease.machine).await?);
        if despite && self.role != Role::Operator {
            return refuse(
                Code::Forbidden,
                "despite_attestation: only an operator can override an attestation",
            );
        }
        if let Some(why) =
            self.objection(newest.as_ref(), &lease.sku).filter(|_| self.policy.attestation.required)
        {
            return refuse(Code::NotAttested, format!("machine {machine} cannot be leased: {why}"));
        }
        // A machine that gets worse can stop answering, so an unknown verdict does not clear a failure.
        let failed = self
            .last_conclusive_attestation(machine)
            .await?
            .filter(|last| last.verdict == MachineVerdict::Fail);
        if let Some(MachineAttestation { id, failed_checks, created_at, .. }) = failed {
            if !despite {
                let detail = format!(
                    "machine {machine} failed on {} at {created_at:.0} (attestation {id}); mend it and attest again, or have \
                     an operator give despite_attestation",
                    failed_checks.join(", ")
                );
                return refuse(Code::AttestationFailed, detail);
            }
            self.audit("machine.override", machine, &json!({"attestation": id, "lease": lease.id}));
        }
        if let Some(newest) = newest {
            self.give_attestation_to(&lease.id, &newest.id).await?;
        }
        Ok(())
    }

    /// Replaces the key that signs certificates. Those that the old one signed still verify.
    pub async fn rotate_certificate_key(&mut self) -> Result<CertificateKey> {
        let old = self.certificate_key().await?.public_key;
        self.replace_certificate_key().await?;
        let keys = self.certificate_key().await?;
        self.audit(
            "certificate_key.rotate",
            "certificate_key",
            &json!({"public_key": keys.public_key, "retired": old}),
        );
        Ok(keys)
    }
}
