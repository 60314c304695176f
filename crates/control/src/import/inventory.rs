//! Sites, pools and customers.

use std::{collections::HashSet, net::IpAddr};

use glacis_model::net::{Unit, reverse_zones};
use glacis_store::PoolRow;
use glacis_wire::{
    api::{
        customer::Customer,
        import::{MAX_ROWS, Row, Status, slug},
        site::{NewSite, Site, SitePatch},
    },
    dns_state::Zone,
};

use super::{
    history::Kind,
    plan::{Outcome, Planner},
    rows::{Checked, Group, blame, remark},
    world::Edit,
};
use crate::{
    customers::{check_customer_id, owned},
    link_conflicts::check_new_gateways,
    pools::refuse_overlap,
    sites::{check_site, gateway_note, new_site, patched_site},
    zones::classless_zone,
};

impl Planner<'_> {
    pub(super) fn site(&mut self, group: &Group<'_>) -> Checked {
        let (id, first) = (group.id, group.first());
        let (_, country) = group.value("country", |row| &row.country)?;
        let (_, city) = group.value("city", |row| &row.city)?;
        let (_, region) = group.value("site_region", |row| &row.site_region)?;
        let (_, uplink_gbps) = group.value("uplink_gbps", |row| &row.uplink_gbps)?;
        let (_, gateway4) = group.value("gateway4", |row| &row.gateway4)?;
        let (_, gateway6) = group.value("gateway6", |row| &row.gateway6)?;
        let known = self.world.sites.get(id).map(|site| site.new.clone());
        let site = if let Some(site) = known.clone() {
            let (gateway4, gateway6, region, uplink_gbps) =
                (gateway4.map(Some), gateway6.map(Some), region.map(Some), uplink_gbps.map(Some));
            patched_site(
                site,
                &SitePatch { country, city, gateway4, gateway6, region, uplink_gbps, private_vlans: None },
            )
        } else {
            let lacking = format!("there is no site {id}; create it, or give its country and city");
            let (country, city) = country.zip(city).ok_or_else(|| remark(first, "site", lacking))?;
            let id = id.parse().map_err(|why| remark(first, "site", why))?;
            new_site(
                &NewSite { id, country, city, gateway4, gateway6, region, uplink_gbps, private_vlans: None },
                self.world.now,
            )
        };
        let site = Edit { old: known, new: site };
        if site.is_changed() {
            check_site(&site.new).map_err(blame(first, "site"))?;
            self.site_rows.insert(id.to_owned(), first);
            if site.old.is_some() {
                self.note(first, "site", format!("the place, uplink or gateways of {id} are replaced"));
            }
        }
        self.count("sites", Outcome::of(site.old.as_ref(), &site.new));
        self.concerned_sites.insert(id.to_owned());
        self.world.sites.insert(id.to_owned(), site);
        Ok(())
    }

    /// Reserves the gateways of a site that is new, has new details or gets a new pool.
    pub(super) fn gateways(&mut self, id: &str, row: usize) -> Checked {
        let Edit { old, new: site } = self.world.sites[id].clone();
        let machines =
            Vec::from_iter(self.world.all_machines().filter(|machine| machine.site == id).cloned());
        check_new_gateways(old.as_ref().unwrap_or(&site), &site, &machines).map_err(blame(row, "site"))?;
        for unit in site.gateways().map(Unit::of) {
            if let Some(lease) = self.world.holder(unit) {
                return Err(remark(row, "site", format!("{unit} belongs to lease {}", lease.id)));
            }
            if self.world.pool_around(unit.address()).is_some() {
                self.world.unit(unit).new.reserved.get_or_insert_with(|| gateway_note(id));
            }
        }
        Ok(())
    }

    /// The id of the one site that another system's name for it can mean.
    fn site_named(&self, index: usize, name: &str) -> Checked<String> {
        for text in [(|site| &site.id) as fn(&Site) -> &String, |site| &site.city] {
            let mut matching = self.world.sites.values().filter(|site| slug(text(&site.new)) == slug(name));
            if let (Some(site), None) = (matching.next(), matching.next()) {
                return Ok(site.new.id.clone());
            }
        }
        Err(remark(
            index,
            "site",
            format!("no one site is {name:?}; create it, or say which with --site \"{name}=ID\""),
        ))
    }

    pub(super) fn pool(&mut self, index: usize, row: &mut Row) -> Checked {
        let Some(prefix) = row.pool else { return Ok(()) };
        let net = prefix.net();
        let other = self.world.pools_between(net.network(), net.broadcast()).next().cloned();
        if let Some(outer) = other
            .as_ref()
            .filter(|other| row.foreign && other.prefix != prefix && other.prefix.net().contains(&net))
        {
            let fate = match row.address {
                Some(_) => format!(
                    "is taken to be in use: it is a subnet of the pool {}; remove its row to leave it free",
                    outer.prefix
                ),
                None => format!("is part of the pool {}", outer.prefix),
            };
            self.note(index, "pool", format!("{prefix} {fate}"));
            return Ok(());
        }
        if row.foreign && row.address == Some(net.network()) {
            (row.address, row.last_address) = (None, None);
        }
        let site = match row.site.as_deref() {
            Some(name) if row.foreign => self.site_named(index, name)?,
            Some(id) => id.to_owned(),
            None => {
                return Err(remark(
                    index,
                    "site",
                    format!("{prefix} has none; give one in the file or with --site"),
                ));
            }
        };
        let mut pool = match other {
            Some(known) if known.prefix == prefix && known.site != site => {
                return Err(remark(index, "pool", format!("{prefix} is a pool at {}", known.site)));
            }
            Some(known) if known.prefix == prefix => known,
            other => {
                refuse_overlap(prefix, other.as_ref()).map_err(blame(index, "pool"))?;
                self.site_rows.entry(site.clone()).or_insert(index);
                PoolRow {
                    site,
                    prefix,
                    draining: false,
                    reverse_zone: None,
                    stocked: 0,
                    created_at: self.world.now,
                }
            }
        };
        let zone = classless_zone(net, row.reverse_zone.as_ref(), &self.world.zones)
            .map_err(blame(index, "reverse_zone"))?;
        pool.reverse_zone = zone.or(pool.reverse_zone);
        pool.draining |= row.status == Some(Status::Draining);
        let old = self.world.pools.remove(&net.network()).and_then(|known| known.old);
        if self.named_pools.insert(net) {
            self.count("pools", Outcome::of(old.as_ref(), &pool));
            let zones =
                pool.reverse_zone.clone().map_or_else(|| reverse_zones(net), |name| vec![(name, net)]);
            self.world.zones.extend(zones.into_iter().map(|(name, prefix)| Zone {
                name,
                prefix: Some(prefix),
                serial: 0,
            }));
        }
        self.concerned_sites.insert(pool.site.clone());
        self.world.pools.insert(net.network(), Edit { old, new: pool });
        Ok(())
    }

    /// Takes from another system's row what is not ours. `described` are the machines that other rows create.
    pub(super) fn sift(&mut self, index: usize, row: &mut Row, described: &HashSet<String>) -> Checked {
        let Some(address) = row.address.map(|address| address.to_canonical()) else { return Ok(()) };
        let last = row.last_address.map(|last| last.to_canonical());
        row.address = Some(address);
        let sites = Vec::from_iter(
            self.world.pools_between(address, last.unwrap_or(address)).map(|pool| pool.site.clone()),
        );
        if sites.is_empty() {
            let what = last
                .map_or_else(|| address.to_string(), |last| format!("the range from {address} to {last}"));
            if !row.foreign {
                return Err(remark(
                    index,
                    "address",
                    format!("{what} is in no pool; add a row for its pool"),
                ));
            }
            self.note(index, "address", format!("{what} is in no pool, and is left out"));
            *row = Row::default();
            return Ok(());
        }
        self.concerned_sites.extend(sites);
        if let Some(last) = last {
            return self.expand_range(index, address, last);
        }
        if !row.foreign {
            return Ok(());
        }
        if let Some((machine, _)) =
            row.machine.as_deref().zip(row.customer.as_ref()).filter(|_| row.status.is_none())
        {
            if described.contains(machine) || self.world.machines.contains_key(machine) {
                return Ok(());
            }
            self.note(index, "machine", format!("there is no machine {machine}, so {address} gets no lease"));
        }
        (row.machine, row.customer, row.customer_name) = (None, None, None);
        Ok(())
    }

    fn expand_range(&mut self, index: usize, first: IpAddr, last: IpAddr) -> Checked {
        let (mut units, room) = (Vec::new(), MAX_ROWS - self.ranged_units);
        for net in self.world.pools_between(first, last).map(|pool| pool.prefix.net()) {
            let from_start =
                std::iter::successors(Some(Unit::of(first.max(net.network()))), |unit| unit.next());
            units.extend(
                from_start
                    .take_while(|unit| unit.address() <= last.min(net.broadcast()))
                    .take(room + 1 - units.len()),
            );
        }
        if units.len() > room {
            let detail = format!(
                "with the range from {first} to {last}, the import sets aside over {MAX_ROWS} addresses or /64s, which is the limit; \
                 leave so large a prefix out of the pools"
            );
            return Err(remark(index, "address", detail));
        }
        let [first_bits, last_bits] = [first, last].map(|end| match end {
            IpAddr::V4(end) => u64::from(end.to_bits()),
            IpAddr::V6(end) => (end.to_bits() >> 64) as u64,
        });
        if last_bits - first_bits >= units.len() as u64 {
            self.note(
                index,
                "address",
                format!("a part of the range from {first} to {last} is in no pool, and is left out"),
            );
        }
        self.ranged_units += units.len();
        self.ranges.push((index, units));
        Ok(())
    }

    pub(super) fn customer(&mut self, group: &Group<'_>) -> Checked {
        let (id, first) = (group.id, group.first());
        // Another system's name for a customer serves only for a new one.
        let (_, name) =
            group.value("customer_name", |row| if row.foreign { &None } else { &row.customer_name })?;
        let (_, external_ref) = group.value("customer_ref", |row| &row.customer_ref)?;
        let (name, external_ref) = (owned(name.as_ref()), owned(external_ref.as_ref()));
        let old = self.world.customers.get(id).map(|known| known.new.clone());
        let new = if let Some(old) = old.clone() {
            Customer { name: name.or(old.name), external_ref: external_ref.or(old.external_ref), ..old }
        } else {
            check_customer_id(
                self.policy,
                id,
                self.world.is_customer(id),
                self.world.operators_labels.contains(id),
            )
            .map_err(blame(first, "customer"))?;
            let name =
                name.or_else(|| group.rows.iter().find_map(|(_, row)| owned(row.customer_name.as_ref())));
            Customer { id: id.to_owned(), name, external_ref, created_at: self.world.now }
        };
        let outcome = Outcome::of(old.as_ref(), &new);
        if matches!(outcome, Outcome::Changed) {
            self.note(first, "customer", format!("the name or reference of {id} is replaced"));
            let present = format!("{id} has another name or reference");
            self.replaces(first, "customer", Kind::Customer, id.to_owned(), Some(present));
        }
        self.count("customers", outcome);
        self.world.customers.insert(id.to_owned(), Edit { old, new });
        Ok(())
    }
}
