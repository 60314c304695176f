//! Verdicts on machines' hardware, their certificates, and the rule that a lease needs a fresh pass.

use glacis_evidence::{
    Scope, Signed, Verdict,
    api::{Attestation, AttestationFilter},
    attestation::{Certificate, gpu_uuids},
    judge,
};
use glacis_model::catalogue::Catalogue;
use glacis_wire::{
    api::{Page, Paging, lease::Lease},
    problem::{Code, Problem},
};
use jiff::SignedDuration;
use serde_json::json;

use crate::{
    Change, Db, Named, Result, new_id,
    sql::{Row, cursor, page},
};

/// Bounds what a machine's root user can add to the database.
const MAX_A_DAY: u64 = 100;

const ATTESTATIONS: &str =
    "SELECT a.id, a.number, a.machine, a.sku, a.lease, verdict, checks, gpus_changed, gpus_added,
    gpus_removed, a.created_at FROM attestations a LEFT JOIN leases l ON l.id = a.lease WHERE TRUE";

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

fn read_attestation(row: &Row) -> Result<Attestation> {
    Ok(read!(row => Attestation {
        id, machine, sku, lease, verdict, checks, gpus_changed, gpus_added, gpus_removed, created_at
    }))
}

impl Db {
    /// The attestation, unless `customer` is given and it belongs to no lease of that customer.
    pub async fn attestation(&mut self, id: &str, customer: Option<&str>) -> Result<Attestation> {
        let sql = sql!(ATTESTATIONS).bind("AND a.id =", id).and("l.customer =", customer);
        Ok(self
            .all(sql, read_attestation)
            .await?
            .pop()
            .ok_or_else(|| Problem::not_found("attestation", id))?)
    }

    /// The newest first.
    pub async fn attestations(
        &mut self,
        filter: &AttestationFilter,
        paging: &Paging,
    ) -> Result<Page<Attestation>> {
        let machine = self.stored_id_if(Named::Machine, filter.machine.as_deref()).await?;
        let sql = sql!(ATTESTATIONS)
            .and("a.machine =", machine)
            .and("a.lease =", filter.lease.as_ref())
            .and("l.customer =", filter.customer.as_ref())
            .and("verdict =", filter.verdict)
            .and("gpus_changed =", filter.gpus_changed)
            .and("a.number <", cursor::<u64>(paging)?)
            .bind("ORDER BY a.number DESC LIMIT", paging.size() + 1);
        let numbered = self.all(sql, |row| Ok((row.get::<u64>("number")?, read_attestation(row)?))).await?;
        let Page { items, next_cursor } = page(numbered, paging, |(number, _)| number.to_string());
        Ok(Page { items: items.into_iter().map(|(_, attestation)| attestation).collect(), next_cursor })
    }

    pub async fn certificate(&mut self, attestation: &Attestation) -> Result<Signed> {
        let sql = sql!("SELECT certificate FROM attestations WHERE id = $1", attestation.id);
        let found = self.all(sql, |row| row.get("certificate")).await?.pop();
        Ok(found.ok_or_else(|| Problem::not_found("attestation", &attestation.id))?)
    }

    /// The newest certificate for the machine that the lease is on.
    pub async fn lease_certificate(&mut self, lease: &Lease) -> Result<Signed> {
        let newest = "SELECT certificate FROM attestations WHERE lease = $1 AND machine = $2 ORDER BY number DESC LIMIT 1";
        let found =
            self.all(sql!(newest, lease.id, lease.machine), |row| row.get("certificate")).await?.pop();
        Ok(found.ok_or_else(|| Problem::not_found("certificate for lease", &lease.id))?)
    }

    /// Why the machine may not be delivered on its newest attestation, if it may not.
    fn objection(&self, newest: Option<&Attestation>, sku: &str) -> Option<String> {
        let Some(newest) = newest else {
            return Some("it has not attested since it was last enrolled or leased".to_owned());
        };
        let max_age = self.policy().attestation.max_age;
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
}

impl Change {
    /// Judges a machine's statement against its SKU, and keeps the verdict, whatever it is.
    pub async fn attest(
        &mut self,
        machine: &str,
        signed: Signed,
        catalogue: &Catalogue,
    ) -> Result<Attestation> {
        let (statement, machine_key) = self.accept_statement(machine, &signed).await?;
        let enrolment = self.actor.id.clone();
        let today = "SELECT COUNT(*) AS n FROM attestations WHERE machine = $1 AND enrolment = $2 AND created_at > $3";
        let today = sql!(today, machine, enrolment, self.now - SignedDuration::from_hours(24));
        if self.count(today).await? >= MAX_A_DAY {
            return Err(Code::AttestationLimit
                .because(format!("a machine can attest {MAX_A_DAY} times a day"))
                .into());
        }
        let sold = self.machine(machine).await?;
        let sku = catalogue
            .sku(&sold.sku)
            .map_err(|why| Code::Invalid.because(format!("machine {machine}: {why}")))?;
        let report = judge(&statement.evidence, sku, catalogue, Scope::Machine);
        let gpus = gpu_uuids(&statement.evidence);
        let (added, removed) = self.gpu_changes(machine, gpus.as_deref()).await?;
        let (id, changed) = (new_id("att", self.now), !(added.is_empty() && removed.is_empty()));
        self.audit(
            "machine.attest",
            machine,
            &json!({"attestation": id, "sku": sku.name, "verdict": report.verdict}),
        )
        .await?;
        if changed {
            self.audit(
                "machine.gpus_changed",
                machine,
                &json!({"attestation": id, "added": added, "removed": removed}),
            )
            .await?;
        }
        let number = self.count(sql!("SELECT MAX(number) AS n FROM attestations")).await? + 1;
        let mut row = values![
            id,
            number,
            machine,
            enrolment,
            sku.name,
            sold.lease,
            report.verdict,
            report.checks,
            gpus
        ];
        let certificate = Certificate {
            machine: sold.id,
            issued_at: self.now,
            sku: sku.clone(),
            report,
            machine_key,
            statement: signed,
        };
        row.extend(values![changed, added, removed, certificate.sign(&self.signing_key().await?), self.now]);
        let insert = sql!(
            "INSERT INTO attestations (id, number, machine, enrolment, sku, lease, verdict, checks, gpus,
             gpus_changed, gpus_added, gpus_removed, certificate, created_at) VALUES"
        );
        self.run(insert.tuple(row)).await?;
        self.attestation(&id, None).await
    }

    /// The UUIDs that came and went since the machine last identified all its GPUs.
    async fn gpu_changes(
        &mut self,
        machine: &str,
        gpus: Option<&[String]>,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let last = "SELECT gpus FROM attestations WHERE machine = $1 AND gpus IS NOT NULL ORDER BY number DESC LIMIT 1";
        let before = self.all::<Vec<String>>(sql!(last, machine), |row| row.get("gpus")).await?.pop();
        let only_in = |these: &[String], those: &[String]| {
            these.iter().filter(|uuid| !those.contains(uuid)).cloned().collect()
        };
        Ok(gpus
            .zip(before)
            .map(|(now, before)| (only_in(now, &before), only_in(&before, now)))
            .unwrap_or_default())
    }

    /// Gives a lease the newest attestation of the machine that it is coming to. Where a pass is required,
    /// refuses the machine without one.
    pub(crate) async fn deliver_attested(&mut self, machine: &str, lease: &str) -> Result<()> {
        let newest = sql!(ATTESTATIONS)
            .bind("AND a.machine =", machine)
            .push("AND enrolment = (SELECT token FROM enrolments WHERE machine = $1) ORDER BY a.number DESC LIMIT 1");
        let newest = self.all(newest, read_attestation).await?.pop();
        if self.policy().attestation.required {
            let sku = self.machine(machine).await?.sku;
            if let Some(why) = self.objection(newest.as_ref(), &sku) {
                return Err(Code::NotAttested
                    .because(format!("machine {machine} cannot be leased: {why}"))
                    .into());
            }
        }
        if let Some(newest) = newest {
            self.run(sql!("UPDATE attestations SET lease = $2 WHERE id = $1", newest.id, lease)).await?;
        }
        Ok(())
    }
}
