//! Cuts what an import changes into steps that each take a few tens of milliseconds.
//!
//! A step is stored as the JSON of its writes. A backup, or a database that is upgraded, can hold steps that are yet to be
//! applied, so a later release must read what an earlier one wrote here.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

use glacis_model::{
    net::{PoolPrefix, Unit, reverse_zones},
    rdata::Rdata,
};
use glacis_store::{Assignment, LeaseRow, MachineRow, PoolRow, PortDecision, Subject, UnitRow};
use glacis_wire::{
    api::{customer::Customer, import::Serial, record::Contents, site::Site},
    dns_state::OPERATOR,
    link_conflicts::LinkAddress,
    problem::Code,
};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::world::{Edit, World};
use crate::{
    Result,
    error::refuse,
    pools::{first_stock, stock_step},
    records::last_label,
};

/// The most that the weights of a step's writes add up to. A row that is written in bulk weighs 1.
const STEP_WEIGHT: usize = 256;

/// One thing to write. The flag beside a row tells whether it is new.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Write {
    Site(Box<Site>, bool),
    Pool(PoolRow, bool),
    /// A unit, the site of its pool, and the reason.
    Reservation(Unit, String, String),
    Hold(Unit, String),
    Customer(Customer, bool),
    Machine(Box<MachineRow>, bool),
    Lease(Box<LeaseWrite>),
    /// An address, its name, and the customer that holds it.
    Ptr(IpAddr, String, Option<String>),
    Delegation(Unit, Vec<String>, Option<String>),
    /// A customer, a label, and what that name is to have.
    Record(String, String, Contents),
    /// Gives rows to more of a new pool's units.
    Stock(PoolPrefix),
    /// Tells the nodes of a new pool. It comes after the pool's leases and PTRs, since routers drop the packets of a pool's
    /// unleased addresses, and name servers answer for them with default names.
    Announce(PoolRow),
    Serial(Serial),
}

/// A lease goes to its routers whole, with its addresses and their port 25.
#[derive(Serialize, Deserialize)]
pub(super) struct LeaseWrite {
    pub(super) lease: LeaseRow,
    /// `None` if only its ports change.
    pub(super) is_new: Option<bool>,
    pub(super) assignments: Vec<Assignment>,
    /// Those of the new units that were reserved.
    pub(super) unreserved: Vec<Unit>,
    pub(super) ports: Vec<PortDecision>,
}

impl Write {
    fn weight(&self) -> usize {
        match self {
            Self::Reservation(..)
            | Self::Hold(..)
            | Self::Customer(..)
            | Self::Machine(..)
            | Self::Ptr(..) => 1,
            Self::Lease(write) => 1 + write.assignments.len() + write.ports.len(),
            Self::Serial(_) | Self::Delegation(..) => 4,
            Self::Site(..) | Self::Pool(..) | Self::Record(..) => 12,
            Self::Stock(pool) => pool.size().min(stock_step(pool.family())) as usize / 4,
            Self::Announce(pool) => 8 + 4 * reverse_zones(pool.prefix.net()).len(),
        }
    }

    /// The units that it takes out of their pools.
    pub(super) fn taken_units(&self) -> Vec<Unit> {
        match self {
            Self::Reservation(unit, ..) | Self::Hold(unit, _) => vec![*unit],
            Self::Lease(write) => write.assignments.iter().map(|assignment| assignment.unit).collect(),
            _ => Vec::new(),
        }
    }

    /// What must stay as it was read until this is written.
    fn claims(&self, world: &World) -> Vec<Subject> {
        let mut claims = Vec::new();
        for unit in self.taken_units() {
            claims.push(Subject::unit(unit));
            claims.extend(world.pool_around(unit.address()).map(|pool| Subject::pool(&pool.prefix.id())));
        }
        // A gateway or a next hop is reserved if it is in a pool, so no pool may appear around one meanwhile.
        let link = |address| match address {
            LinkAddress::NextHop(hop) if world.pool_around(hop).is_some() => {
                vec![Subject::link(address), Subject::unit(Unit::of(hop))]
            }
            LinkAddress::NextHop(_) => vec![Subject::link(address), Subject::pools()],
            LinkAddress::Mac(_) => vec![Subject::link(address)],
        };
        match self {
            Self::Site(site, _) => claims.extend(
                site.gateways().map(LinkAddress::NextHop).flat_map(link).chain([Subject::site(&site.id)]),
            ),
            Self::Pool(pool, _) | Self::Announce(pool) => {
                claims.extend([
                    Subject::pools(),
                    Subject::pool(&pool.prefix.id()),
                    Subject::site(&pool.site),
                ]);
            }
            Self::Stock(pool) => claims.push(Subject::pool(&pool.id())),
            Self::Customer(customer, _) => claims.push(Subject::customer(&customer.id)),
            Self::Machine(row, _) => {
                let machine = &row.machine;
                claims.extend([Subject::machine(&machine.id), Subject::site(&machine.site)]);
                claims.extend(
                    LinkAddress::all_of(machine)
                        .flat_map(link)
                        .chain(machine.lease.as_deref().map(Subject::lease)),
                );
            }
            Self::Lease(write) => {
                let LeaseRow { id, machine, customer, .. } = &write.lease;
                claims.extend(
                    write
                        .is_new
                        .map(|is_new| if is_new { Subject::customer(customer) } else { Subject::lease(id) }),
                );
                claims.extend(write.is_new.map(|_| Subject::machine(machine)));
                claims.extend(write.ports.iter().map(|port| Subject::unit(port.unit)));
            }
            Self::Ptr(address, ..) => claims.push(Subject::unit(Unit::of(*address))),
            Self::Delegation(unit, ..) => claims.push(Subject::unit(*unit)),
            Self::Record(owner, label, contents) => {
                let part = if owner == OPERATOR { last_label(label) } else { owner };
                claims.extend([Subject::names(owner), Subject::customer(part)]);
                claims.extend(
                    contents
                        .iter()
                        .filter_map(Rdata::address)
                        .map(|address| Subject::unit(Unit::of(address))),
                );
            }
            Self::Reservation(..) | Self::Hold(..) | Self::Serial(_) => {}
        }
        claims
    }
}

fn changed<K, T: Clone + PartialEq>(edits: &BTreeMap<K, Edit<T>>) -> impl Iterator<Item = (&K, T, bool)> {
    edits
        .iter()
        .filter(|(_, edit)| edit.is_changed())
        .map(|(key, edit)| (key, edit.new.clone(), edit.old.is_none()))
}

impl World {
    /// The units for which `get` has a new value, each with that.
    fn new_in_units<T: Clone + PartialEq>(
        &self,
        get: fn(&UnitRow) -> &Option<T>,
    ) -> impl Iterator<Item = (Unit, T)> {
        let differing =
            self.units.iter().filter(move |(_, row)| row.old.as_ref().map(get) != Some(get(&row.new)));
        differing.filter_map(move |(unit, row)| Some((*unit, get(&row.new).clone()?)))
    }

    fn lease_writes(&self) -> impl Iterator<Item = Write> {
        let mut by_lease = HashMap::<&str, Vec<(Unit, &UnitRow, &UnitRow)>>::new();
        for (unit, Edit { old, new }) in self.units.iter().filter(|(_, row)| row.is_changed()) {
            if let Some((lease, old)) = new.lease.as_deref().zip(old.as_ref()) {
                by_lease.entry(lease).or_default().push((*unit, old, new));
            }
        }
        // In the order of their addresses, so that a step's units lie in few pools.
        let mut leases = Vec::from_iter(
            self.leases.iter().map(|(id, lease)| (by_lease.remove(id.as_str()).unwrap_or_default(), lease)),
        );
        leases.sort_by_key(|(units, _)| units.first().map(|(unit, ..)| *unit));
        leases.into_iter().filter_map(|(units, edit)| {
            let mut write = LeaseWrite {
                lease: edit.new.clone(),
                is_new: None,
                assignments: Vec::new(),
                unreserved: Vec::new(),
                ports: Vec::new(),
            };
            for (unit, old, new) in units {
                if let Some(since) = self.held_since.get(&unit).copied() {
                    write.assignments.push(Assignment {
                        unit,
                        lease: edit.new.id.clone(),
                        place: new.place,
                        since,
                    });
                    write.unreserved.extend(old.reserved.is_some().then_some(unit));
                }
                if old.smtp != new.smtp {
                    write.ports.push(PortDecision {
                        unit,
                        state: new.smtp,
                        reason: self.port_reasons.get(&unit).cloned(),
                    });
                }
            }
            write.is_new = (edit.is_changed() || !write.assignments.is_empty()).then_some(edit.old.is_none());
            (write.is_new.is_some() || !write.ports.is_empty()).then(|| Write::Lease(Box::new(write)))
        })
    }

    /// All that differs from what was read, in the order in which it must be written.
    fn writes(&self) -> Vec<Write> {
        let customer_of = |unit| self.holder(unit).map(|lease| lease.customer.clone());
        let site_of =
            |unit: Unit| self.pool_around(unit.address()).map(|pool| pool.site.clone()).unwrap_or_default();
        let mut writes =
            Vec::from_iter(changed(&self.sites).map(|(_, site, is_new)| Write::Site(Box::new(site), is_new)));
        writes.extend(changed(&self.pools).map(|(_, pool, is_new)| Write::Pool(pool, is_new)));
        writes.extend(
            self.new_in_units(|row| &row.reserved)
                .map(|(unit, reason)| Write::Reservation(unit, site_of(unit), reason)),
        );
        writes.extend(self.new_in_units(|row| &row.hold).map(|(unit, reason)| Write::Hold(unit, reason)));
        writes
            .extend(changed(&self.customers).map(|(_, customer, is_new)| Write::Customer(customer, is_new)));
        writes.extend(
            changed(&self.machines).map(|(_, machine, is_new)| Write::Machine(Box::new(machine), is_new)),
        );
        writes.extend(self.lease_writes());
        writes.extend(
            changed(&self.ptrs)
                .map(|(address, name, _)| Write::Ptr(*address, name, customer_of(Unit::of(*address)))),
        );
        writes.extend(
            self.new_in_units(|row| &row.nameservers)
                .map(|(unit, servers)| Write::Delegation(unit, servers, customer_of(unit))),
        );
        writes.extend(changed(&self.records).map(|((customer, label), contents, _)| {
            Write::Record(customer.clone(), label.clone(), contents)
        }));
        let new_pools = || changed(&self.pools).filter(|(.., is_new)| *is_new).map(|(_, pool, _)| pool);
        for PoolRow { prefix, .. } in new_pools() {
            writes.extend(
                (0..first_stock(prefix).div_ceil(stock_step(prefix.family()))).map(|_| Write::Stock(prefix)),
            );
        }
        writes.extend(new_pools().map(Write::Announce));
        writes
    }
}

pub(super) struct Steps {
    pub(super) texts: Vec<String>,
    /// Each with the number of the last step that makes it.
    pub(super) claims: BTreeMap<Subject, u64>,
}

impl Steps {
    /// This takes long enough to need a thread that serves no requests.
    pub(super) async fn of(world: World, serials: Vec<Serial>) -> Result<Self> {
        let cutting = spawn_blocking(move || Self::cut(&world, &serials));
        cutting
            .await
            .or_else(|_| refuse(Code::Unavailable, "nothing was imported; the server's log has the cause"))
    }

    fn cut(world: &World, serials: &[Serial]) -> Self {
        let mut writes =
            world.writes().into_iter().chain(serials.iter().copied().map(Write::Serial)).peekable();
        let mut steps = Self { texts: Vec::new(), claims: BTreeMap::new() };
        while let Some(first) = writes.next() {
            let (mut weight, mut step) = (first.weight(), vec![first]);
            while let Some(write) = writes.next_if(|write| weight + write.weight() <= STEP_WEIGHT) {
                weight += write.weight();
                step.push(write);
            }
            steps
                .texts
                .push(serde_json::to_string(&step).expect("a write has no map whose keys are not text"));
            let number = steps.texts.len() as u64;
            for write in &step {
                steps.claims.extend(write.claims(world).into_iter().map(|subject| (subject, number)));
            }
        }
        steps
    }
}
