//! A lease's own ceilings and outbound limit, and its suspension.

use glacis_model::{names::Text, rule::LeasePolicy};
use glacis_store::{Feed, RulesOf};
use glacis_wire::{
    api::{
        lease::Lease,
        rule::{Ceilings, OutboundLimit, Suspender, Suspension},
        token::Role,
    },
    filter_state::{FilterEntry, FilterKey},
    problem::Code,
};
use serde_json::json;

use crate::{Change, Result, error::refuse};

impl Change {
    pub async fn set_ceilings(&mut self, id: &str, ceilings: Ceilings) -> Result<Lease> {
        for (class, limit) in &ceilings.0 {
            limit.validate().map_err(|why| Code::Invalid.because(format!("{}: {why}", json!(class))))?;
        }
        let lease = self.running_lease(id).await?;
        self.override_lease("lease.ceilings", Lease { ceilings, ..lease }).await
    }

    pub async fn set_lease_outbound_limit(
        &mut self,
        id: &str,
        limit: Option<OutboundLimit>,
    ) -> Result<Lease> {
        let outbound_openings_per_second = limit.map(OutboundLimit::checked).transpose()?;
        let lease = self.running_lease(id).await?;
        self.override_lease("lease.outbound_limit", Lease { outbound_openings_per_second, ..lease }).await
    }

    /// Suspends a lease for a reason, or with none, resumes it. A provisioner can neither end nor replace an operator's
    /// suspension.
    pub async fn set_suspension(&mut self, id: &str, reason: Option<&Text>) -> Result<Lease> {
        let lease = self.running_lease(id).await?;
        let by = if self.role == Role::Provisioner { Suspender::Provisioner } else { Suspender::Operator };
        if by == Suspender::Provisioner
            && lease.suspension.as_ref().is_some_and(|old| old.by == Suspender::Operator)
        {
            return refuse(
                Code::Forbidden,
                format!("an operator has suspended lease {id}, and only an operator can change that"),
            );
        }
        self.suspend_as(lease, reason, by).await
    }

    pub(crate) async fn suspend_as(
        &mut self,
        lease: Lease,
        reason: Option<&Text>,
        by: Suspender,
    ) -> Result<Lease> {
        let since = lease.suspension.as_ref().map_or(self.now, |suspension| suspension.since);
        let suspension = reason.map(|reason| Suspension { since, reason: reason.to_string(), by });
        if suspension == lease.suspension {
            return Ok(lease);
        }
        let lease = Lease { suspension, ..lease };
        self.put_overrides(&lease).await?;
        match reason {
            Some(reason) => self.audit_because(Some(reason), "lease.suspend", &lease.id, &lease),
            None => self.audit("lease.resume", &lease.id, &lease),
        }
        Ok(lease)
    }

    /// Takes away all that the filter has for a lease that is ending.
    pub(crate) async fn withdraw_overrides(&mut self, lease: &Lease) -> Result<()> {
        self.put_overrides(&Lease {
            ceilings: Ceilings::default(),
            suspension: None,
            outbound_openings_per_second: None,
            ..lease.clone()
        })
        .await?;
        self.withdraw_rules(RulesOf::Lease(&lease.id)).await
    }

    async fn override_lease(&mut self, action: &str, lease: Lease) -> Result<Lease> {
        self.put_overrides(&lease).await?;
        self.audit(action, &lease.id, &lease);
        Ok(lease)
    }

    async fn put_overrides(&mut self, lease: &Lease) -> Result<()> {
        let Lease { id, site, ceilings, suspension, outbound_openings_per_second: openings, .. } = lease;
        self.save_overrides(lease).await?;
        if suspension.is_none() && ceilings.0.is_empty() && openings.is_none() {
            self.retract(Feed::Site(site), FilterKey::Policy(id.clone())).await?;
            return Ok(());
        }
        let policy = LeasePolicy {
            lease: id.clone(),
            suspended: suspension.is_some(),
            ceilings: ceilings.0.clone(),
            outbound_openings_per_second: *openings,
        };
        self.publish(Feed::Site(site), FilterEntry::Policy(policy)).await?;
        Ok(())
    }
}
