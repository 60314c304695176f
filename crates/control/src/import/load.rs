//! Reads what an import's rows concern, with a few statements for each few hundred of them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
    ops::Deref,
    str::FromStr,
};

use glacis_model::net::Unit;
use glacis_store::{CustomerRow, Db};
use glacis_wire::{
    api::{import::Row, machine::Machine},
    dns_state::{OPERATOR, Settings},
    link_conflicts::LinkAddress,
};

use super::world::{Edit, World};
use crate::{Result, records::last_label};

fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(BTreeSet::from_iter(values))
}

/// Gives an id the spelling that is stored or, for a new one, that of its first row. Older data can have two that differ
/// only in case, and each of those matches only itself.
struct Spellings(HashMap<String, Vec<String>>);

impl Spellings {
    fn of<'a>(stored: impl Iterator<Item = &'a String>) -> Self {
        let mut spellings = HashMap::<_, Vec<_>>::new();
        stored.for_each(|id| spellings.entry(id.to_ascii_lowercase()).or_default().push(id.clone()));
        Self(spellings)
    }

    fn settle<T: FromStr + Deref<Target = str>>(&mut self, id: &mut T) {
        if let [only] = &self.0.entry(id.to_ascii_lowercase()).or_insert_with(|| vec![id.to_string()])[..]
            && let Ok(stored) = only.parse()
        {
            *id = stored;
        }
    }
}

impl World {
    /// Reads the sites, the pools and the named machines, and makes the rows spell their ids as those do.
    pub(super) async fn load_layout(db: &mut Db, rows: &mut [Row]) -> Result<Self> {
        let named = distinct(rows.iter().filter_map(|row| Some(row.machine.as_ref()?.to_ascii_lowercase())));
        let world = Self {
            now: db.now,
            sites: db
                .all_sites()
                .await?
                .into_iter()
                .map(|site| (site.id.clone(), Edit::stored(site)))
                .collect(),
            pools: db
                .pool_rows()
                .await?
                .into_iter()
                .map(|pool| (pool.prefix.net().network(), Edit::stored(pool)))
                .collect(),
            zones: db.served_zones().await?,
            machines: db
                .machines_named(&named)
                .await?
                .into_iter()
                .map(|row| (row.machine.id.clone(), Edit::stored(row)))
                .collect(),
            ..Self::default()
        };
        let (mut sites, mut machines) =
            (Spellings::of(world.sites.keys()), Spellings::of(world.machines.keys()));
        for row in rows {
            // Another system's name for a site is not an id, and is matched later.
            row.site.iter_mut().filter(|_| !row.foreign).for_each(|site| sites.settle(site));
            row.machine.iter_mut().for_each(|machine| machines.settle(machine));
        }
        Ok(world)
    }

    /// Reads the rest, once the rows' pools are known. `ranged` are the units of their ranges.
    pub(super) async fn load_details(
        &mut self,
        db: &mut Db,
        dns: &Settings,
        rows: &[Row],
        ranged: impl Iterator<Item = Unit> + Send,
    ) -> Result<()> {
        self.load_neighbours(db, rows).await?;
        for vlan in db.port_vlans_of(&Vec::from_iter(self.machines.keys().map(String::as_str))).await? {
            self.port_vlans.entry(vlan.machine.clone()).or_default().push(vlan);
        }
        let named = distinct(
            rows.iter().filter(|row| row.last_address.is_none()).filter_map(|row| row.address.map(Unit::of)),
        );
        let hops = rows.iter().flat_map(next_hops_in).chain(self.all_machines().flat_map(Machine::next_hops));
        let pointed_at = rows.iter().filter_map(|row| row.rdata.as_ref()?.address());
        let others = hops
            .chain(pointed_at)
            .chain(self.sites.values().flat_map(|site| site.new.gateways()))
            .map(Unit::of);
        let units = distinct(
            named
                .iter()
                .copied()
                .chain(ranged)
                .chain(others)
                .filter(|unit| self.pool_around(unit.address()).is_some()),
        );

        let running =
            self.machines.iter().filter_map(|(id, row)| Some((id.clone(), row.new.machine.lease.clone()?)));
        self.lease_of = running.collect();
        let mut found = db.unit_rows_of(&Vec::from_iter(self.lease_of.values().map(String::as_str))).await?;
        for (unit, row) in &found {
            self.units_of.entry(row.lease.clone().unwrap_or_default()).or_default().push(*unit);
        }
        found.extend(db.unit_rows(&units).await?);
        let leases = distinct(
            found
                .iter()
                .filter_map(|(_, row)| row.lease.as_deref())
                .chain(self.lease_of.values().map(String::as_str)),
        );
        self.leases = db
            .lease_rows(&leases)
            .await?
            .into_iter()
            .map(|lease| (lease.id.clone(), Edit::stored(lease)))
            .collect();
        self.units = found.into_iter().map(|(unit, row)| (unit, Edit::stored(row))).collect();

        // Only a unit that is in use has PTRs.
        let row_of = |unit: &Unit| self.units.get(unit).map(|row| &row.new);
        let in_use =
            Vec::from_iter(named.iter().copied().filter(|unit| {
                row_of(unit).is_some_and(|row| row.lease.is_some() || row.reserved.is_some())
            }));
        self.ptrs = db
            .ptrs_in(&in_use)
            .await?
            .into_iter()
            .map(|(address, name)| (address, Edit::stored(name)))
            .collect();
        for (unit, holding) in db.past_holdings(&named).await? {
            self.past.entry(unit).or_default().push(holding);
        }
        self.load_customers(db, dns, rows).await
    }

    /// Each machine that was read, as the import has made it so far.
    pub(super) fn all_machines(&self) -> impl Iterator<Item = &Machine> + Send {
        self.machines.values().map(|row| &row.new.machine).chain(self.neighbours.values())
    }

    async fn load_neighbours(&mut self, db: &mut Db, rows: &[Row]) -> Result<()> {
        let macs = rows.iter().flat_map(|row| row.macs.iter().flatten()).copied().map(LinkAddress::Mac);
        let gateways =
            self.sites.values().filter(|site| site.is_changed()).flat_map(|site| site.new.gateways());
        let hops = rows.iter().flat_map(next_hops_in).chain(gateways).map(LinkAddress::NextHop);
        let stored = self.machines.values().flat_map(|row| LinkAddress::all_of(&row.new.machine));
        let addresses = Vec::from_iter(HashSet::<_>::from_iter(macs.chain(hops).chain(stored)));
        let mut found = db.machines_with(&addresses).await?;
        // A next hop can also be in a new pool, or in a unit that a row gives to a lease.
        let leased =
            rows.iter().filter(|row| row.machine.is_some()).filter_map(|row| self.pool_around(row.address?));
        let new = self.pools.values().filter(|pool| pool.old.is_none()).map(|pool| &pool.new);
        for pool in distinct(leased.chain(new).map(|pool| pool.prefix.net())) {
            found.extend(db.machines_routed_through(pool).await?);
        }
        found.retain(|machine| !self.machines.contains_key(&machine.id));
        self.neighbours = found.into_iter().map(|machine| (machine.id.clone(), machine)).collect();
        Ok(())
    }

    async fn load_customers(&mut self, db: &mut Db, dns: &Settings, rows: &[Row]) -> Result<()> {
        let targets = rows.iter().flat_map(|row| row.ptr.iter().chain(row.nameservers.iter().flatten()));
        let operators =
            rows.iter().flat_map(|row| row.domain_records.iter().flatten()).map(|label| last_label(label));
        let parts = targets.filter_map(|name| name.label_below(&dns.domain)).chain(operators);
        for CustomerRow { customer, is_deleted } in db
            .customer_rows(&distinct(rows.iter().filter_map(|row| row.customer.as_deref()).chain(parts)))
            .await?
        {
            if is_deleted {
                self.deleted_customers.insert(customer.id);
            } else {
                self.customers.insert(customer.id.clone(), Edit::stored(customer));
            }
        }
        // A row's names belong to its own customer, or to whoever has its machine or its address.
        let mut naming = BTreeSet::new();
        for row in rows.iter().filter(|row| row.records.is_some()) {
            let of_machine = row
                .machine
                .as_deref()
                .and_then(|machine| Some(&self.leases.get(self.lease_of.get(machine)?)?.new));
            let leases =
                of_machine.into_iter().chain(row.address.and_then(|address| self.holder(Unit::of(address))));
            naming.extend(
                leases.map(|lease| lease.customer.clone()).chain(row.customer.as_deref().map(str::to_owned)),
            );
        }
        naming.extend(rows.iter().any(|row| row.domain_records.is_some()).then(|| OPERATOR.to_owned()));
        self.operators_labels = db.operators_labels().await?;
        let stored = db.records_of(&Vec::from_iter(naming.iter().map(String::as_str))).await?;
        self.records = stored.into_iter().map(|(name, contents)| (name, Edit::stored(contents))).collect();
        for customer in naming {
            if db.has_running_lease(&customer).await? {
                self.leaseholders.insert(customer);
            }
        }
        Ok(())
    }
}

fn next_hops_in(row: &Row) -> impl Iterator<Item = IpAddr> + use<> {
    row.next_hop4.map(IpAddr::V4).into_iter().chain(row.next_hop6.map(IpAddr::V6))
}
