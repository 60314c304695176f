//! Outbound port 25.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_wire::{
    api::address::{Address, SmtpDecision, SmtpState},
    problem::Code,
};
use serde_json::json;

use crate::{Change, Db, Result};

impl Db {
    /// The address with the id of its lease, if it has one.
    pub(crate) async fn leased(&mut self, ip: IpAddr) -> Result<(Address, String)> {
        let address = self.address(ip).await?;
        let lease = address.lease.clone();
        Ok((
            address,
            lease.ok_or_else(|| Code::NotLeased.because(format!("{} is not leased", Unit::of(ip))))?,
        ))
    }
}

impl Change {
    /// Asks for port 25. An open one stays open.
    pub async fn request_smtp(&mut self, ip: IpAddr, reason: &str) -> Result<Address> {
        let (address, lease) = self.leased(ip).await?;
        if address.smtp.state == SmtpState::Open {
            return Ok(address);
        }
        self.set_smtp(ip, &lease, SmtpState::Requested, "smtp.request", Some(reason)).await
    }

    pub async fn decide_smtp(&mut self, ip: IpAddr, decision: &SmtpDecision) -> Result<Address> {
        let (address, lease) = self.leased(ip).await?;
        let (state, action) = match (decision.open, address.smtp.state) {
            (true, _) => (SmtpState::Open, "smtp.open"),
            (false, SmtpState::Requested | SmtpState::Refused) => (SmtpState::Refused, "smtp.refuse"),
            (false, SmtpState::Open | SmtpState::Closed) => (SmtpState::Closed, "smtp.close"),
        };
        let reason = decision.reason.as_deref();
        if (state, reason) == (address.smtp.state, address.smtp.reason.as_deref()) {
            return Ok(address);
        }
        if !decision.open {
            self.fence_if_open(Unit::of(ip)).await?;
        }
        self.set_smtp(ip, &lease, state, action, reason).await
    }

    pub(crate) async fn set_smtp(
        &mut self,
        ip: IpAddr,
        lease: &str,
        state: SmtpState,
        action: &str,
        reason: Option<&str>,
    ) -> Result<Address> {
        let unit = Unit::of(ip);
        let update = sql!(
            "UPDATE addresses SET smtp = $2, smtp_reason = $3, smtp_at = $4, smtp_withheld = 0 WHERE unit = $1",
            unit,
            state,
            reason,
            self.now
        );
        self.run(update).await?;
        let customer = self.publish_lease(lease).await?.customer;
        if let Some(reason) = reason {
            self.because(reason);
        }
        self.audit(action, &unit.to_string(), &json!({"lease": lease, "customer": customer})).await?;
        self.address(ip).await
    }

    /// Call before closing port 25: the unit is not leased again until the site's routers have this change.
    pub(crate) async fn fence_if_open(&mut self, unit: Unit) -> Result<()> {
        // Nodes acknowledge whole changes, so any number that this one goes on to use stands for all of it.
        let fence =
            sql!("UPDATE addresses SET fence = $2 WHERE unit = $1 AND smtp = 'open'", unit, self.number + 1);
        self.run(fence).await.map(drop)
    }
}
