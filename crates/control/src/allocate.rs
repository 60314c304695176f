//! Handing addresses out and taking them back.

use std::net::{IpAddr, Ipv4Addr};

use glacis_model::{
    names::MAX_TEXT,
    net::{Family, Unit},
};
use glacis_store::{Actor, Assignment, Offer};
use glacis_wire::{
    api::{
        address::{Address, AddressState},
        lease::{Lease, MAX_EXTRA_ADDRESSES},
        rule::Suspension,
        token::Role,
    },
    problem::Code,
};
use jiff::SignedDuration;
use serde_json::json;

use crate::{Change, Control, Result, error::refuse, pools::stock_step};

/// Each address given back rests, so without a limit one customer could leave a site with none.
const MAX_RETURNS_A_DAY: u64 = 2 * MAX_EXTRA_ADDRESSES as u64;

impl Control {
    /// The units that would be handed out next if they are clean, after the first `skip`.
    pub async fn candidates(&self, offer: Offer<'_>, skip: u32, limit: u32) -> Result<Vec<Unit>> {
        if self.glance().await?.pool_to_stock(offer.site, offer.family).await?.is_some() {
            let mut change = self.change(Actor::system()).await?;
            change.restock(offer.site, offer.family).await?;
            change.commit().await?;
        }
        Ok(self.glance().await?.offered(offer, skip, limit).await?)
    }
}

impl Change {
    /// Lets this change hand out only these units, which the blocklists were asked about a moment ago.
    pub fn choose_among(&mut self, vetted: Vec<Unit>) {
        self.vetted = Some(vetted);
    }

    /// The longest-rested unit that every holding blocklist has lately found clean. With `prefers_unlisted`, one that an
    /// advising list has is taken only if there is no other.
    pub(crate) async fn choose(
        &mut self,
        site: &str,
        family: Family,
        prefers_unlisted: bool,
    ) -> Result<Unit> {
        self.refuse_unconfirmed(site).await?;
        self.restock(site, family).await?;
        let offer = Offer { site, family, fresh: true, unlisted: false, among: self.vetted.as_deref() };
        let choices =
            prefers_unlisted.then_some(Offer { unlisted: true, ..offer }).into_iter().chain([offer]);
        for offer in choices {
            if let Some(unit) = self.rows.offered(offer, 0, 1).await?.pop() {
                return Ok(unit);
            }
        }
        self.refuse_exhausted(site, family).await
    }

    /// Says why the site has nothing to hand out.
    async fn refuse_exhausted<T>(&mut self, site: &str, family: Family) -> Result<T> {
        let what = if family == Family::V4 { "IPv4 address" } else { "IPv6 /64" };
        if !self.has_open_pool(site, family).await? {
            let detail = format!(
                "site {site} has no {what} to hand out: it has no {family} pool, or only draining ones"
            );
            return refuse(Code::PoolExhausted, detail);
        }
        let states = self.states_at(site, family).await?;
        let counts =
            Vec::from_iter(states.into_iter().map(|(state, count)| format!("{count} {}", hindrance(state))));
        refuse(Code::PoolExhausted, format!("site {site} has no free {what}: {}", counts.join(", ")))
    }

    /// Sees that a unit that was never used is on offer, if the site has one.
    async fn restock(&mut self, site: &str, family: Family) -> Result<()> {
        while let Some(pool) = self.pool_to_stock(site, family).await? {
            self.stock(&pool, stock_step(family)).await?;
        }
        Ok(())
    }

    /// Takes a unit from its lease, with its records and its port 25. The caller publishes the lease.
    pub(crate) async fn release(&mut self, unit: Unit, lease: &Lease) -> Result<()> {
        self.withdraw_ptrs(unit).await?;
        self.withdraw_from_records(unit).await?;
        self.unassign(unit, &lease.id).await?;
        // What got the lease suspended may have given the address a bad name that no list shows yet.
        if let Some(Suspension { reason, .. }) = &lease.suspension {
            let why = format!("lease {} gave it back while suspended: {reason}", lease.id);
            self.put_holds(&[(unit, why.chars().take(MAX_TEXT).collect())]).await?;
        }
        self.reserve_next_hops_in(unit.prefix()).await
    }

    /// Gives a lease one more IPv4 address: the chosen one, or the one that has rested longest.
    pub async fn add_address(&mut self, id: &str, chosen: Option<Ipv4Addr>) -> Result<Address> {
        let lease = self.running_lease(id).await?;
        // Each address that it then gave back would be held.
        if self.role == Role::Customer && lease.suspension.is_some() {
            return refuse(Code::Forbidden, format!("lease {id} is suspended"));
        }
        if lease.ipv4.len() > MAX_EXTRA_ADDRESSES {
            return refuse(
                Code::AddressLimit,
                format!("lease {id} has {MAX_EXTRA_ADDRESSES} extra IPv4 addresses, which is the limit"),
            );
        }
        let yesterday = self.now - SignedDuration::from_hours(24);
        if self.role == Role::Customer && self.returned_since(id, yesterday).await? >= MAX_RETURNS_A_DAY {
            return refuse(
                Code::AddressLimit,
                format!("lease {id} gave back {MAX_RETURNS_A_DAY} addresses within a day; try tomorrow"),
            );
        }
        let unit = match chosen {
            Some(ip) => self.take_chosen(ip.into(), &lease.site).await?,
            None => self.choose(&lease.site, Family::V4, false).await?,
        };
        let last = self.unit_rows_of(&[id]).await?.iter().map(|(_, row)| row.place).max();
        let assignment =
            Assignment { unit, lease: id.to_owned(), place: last.unwrap_or(0) + 1, since: self.now };
        self.assign(&[assignment]).await?;
        self.publish_lease(id).await?;
        self.audit("address.add", &unit.to_string(), &json!({"lease": id, "customer": lease.customer}));
        Ok(self.address(unit.address()).await?)
    }

    /// A chosen address must meet all the conditions that any other does.
    async fn take_chosen(&mut self, ip: IpAddr, site: &str) -> Result<Unit> {
        self.refuse_unconfirmed(site).await?;
        let (address, unit) = (self.address(ip).await?, Unit::of(ip));
        if address.site != site {
            return refuse(
                Code::OtherSite,
                format!("{ip} is in a pool at {}, and the lease is at {site}", address.site),
            );
        }
        self.track([unit]).await?;
        let offer = Offer { site, family: unit.family(), fresh: true, unlisted: false, among: Some(&[unit]) };
        if !self.offered(offer, 0, 1).await?.is_empty() {
            return Ok(unit);
        }
        let is_draining = self.pool_row(&address.pool).await?.draining;
        let why = if is_draining && address.lease.is_none() {
            "in a pool that is draining"
        } else {
            hindrance(address.state)
        };
        let until = address.rests_until.map(|until| format!(" until {until:.0}")).unwrap_or_default();
        refuse(Code::NotFree, format!("{ip} is {why}{until}"))
    }

    /// Makes an IPv4 address the first of its lease, which lets the one that was the first be given back.
    pub async fn make_primary(&mut self, ip: IpAddr) -> Result<Address> {
        let ((address, lease), unit) = (self.leased(ip).await?, Unit::of(ip));
        if address.primary {
            return Ok(address);
        }
        let held = self.unit_rows_of(&[&lease]).await?;
        let place = held.iter().find(|(one, _)| *one == unit).map_or(0, |(_, row)| row.place);
        let first = held
            .iter()
            .find(|(one, row)| one.family() == unit.family() && row.place == 0)
            .map(|(one, _)| *one);
        for (unit, place) in first.map(|first| (first, place)).into_iter().chain([(unit, 0)]) {
            self.save_place(unit, &lease, place).await?;
        }
        self.publish_lease(&lease).await?;
        let detail =
            json!({"lease": lease, "customer": address.customer, "former": first.map(Unit::address)});
        self.audit("address.primary", &unit.to_string(), &detail);
        Ok(self.address(ip).await?)
    }

    /// Takes back an extra address. For one that is not leased it does nothing.
    pub async fn return_address(&mut self, ip: IpAddr) -> Result<()> {
        let (address, unit) = (self.bare_address(ip).await?, Unit::of(ip));
        let Some(id) = &address.lease else { return Ok(()) };
        if address.primary {
            let or = if ip.is_ipv4() { ", or another of its addresses is made the first" } else { "" };
            return refuse(Code::PrimaryAddress, format!("{unit} stays with lease {id} until that ends{or}"));
        }
        let lease = self.lease(id).await?;
        self.release(unit, &lease).await?;
        self.publish_lease(id).await?;
        self.audit("address.return", &unit.to_string(), &json!({"lease": id, "customer": address.customer}));
        Ok(())
    }

    /// Replaces a leased address or /64 with a clean one. Its PTRs and records follow; port 25 starts closed.
    pub async fn swap_address(&mut self, ip: IpAddr, hold: Option<&str>) -> Result<Address> {
        let ((address, id), old) = (self.leased(ip).await?, Unit::of(ip));
        let (lease, new) = (self.lease(&id).await?, self.choose(&address.site, old.family(), true).await?);
        let place = self.unit_rows(&[old]).await?.pop().map_or(0, |(_, row)| row.place);
        let assignment = Assignment { unit: new, lease: id.clone(), place, since: self.now };
        self.assign(&[assignment]).await?;
        for (address, name) in self.ptrs_in(&[old]).await? {
            if self.policy.dns.default_name(address).as_ref() != Some(&name) {
                self.put_ptr(new.counterpart(address), &name).await?;
            }
        }
        // The copies are published when the release withdraws the originals.
        self.copy_records(old, new).await?;
        self.release(old, &lease).await?;
        self.publish_lease(&id).await?;
        self.audit(
            "address.swap",
            &old.to_string(),
            &json!({"lease": id, "customer": address.customer, "new": new.to_string()}),
        );
        if let Some(reason) = hold {
            self.hold(ip, reason).await?;
        }
        Ok(self.address(new.counterpart(ip)).await?)
    }
}

/// Why a unit in this state was not handed out.
fn hindrance(state: AddressState) -> &'static str {
    match state {
        AddressState::Free => "waiting for a last check, or for a router to confirm that port 25 is closed",
        AddressState::Leased => "leased",
        AddressState::Resting => "resting",
        AddressState::Held => "held",
        AddressState::Unchecked => "unchecked",
        AddressState::Reserved => "reserved",
    }
}
