//! Works out what an import's rows make of the database, and reports on that. It writes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use glacis_model::{
    catalogue::Catalogue,
    net::{PoolPrefix, Unit},
};
use glacis_store::Db;
use glacis_wire::api::import::{Import, MAX_FAULTS, PoolBalance, Report, Row};
use ipnet::IpNet;
use tokio::task::coop::consume_budget;

use super::{
    addresses::{Seen, is_foreign_hold},
    conflicts::{Comparison, Links},
    history::Replacement,
    rows::{Group, check_row, remark},
    world::{Edit, World},
};
use crate::{Control, Policy, Result};

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Created,
    Changed,
    Unchanged,
}

impl Outcome {
    pub(super) fn of<T: PartialEq>(old: Option<T>, new: T) -> Self {
        old.map_or(Self::Created, |old| if old == new { Self::Unchanged } else { Self::Changed })
    }
}

pub(super) struct Planner<'a> {
    pub(super) world: World,
    pub(super) policy: &'a Policy,
    pub(super) catalogue: &'a Catalogue,
    pub(super) overwrite: bool,
    report: Report,
    /// The pools that the rows name, and the sites whose pools the report lists.
    pub(super) named_pools: HashSet<IpNet>,
    pub(super) concerned_sites: BTreeSet<String>,
    /// The first row of each site that is new, has new details or gets a new pool.
    pub(super) site_rows: BTreeMap<String, usize>,
    /// The units of each row that is a range.
    pub(super) ranges: Vec<(usize, Vec<Unit>)>,
    pub(super) ranged_units: usize,
    pub(super) replacements: Vec<Replacement>,
    /// The rows that name a machine or a customer.
    pub(super) rows_with_holder: HashSet<usize>,
}

/// Takes a step for each item, keeping its fault. A stage with faults is the last, since the next would only repeat them.
macro_rules! stage {
    ($planner:ident, $item:pat in $items:expr => $step:expr) => {
        for $item in $items {
            if let Err(fault) = $step {
                $planner.report.faults.push(fault);
            }
            if $planner.report.faults.len() >= MAX_FAULTS {
                break;
            }
            // The thread also serves other requests.
            consume_budget().await;
        }
        if !$planner.report.faults.is_empty() {
            return Ok(());
        }
    };
}

impl<'a> Planner<'a> {
    /// Gives the report and, unless that has faults, what the database is to become.
    pub(super) async fn run(
        control: &'a Control,
        import: &Import,
        catalogue: &'a Catalogue,
    ) -> Result<(Report, Option<World>)> {
        let (mut db, mut rows) = (control.read().await?, import.rows.clone());
        let mut planner = Self {
            world: World::load_layout(&mut db, &mut rows).await?,
            policy: &control.policy,
            catalogue,
            overwrite: import.overwrite,
            report: Report::default(),
            named_pools: HashSet::new(),
            concerned_sites: BTreeSet::new(),
            site_rows: BTreeMap::new(),
            ranges: Vec::new(),
            ranged_units: 0,
            replacements: Vec::new(),
            rows_with_holder: (0..rows.len())
                .filter(|&index| rows[index].machine.is_some() || rows[index].customer.is_some())
                .collect(),
        };
        planner.all(&mut db, &mut rows).await?;
        let Self { mut report, world, .. } = planner;
        report.faults.sort_by_key(|fault| fault.row);
        report.notes.sort_by_key(|note| note.row);
        if report.faults.is_empty() {
            return Ok((report, Some(world)));
        }
        Ok((Report { faults: report.faults, ..Report::default() }, None))
    }

    async fn all(&mut self, db: &mut Db, rows: &mut [Row]) -> Result<()> {
        stage!(self, (index, row) in rows.iter().enumerate() => check_row(index, row));
        stage!(self, group in Group::all(rows, |row| row.site.as_deref().filter(|_| !row.foreign)) => self.site(&group));
        stage!(self, (index, row) in rows.iter_mut().enumerate() => self.pool(index, row));
        let had_addresses = rows.iter().position(|row| row.address.is_some());
        let described = rows
            .iter()
            .filter(|row| row.sku.is_some())
            .filter_map(|row| Some(row.machine.as_deref()?.to_owned()));
        let described = HashSet::from_iter(described);
        stage!(self, (index, row) in rows.iter_mut().enumerate() => self.sift(index, row, &described));
        if let Some(first) = had_addresses.filter(|_| rows.iter().all(|row| row.address.is_none())) {
            let detail =
                "no pool holds any of these addresses; create the pool first, with `glacis pool create`";
            self.report.faults.push(remark(first, "address", detail));
            return Ok(());
        }

        let (rows, ranges) = (&*rows, std::mem::take(&mut self.ranges));
        let ranged = Vec::from_iter(ranges.iter().flat_map(|(_, units)| units.iter().copied()));
        self.world.load_details(db, &self.policy.dns, rows, ranged.into_iter()).await?;
        stage!(self, (site, row) in std::mem::take(&mut self.site_rows) => self.gateways(&site, row));
        let before = Links::of(&self.world);
        before
            .machines
            .values()
            .for_each(|machine| self.world.reserve_next_hops(machine, World::is_in_new_pool));
        stage!(self, group in Group::all(rows, |row| row.customer.as_deref()) => self.customer(&group));
        let machines = Group::all(rows, |row| row.machine.as_deref());
        stage!(self, group in &machines => self.machine_and_lease(group));
        let after = Links::of(&self.world);
        let comparison = Comparison::new(&before, &after, &machines);
        stage!(self, machine in after.machines.values() => self.check_conflicts(machine, &comparison));

        // Holds come first, so that a PTR from another file does not reserve an address that is to stay out of use.
        let (mut seen, mut singles) = (Seen::default(), Vec::from_iter(rows.iter().enumerate()));
        singles.retain(|(_, row)| row.last_address.is_none());
        singles.sort_by_key(|(_, row)| !is_foreign_hold(row));
        stage!(self, (index, row) in singles => self.address(index, row, &mut seen));
        stage!(self, (index, units) in &ranges => self.range(&rows[*index], units));
        // After the PTRs, which a delegated /64 keeps but does not take.
        stage!(self, (index, row) in rows.iter().enumerate() => self.delegation(index, row, &mut seen));
        let leaseholders = Vec::from_iter(self.world.leases.values().map(|lease| lease.new.customer.clone()));
        self.world.leaseholders.extend(leaseholders);
        stage!(self, record in seen.records => self.record(record));
        for machine in after.machines.values().filter(|machine| comparison.is_rerouted(machine)) {
            self.world.reserve_next_hops(machine, |_, _| true);
        }
        self.report.faults = self.outdated_rows(db).await?;
        self.report.pools = self.balances(db).await?;
        Ok(())
    }

    /// The free addresses of each pool of the sites that the rows concern.
    async fn balances(&self, db: &mut Db) -> Result<Vec<PoolBalance>> {
        let mut balances = Vec::new();
        for Edit { old, new } in
            self.world.pools.values().filter(|pool| self.concerned_sites.contains(&pool.new.site))
        {
            let (prefix, net) = (new.prefix, new.prefix.net());
            let free = match old {
                Some(_) => db.usage(prefix).await.map(|usage| usage.free + usage.unchecked)?,
                None => prefix.size() - edges(prefix),
            };
            let units = self
                .world
                .units
                .range(Unit::of(net.network())..=Unit::of(net.broadcast()))
                .map(|(_, unit)| &unit.new);
            let taken = units.filter(|unit| {
                unit.is_free && (unit.lease.is_some() || unit.reserved.is_some() || unit.hold.is_some())
            });
            balances.push(PoolBalance {
                prefix,
                site: new.site.clone(),
                free_before: old.as_ref().map(|old| if old.draining { 0 } else { free }),
                free_after: if new.draining { 0 } else { free.saturating_sub(taken.count() as u64) },
            });
        }
        Ok(balances)
    }

    pub(super) fn count(&mut self, kind: &str, outcome: Outcome) {
        let counts = self.report.counts.entry(kind.to_owned()).or_default();
        *match outcome {
            Outcome::Created => &mut counts.created,
            Outcome::Changed => &mut counts.changed,
            Outcome::Unchanged => &mut counts.unchanged,
        } += 1;
    }

    pub(super) fn note(&mut self, row: usize, field: &str, detail: impl ToString) {
        self.report.notes.push(remark(row, field, detail));
    }
}

/// How many of a pool's addresses end in .0 or .255.
fn edges(pool: PoolPrefix) -> u64 {
    let ends = BTreeSet::from([pool.unit(0), pool.unit(pool.size() - 1)]);
    ends.into_iter().filter(|unit| unit.is_edge()).count() as u64 * pool.size().div_ceil(256)
}
