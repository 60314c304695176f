//! Leases.

use std::net::IpAddr;

use glacis_model::net::{Family, Unit};
use glacis_wire::{
    api::{
        Page, Paging,
        address::SmtpState,
        lease::{Lease, LeaseFilter, LeasePatch, LeaseStatus, NewLease},
        network::{Link, Network},
    },
    filter_state::{FilterEntry, FilterKey, LeaseState, LeasedAddress, Modes},
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Feed, Named, Result, new_id,
    sql::{Row, page},
};

const LEASES: &str = "SELECT l.*, m.vlan, m.macs, m.next_hop4, m.next_hop6, s.gateway4, s.gateway6
    FROM leases l LEFT JOIN machines m ON m.id = l.machine LEFT JOIN sites s ON s.id = l.site WHERE TRUE";

fn read_lease(row: &Row, held: &[LeasedAddress]) -> Result<Lease> {
    let (mut ipv4, mut ipv6) = (Vec::new(), None);
    let leased = Vec::from_iter(held.iter().map(|address| address.prefix));
    for prefix in &leased {
        match prefix.addr() {
            IpAddr::V4(address) => ipv4.push(address),
            IpAddr::V6(_) => ipv6 = Some(*prefix),
        }
    }
    let (state, network) = match row.get::<Option<i64>>("ended_at")? {
        Some(_) => (LeaseStatus::Ended, None),
        None => {
            let link = read!(row => Link { gateway4, gateway6, next_hop4, next_hop6, vlan, macs });
            (LeaseStatus::Active, Some(Network::new(&leased, link)))
        }
    };
    Ok(read!(row => Lease {
        id, customer, site, machine, sku, port_gbps, modes, ceilings, outbound_openings_per_second, suspension,
        external_ref, started_at, ended_at;
        state, ipv4, ipv6, network, effective: None
    }))
}

impl Db {
    pub async fn lease(&mut self, id: &str) -> Result<Lease> {
        let (row, held) = self.lease_parts(id).await?;
        read_lease(&row, &held)
    }

    /// The lease, if it has not ended.
    pub async fn running_lease(&mut self, id: &str) -> Result<Lease> {
        let lease = self.lease(id).await?;
        match lease.ended_at {
            Some(at) => Err(Code::LeaseEnded.because(format!("lease {id} ended at {at}")).into()),
            None => Ok(lease),
        }
    }

    pub async fn leases(&mut self, filter: &LeaseFilter, paging: &Paging) -> Result<Page<Lease>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let machine = self.stored_id_if(Named::Machine, filter.machine.as_deref()).await?;
        let ended = filter.state == Some(LeaseStatus::Ended);
        let sql = sql!(LEASES)
            .push(if ended { "AND l.ended_at IS NOT NULL" } else { "AND l.ended_at IS NULL" })
            .and("l.customer =", filter.customer.as_ref())
            .and("l.site =", site)
            .and("l.machine =", machine)
            .and("l.external_ref =", filter.external_ref.as_ref());
        let mut leases = Vec::new();
        for row in self.rows(sql.paged::<String>("l.id", paging)?).await? {
            let held = self.held_by(&row.get::<String>("id")?).await?;
            leases.push(read_lease(&row, &held)?);
        }
        Ok(page(leases, paging, |lease| lease.id.clone()))
    }

    async fn lease_parts(&mut self, id: &str) -> Result<(Row, Vec<LeasedAddress>)> {
        let row = self.row(sql!(LEASES).bind("AND l.id =", id)).await?;
        Ok((row.ok_or_else(|| Problem::not_found("lease", id))?, self.held_by(id).await?))
    }

    async fn held_by(&mut self, lease: &str) -> Result<Vec<LeasedAddress>> {
        let held = sql!("SELECT unit, smtp FROM addresses WHERE lease = $1 ORDER BY family, place", lease);
        self.all(held, |row| {
            let smtp_open = row.get::<SmtpState>("smtp")? == SmtpState::Open;
            Ok(LeasedAddress { prefix: row.get::<Unit>("unit")?.prefix(), smtp_open })
        })
        .await
    }
}

impl Change {
    pub async fn start_lease(&mut self, new: &NewLease) -> Result<Lease> {
        let machine = self.stored_id(Named::Machine, &new.machine).await?;
        let (id, site) = self.open_lease(&machine, new).await?;
        self.deliver_attested(&machine, &id).await?;
        for family in [Family::V4, Family::V6] {
            let unit = self.choose(&site, family).await?;
            self.assign(unit, &id, 0).await?;
        }
        self.lease_changed("lease.start", &id).await
    }

    /// Makes a lease that has no addresses yet, and gives its id and site. `machine` is `new.machine` as it is stored.
    pub(crate) async fn open_lease(&mut self, machine: &str, new: &NewLease) -> Result<(String, String)> {
        let customer = self.customer(&new.customer.to_ascii_lowercase()).await?;
        let machine = self.idle_machine(machine).await?;
        let id = new_id("lease", self.now);
        let insert = sql!(
            "INSERT INTO leases (id, customer, site, machine, sku, port_gbps, upgraded, modes, external_ref, started_at)
             VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, $9)",
            id,
            customer.id,
            machine.site,
            machine.id,
            machine.sku,
            machine.port_gbps,
            Modes::default(),
            new.external_ref,
            self.now
        );
        self.run(insert).await?;
        if let Some(gbps) = new.port_gbps {
            self.set_port(&id, &machine.id, gbps).await?;
        }
        Ok((id, machine.site))
    }

    pub async fn update_lease(&mut self, id: &str, patch: &LeasePatch) -> Result<Lease> {
        let lease = self.running_lease(id).await?;
        if let Some(external_ref) = &patch.external_ref {
            self.run(sql!("UPDATE leases SET external_ref = $2 WHERE id = $1", id, external_ref)).await?;
        }
        if let Some(gbps) = patch.port_gbps {
            self.set_port(id, &lease.machine, gbps).await?;
        }
        self.lease_changed("lease.update", id).await
    }

    pub async fn set_lease_modes(&mut self, id: &str, modes: Modes) -> Result<Lease> {
        self.running_lease(id).await?;
        self.run(sql!("UPDATE leases SET modes = $2 WHERE id = $1", id, modes)).await?;
        self.lease_changed("lease.modes", id).await
    }

    /// Moves a lease, with all that it has, to a replacement machine.
    pub async fn move_lease(&mut self, id: &str, machine: &str) -> Result<Lease> {
        let lease = self.running_lease(id).await?;
        let machine = &*self.stored_id(Named::Machine, machine).await?;
        if lease.machine == machine {
            return Ok(lease);
        }
        let replacement = self.idle_machine(machine).await?;
        let site = &replacement.site;
        if *site != lease.site {
            let detail =
                format!("machine {machine} is at {site}, and the lease's addresses are at {}", lease.site);
            return Err(Code::OtherSite.because(detail).into());
        }
        self.deliver_attested(machine, id).await?;
        self.end_enrolment(&lease.machine).await?;
        self.run(sql!("UPDATE leases SET machine = $2 WHERE id = $1", id, machine)).await?;
        self.refuse_conflicts(&replacement, &[]).await?;
        self.fit_lease_to_machine(id).await?;
        self.lease_changed("lease.move", id).await
    }

    /// Ends a lease and withdraws all that it had. Ending it again does nothing.
    pub async fn end_lease(&mut self, id: &str) -> Result<()> {
        let (row, held) = self.lease_parts(id).await?;
        let lease = read_lease(&row, &held)?;
        if lease.ended_at.is_some() {
            return Ok(());
        }
        for address in &held {
            self.release(Unit::of(address.prefix.addr())).await?;
        }
        self.run(sql!(
            "UPDATE leases SET ended_at = $2, modes = $3 WHERE id = $1",
            id,
            self.now,
            Modes::default()
        ))
        .await?;
        self.end_enrolment(&lease.machine).await?;
        self.withdraw_texts_if_no_lease(&lease.customer).await?;
        self.withdraw_overrides(&lease).await?;
        self.retract(Feed::Site(&lease.site), FilterKey::Lease(lease.id)).await?;
        let detail = json!({"customer": lease.customer, "machine": lease.machine, "ipv4": lease.ipv4, "ipv6": lease.ipv6});
        self.audit("lease.end", id, &detail).await
    }

    pub(crate) async fn set_port(&mut self, id: &str, machine: &str, gbps: u32) -> Result<()> {
        let speeds =
            self.row(sql!("SELECT sku_gbps, upgrade_gbps FROM machines WHERE id = $1", machine)).await?;
        let speeds = speeds.ok_or_else(|| Problem::not_found("machine", machine))?;
        let (own, upgrade): (u32, Option<u32>) = (speeds.get("sku_gbps")?, speeds.get("upgrade_gbps")?);
        let upgraded = gbps != own;
        if upgraded && upgrade != Some(gbps) {
            let upgrade =
                upgrade.map_or("has no upgrade".to_owned(), |to| format!("can be upgraded to {to}"));
            return Err(Code::NotUpgradable
                .because(format!("the port of {machine} is {own} Gbit/s and {upgrade}"))
                .into());
        }
        self.run(sql!("UPDATE leases SET port_gbps = $2, upgraded = $3 WHERE id = $1", id, gbps, upgraded))
            .await
            .map(drop)
    }

    /// Takes the SKU and port speed of the machine that the lease is on now, keeping an upgrade.
    pub(crate) async fn fit_lease_to_machine(&mut self, id: &str) -> Result<()> {
        let fit = sql!(
            "UPDATE leases SET sku = m.sku,
             port_gbps = COALESCE(CASE WHEN upgraded = 1 THEN m.upgrade_gbps END, m.sku_gbps)
             FROM machines m WHERE leases.id = $1 AND m.id = leases.machine",
            id
        );
        self.run(fit).await.map(drop)
    }

    pub(crate) async fn lease_changed(&mut self, action: &str, id: &str) -> Result<Lease> {
        let lease = self.publish_lease(id).await?;
        self.audit(action, id, &lease).await?;
        Ok(lease)
    }

    /// Tells the site's routers what a running lease is now.
    pub(crate) async fn publish_lease(&mut self, id: &str) -> Result<Lease> {
        let (row, addresses) = self.lease_parts(id).await?;
        let lease = read_lease(&row, &addresses)?;
        let state = read!(row => LeaseState { id, machine, port_gbps, vlan, macs, next_hop4, next_hop6, modes; addresses });
        self.publish(Feed::Site(&lease.site), FilterEntry::Lease(state)).await?;
        Ok(lease)
    }
}
