//! Keeps two things from having one MAC address or next hop.
//!
//! A database can hold conflicts from before they were refused. So a change is refused only for a conflict that it
//! adds, and such a machine can still be edited.

use std::{collections::HashSet, net::IpAddr};

use glacis_model::net::Unit;
use glacis_wire::{
    api::{machine::Machine, site::Site},
    filter_state::MAX_MACS,
    link_conflicts::{Claims, Conflict},
    problem::Code,
};

use crate::{
    Db, Result,
    checks::among,
    machines::{MACHINES, read_machine},
    sql::Sql,
};

/// Each place in the JSON of `macs`, spelled as in the indexes `machines_by_mac1` to `machines_by_mac4`.
const MAC_PLACES: [&str; MAX_MACS] = [
    "OR substr(m.macs, 3, 17) =",
    "OR substr(m.macs, 23, 17) =",
    "OR substr(m.macs, 43, 17) =",
    "OR substr(m.macs, 63, 17) =",
];
const LEASED: &str =
    "SELECT unit, l.id, l.machine FROM addresses a JOIN leases l ON l.id = a.lease WHERE TRUE";

impl Db {
    /// Every machine, and every claim that one could conflict with.
    pub(crate) async fn all_claims(&mut self) -> Result<(Vec<Machine>, Claims)> {
        let machines = self.all(sql!(MACHINES).push("ORDER BY m.id"), read_machine).await?;
        let claims = self.claims(&machines, sql!(LEASED), sql!("SELECT * FROM sites")).await?;
        Ok((machines, claims))
    }

    pub(crate) async fn conflicting_machines(&mut self) -> Result<HashSet<String>> {
        let (machines, claims) = self.all_claims().await?;
        let conflicting = machines.into_iter().filter(|machine| claims.conflicts(machine).next().is_some());
        Ok(conflicting.map(|machine| machine.id).collect())
    }

    /// The conflicts that `machine` has with what is stored. Its own row is not looked at.
    pub(crate) async fn conflicts_of(&mut self, machine: &Machine) -> Result<Vec<Conflict>> {
        if machine.macs.is_empty() && machine.next_hops().next().is_none() {
            return Ok(Vec::new());
        }
        let mut alike = (sql!(MACHINES).bind("AND (m.next_hop4 =", machine.next_hop4))
            .bind("OR m.next_hop6 =", machine.next_hop6);
        for mac in &machine.macs {
            alike = MAC_PLACES.into_iter().fold(alike, |sql, place| sql.bind(place, mac.to_string()));
        }
        let alike = self.all(alike.push(") ORDER BY m.id"), read_machine).await?;
        let leased = match Vec::from_iter(machine.next_hops().map(Unit::of)) {
            units if units.is_empty() => sql!(LEASED).push("AND FALSE"),
            units => among(sql!(LEASED).push("AND"), units),
        };
        let site = sql!("SELECT * FROM sites WHERE id = $1", machine.site);
        Ok(self.claims(&alike, leased, site).await?.conflicts(machine).collect())
    }

    async fn claims(&mut self, machines: &[Machine], leased: Sql, sites: Sql) -> Result<Claims> {
        let mut claims = Claims::default();
        machines.iter().for_each(|machine| claims.add_machine(machine));
        for row in self.rows(leased).await? {
            claims.add_lease(row.get("unit")?, row.get("id")?, row.get("machine")?);
        }
        for site in self.all(sites, crate::sites::read_site).await? {
            site.gateways().for_each(|gateway| claims.add_gateway(&site.id, gateway));
        }
        Ok(claims)
    }

    /// Refuses any conflict of `machine` that is not among `known`.
    pub(crate) async fn refuse_conflicts(&mut self, machine: &Machine, known: &[Conflict]) -> Result<()> {
        let conflicts = self.conflicts_of(machine).await?;
        let Some(conflict) = conflicts.iter().find(|conflict| !known.contains(conflict)) else {
            return Ok(());
        };
        let detail = format!("{}: {}", conflict.address.field(), conflict.explain(&machine.id));
        Err(Code::InUse.because(detail).into())
    }

    /// Refuses a gateway that is new to the site and is one of its machines' next hop.
    pub(crate) async fn refuse_next_hops_as_gateways(&mut self, old: &Site, new: &Site) -> Result<()> {
        for gateway in new.gateways().filter(|gateway| !old.gateways().any(|known| known == *gateway)) {
            let users = sql!(
                "SELECT id FROM machines WHERE site = $1 AND (next_hop4 = $2 OR next_hop6 = $2) ORDER BY id LIMIT 1",
                new.id,
                gateway
            );
            if let Some(machine) = self.all::<String>(users, |row| row.get("id")).await?.pop() {
                let field = if matches!(gateway, IpAddr::V4(_)) { "gateway4" } else { "gateway6" };
                let detail = format!("{field}: {gateway} is the next hop of machine {machine}");
                return Err(Code::InUse.because(detail).into());
            }
        }
        Ok(())
    }
}
