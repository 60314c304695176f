//! A lease's own ceilings and outbound limit, and its suspension.

use glacis_model::{names::Text, rule::LeasePolicy};
use glacis_wire::{
    api::{
        lease::Lease,
        rule::{Ceilings, OutboundLimit, Suspension},
    },
    filter_state::{FilterEntry, FilterKey},
    problem::Code,
};

use crate::{Change, Feed, Result, value::json};

impl Change {
    pub async fn set_ceilings(&mut self, id: &str, ceilings: Ceilings) -> Result<Lease> {
        for (class, limit) in &ceilings.0 {
            limit.validate().map_err(|why| Code::Invalid.because(format!("{}: {why}", json(class))))?;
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

    /// Suspends a lease for a reason, or with none, resumes it.
    pub async fn set_suspension(&mut self, id: &str, reason: Option<&Text>) -> Result<Lease> {
        let lease = self.running_lease(id).await?;
        let since = lease.suspension.as_ref().map_or(self.now, |suspension| suspension.since);
        let suspension = reason.map(|reason| Suspension { since, reason: reason.to_string() });
        if suspension == lease.suspension {
            return Ok(lease);
        }
        reason.inspect(|reason| self.because(reason));
        let action = if reason.is_some() { "lease.suspend" } else { "lease.resume" };
        self.override_lease(action, Lease { suspension, ..lease }).await
    }

    /// Takes away all that the filter has for a lease that is ending.
    pub(crate) async fn withdraw_overrides(&mut self, lease: &Lease) -> Result<()> {
        self.save_overrides(&Lease {
            ceilings: Ceilings::default(),
            suspension: None,
            outbound_openings_per_second: None,
            ..lease.clone()
        })
        .await?;
        self.withdraw_rules("lease =", &lease.id).await
    }

    async fn override_lease(&mut self, action: &str, lease: Lease) -> Result<Lease> {
        self.save_overrides(&lease).await?;
        self.audit(action, &lease.id, &lease).await?;
        Ok(lease)
    }

    async fn save_overrides(&mut self, lease: &Lease) -> Result<()> {
        let Lease { id, site, ceilings, suspension, outbound_openings_per_second: openings, .. } = lease;
        let update = "UPDATE leases SET ceilings = $2, suspension = $3, outbound_openings_per_second = $4 WHERE id = $1";
        self.run(sql!(update, id, ceilings, suspension, openings)).await?;
        if suspension.is_none() && ceilings.0.is_empty() && openings.is_none() {
            return self.retract(Feed::Site(site), FilterKey::Policy(id.clone())).await.map(drop);
        }
        let policy = LeasePolicy {
            lease: id.clone(),
            suspended: suspension.is_some(),
            ceilings: ceilings.0.clone(),
            outbound_openings_per_second: *openings,
        };
        self.publish(Feed::Site(site), FilterEntry::Policy(policy)).await.map(drop)
    }
}
