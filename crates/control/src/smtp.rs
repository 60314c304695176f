//! Outbound port 25.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_store::PortDecision;
use glacis_wire::{
    api::{
        address::{Address, SmtpDecision, SmtpState},
        lease::Lease,
    },
    problem::Code,
};
use serde_json::json;

use crate::{Change, Result, error::refuse};

pub(crate) fn port_action(state: SmtpState) -> &'static str {
    match state {
        SmtpState::Open => "smtp.open",
        SmtpState::Closed => "smtp.close",
        SmtpState::Requested => "smtp.request",
        SmtpState::Refused => "smtp.refuse",
    }
}

impl Change {
    /// The address with the id of its lease, if it has one.
    pub(crate) async fn leased(&mut self, ip: IpAddr) -> Result<(Address, String)> {
        let address = self.address(ip).await?;
        match address.lease.clone() {
            Some(lease) => Ok((address, lease)),
            None => refuse(Code::NotLeased, format!("{} is not leased", Unit::of(ip))),
        }
    }

    /// Asks for port 25. An open one stays open.
    pub async fn request_smtp(&mut self, ip: IpAddr, reason: &str) -> Result<Address> {
        let (address, lease) = self.leased(ip).await?;
        if address.smtp.state == SmtpState::Open {
            return Ok(address);
        }
        self.note_port_decided(Unit::of(ip)).await?;
        self.set_smtp(Unit::of(ip), &lease, SmtpState::Requested, Some(reason)).await?;
        Ok(self.address(ip).await?)
    }

    pub async fn decide_smtp(&mut self, ip: IpAddr, decision: &SmtpDecision) -> Result<Address> {
        let (address, lease) = self.leased(ip).await?;
        let state = match (decision.open, address.smtp.state) {
            (true, _) => SmtpState::Open,
            (false, SmtpState::Requested | SmtpState::Refused) => SmtpState::Refused,
            (false, SmtpState::Open | SmtpState::Closed) => SmtpState::Closed,
        };
        self.note_port_decided(Unit::of(ip)).await?;
        let reason = decision.reason.as_deref();
        if (state, reason) == (address.smtp.state, address.smtp.reason.as_deref()) {
            return Ok(address);
        }
        self.set_smtp(Unit::of(ip), &lease, state, reason).await?;
        Ok(self.address(ip).await?)
    }

    pub(crate) async fn set_smtp(
        &mut self,
        unit: Unit,
        lease: &str,
        state: SmtpState,
        reason: Option<&str>,
    ) -> Result<()> {
        self.save_ports(&[PortDecision { unit, state, reason: reason.map(str::to_owned) }]).await?;
        let lease = self.publish_lease(lease).await?;
        self.audit_port(port_action(state), unit, &lease, reason);
        Ok(())
    }

    pub(crate) fn audit_port(&mut self, action: &str, unit: Unit, lease: &Lease, reason: Option<&str>) {
        let reason = reason.map(str::to_owned).or_else(|| self.actor.reason.clone());
        let detail = json!({"lease": lease.id, "customer": lease.customer, "external_ref": lease.external_ref, "address": unit.address()});
        self.audit_because(reason.as_deref(), action, &unit.to_string(), &detail);
    }
}
