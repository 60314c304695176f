//! Verdicts on machines' hardware, and their certificates.

use std::collections::HashMap;

use glacis_evidence::{
    Signed, Verdict,
    api::{Attestation, AttestationFilter},
};
use glacis_wire::api::{
    Page, Paging,
    lease::Lease,
    machine::{Machine, MachineAttestation, MachineVerdict},
};
use jiff::Timestamp;

use crate::{
    Change, Db, Error, Named, Result,
    sql::{Row, cursor, page},
};

const ATTESTATIONS: &str =
    "SELECT a.id, a.number, a.machine, a.sku, a.lease, verdict, checks, gpus_changed, gpus_added,
    gpus_removed, a.created_at FROM attestations a LEFT JOIN leases l ON l.id = a.lease WHERE TRUE";

/// An attestation, with what only the database keeps of it.
pub struct NewAttestation<'a> {
    pub attestation: &'a Attestation,
    /// The id of the token that goes with the machine's key.
    pub enrolment: &'a str,
    /// The UUIDs, if every GPU was identified.
    pub gpus: Option<Vec<String>>,
    pub certificate: Signed,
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
        self.all(sql, read_attestation).await?.pop().ok_or_else(|| Error::missing("attestation", id))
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
        found.ok_or_else(|| Error::missing("attestation", &attestation.id))
    }

    /// The newest certificate for the machine that the lease is on.
    pub async fn lease_certificate(&mut self, lease: &Lease) -> Result<Signed> {
        let newest = "SELECT certificate FROM attestations WHERE lease = $1 AND machine = $2 ORDER BY number DESC LIMIT 1";
        let found =
            self.all(sql!(newest, lease.id, lease.machine), |row| row.get("certificate")).await?.pop();
        found.ok_or_else(|| Error::missing("certificate for lease", &lease.id))
    }

    /// The machine's newest attestation under its present enrolment.
    pub async fn enrolled_attestation(&mut self, machine: &str) -> Result<Option<Attestation>> {
        let newest = sql!(ATTESTATIONS)
            .bind("AND a.machine =", machine)
            .push("AND enrolment = (SELECT token FROM enrolments WHERE machine = $1) ORDER BY a.number DESC LIMIT 1");
        self.first(newest, read_attestation).await
    }

    /// The machine's newest attestation that either passed or failed.
    pub async fn last_conclusive_attestation(&mut self, machine: &str) -> Result<Option<MachineAttestation>> {
        let last = "SELECT a.* FROM attestations a JOIN machines m ON m.id = a.machine
            WHERE m.id = $1 AND a.created_at >= m.created_at AND a.verdict <> 'unknown' ORDER BY a.number DESC LIMIT 1";
        Ok(self.first(sql!(last, machine), read_attestation).await?.as_ref().map(summary))
    }

    /// Fills in the `attestation` of each machine. One from before the machine was registered was of another machine.
    pub(crate) async fn add_verdicts(&mut self, machines: &mut [Machine]) -> Result<()> {
        let newest = "SELECT a.* FROM machines m JOIN attestations a
            ON a.number = (SELECT MAX(number) FROM attestations WHERE machine = m.id)
            WHERE a.created_at >= m.created_at AND m.id IN";
        let ids = Vec::from_iter(machines.iter().map(|machine| machine.id.as_str()));
        let newest = self.rows_among(sql!(newest), &ids, read_attestation).await?;
        let newest = HashMap::<_, _>::from_iter(newest.iter().map(|one| (one.machine.as_str(), one)));
        for machine in machines {
            machine.attestation = newest.get(machine.id.as_str()).map(|one| summary(one));
        }
        Ok(())
    }

    pub async fn count_attestations(
        &mut self,
        machine: &str,
        enrolment: &str,
        since: Timestamp,
    ) -> Result<u64> {
        let count = "SELECT COUNT(*) AS n FROM attestations WHERE machine = $1 AND enrolment = $2 AND created_at > $3";
        self.count(sql!(count, machine, enrolment, since)).await
    }

    /// The UUIDs from when the machine last identified all its GPUs.
    pub async fn last_gpus(&mut self, machine: &str) -> Result<Option<Vec<String>>> {
        let last = "SELECT gpus FROM attestations WHERE machine = $1 AND gpus IS NOT NULL ORDER BY number DESC LIMIT 1";
        self.first(sql!(last, machine), |row| row.get("gpus")).await
    }
}

fn summary(attestation: &Attestation) -> MachineAttestation {
    let failed = attestation.checks.iter().filter(|check| check.verdict == Verdict::Fail);
    MachineAttestation {
        id: attestation.id.clone(),
        verdict: match attestation.verdict {
            Verdict::Pass => MachineVerdict::Pass,
            Verdict::Fail => MachineVerdict::Fail,
            _ => MachineVerdict::Unknown,
        },
        failed_checks: failed.map(|check| check.name.clone()).collect(),
        created_at: attestation.created_at,
    }
}

impl Change {
    pub async fn insert_attestation(&mut self, new: NewAttestation<'_>) -> Result<()> {
        let Attestation {
            id,
            machine,
            sku,
            lease,
            verdict,
            checks,
            gpus_changed,
            gpus_added,
            gpus_removed,
            created_at,
        } = new.attestation;
        let number = self.count(sql!("SELECT MAX(number) AS n FROM attestations")).await? + 1;
        let mut row = values![id, number, machine, new.enrolment, sku, lease, verdict, checks, new.gpus];
        row.extend(values![gpus_changed, gpus_added, gpus_removed, new.certificate, created_at]);
        let insert =
            "INSERT INTO attestations (id, number, machine, enrolment, sku, lease, verdict, checks, gpus,
            gpus_changed, gpus_added, gpus_removed, certificate, created_at) VALUES";
        self.run(sql!(insert).tuple(row)).await.map(drop)
    }

    pub async fn give_attestation_to(&mut self, lease: &str, attestation: &str) -> Result<()> {
        self.run(sql!("UPDATE attestations SET lease = $2 WHERE id = $1", attestation, lease)).await.map(drop)
    }
}
