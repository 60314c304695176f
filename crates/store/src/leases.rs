//! Leases.

use std::{collections::HashMap, net::IpAddr};

use glacis_model::net::Unit;
use glacis_wire::{
    api::{
        Page, Paging,
        address::SmtpState,
        lease::{Lease, LeaseFilter, LeaseStatus},
        network::{Link, Network},
    },
    filter_state::{LeaseState, LeasedAddress, Modes},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Change, Db, Error, Named, Result, Subject,
    sql::{Row, Sql, page},
};

pub(crate) const LEASES: &str =
    "SELECT l.*, m.vlan, m.macs, m.next_hop4, m.next_hop6, s.gateway4, s.gateway6,
    (SELECT COUNT(*) FROM network_members n WHERE n.lease = l.id) AS networks
    FROM leases l LEFT JOIN machines m ON m.id = l.machine LEFT JOIN sites s ON s.id = l.site WHERE TRUE";

/// What a filter's words are looked for in.
const WORDS: &str = "l.id || ' ' || l.machine || ' ' || l.customer || ' ' || l.site || ' ' || l.sku || ' ' || COALESCE(l.external_ref, '')";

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

fn read_held(row: &Row) -> Result<(String, LeasedAddress)> {
    let smtp_open = row.get::<SmtpState>("smtp")? == SmtpState::Open;
    Ok((row.get("lease")?, LeasedAddress { prefix: row.get::<Unit>("unit")?.prefix(), smtp_open }))
}

/// What a running lease was ordered as.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseRow {
    pub id: String,
    pub customer: String,
    pub site: String,
    pub machine: String,
    pub sku: String,
    pub port_gbps: u32,
    /// Whether the port is faster than its SKU's. That follows the lease to another machine.
    pub upgraded: bool,
    pub external_ref: Option<String>,
    pub started_at: Timestamp,
}

fn read_lease_row(row: &Row) -> Result<LeaseRow> {
    Ok(
        read!(row => LeaseRow { id, customer, site, machine, sku, port_gbps, upgraded, external_ref, started_at }),
    )
}

impl Db {
    pub async fn lease(&mut self, id: &str) -> Result<Lease> {
        let found = self.load_leases(sql!(LEASES).bind("AND l.id =", id)).await?.pop();
        found.map(|(lease, _)| lease).ok_or_else(|| Error::missing("lease", id))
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
            .and("l.external_ref =", filter.external_ref.as_ref())
            .and("CASE WHEN l.suspension IS NULL THEN 0 ELSE 1 END =", filter.suspended)
            .holding_words(WORDS, filter.q.as_deref());
        let leases = self.load_leases(sql.paged::<String>("l.id", paging)?).await?;
        Ok(page(leases.into_iter().map(|(lease, _)| lease).collect(), paging, |lease| lease.id.clone()))
    }

    /// These leases, each with what its site's routers are told of it while it runs.
    pub async fn lease_states(&mut self, ids: &[&str]) -> Result<Vec<(Lease, Option<LeaseState>)>> {
        let mut leases = Vec::new();
        for ids in ids.chunks(256) {
            leases.extend(
                self.load_leases(sql!(LEASES).push("AND l.id IN").list(ids).push("ORDER BY l.id")).await?,
            );
        }
        Ok(leases)
    }

    pub(crate) async fn load_leases(&mut self, select: Sql) -> Result<Vec<(Lease, Option<LeaseState>)>> {
        let rows = self.rows(select).await?;
        let ids = rows.iter().map(|row| row.get("id")).collect::<Result<Vec<String>>>()?;
        let mut held = HashMap::<String, Vec<LeasedAddress>>::new();
        for ids in ids.chunks(256) {
            let select = sql!("SELECT lease, unit, smtp FROM addresses WHERE lease IN").list(ids);
            for (lease, address) in self.all(select.push("ORDER BY family, place"), read_held).await? {
                held.entry(lease).or_default().push(address);
            }
        }
        let mut joined = Vec::new();
        for (row, id) in rows.iter().zip(&ids) {
            joined.extend((row.get::<u64>("networks")? > 0).then_some(id.as_str()));
        }
        let mut private = HashMap::<_, Vec<_>>::new();
        for member in self.memberships(&joined).await? {
            private.entry(member.lease.clone()).or_default().push(member);
        }
        let both = |(row, id): (&Row, String)| {
            let addresses = held.remove(&id).unwrap_or_default();
            let mut lease = read_lease(row, &addresses)?;
            if let Some(network) = &mut lease.network {
                network.private = private.remove(&id).unwrap_or_default();
            }
            if lease.ended_at.is_some() {
                return Ok((lease, None));
            }
            let state = read!(row => LeaseState { machine, port_gbps, vlan, macs, next_hop4, next_hop6, modes; id, addresses });
            Ok((lease, Some(state)))
        };
        rows.iter().zip(ids).map(both).collect()
    }

    pub async fn lease_row(&mut self, id: &str) -> Result<LeaseRow> {
        self.lease_rows(&[id]).await?.pop().ok_or_else(|| Error::missing("lease", id))
    }

    /// Those of `ids` that are leases, running or ended.
    pub async fn lease_rows(&mut self, ids: &[&str]) -> Result<Vec<LeaseRow>> {
        self.rows_among(sql!("SELECT * FROM leases WHERE id IN"), ids, read_lease_row).await
    }

    /// The next leases after the id `after` that ran at some time between `from` and `to`, each with its end.
    pub async fn leases_between(
        &mut self,
        (from, to): (Timestamp, Timestamp),
        (site, customer): (Option<&str>, Option<&str>),
        after: &str,
        limit: u32,
    ) -> Result<Vec<(LeaseRow, Option<Timestamp>)>> {
        let ran =
            "SELECT * FROM leases WHERE id > $1 AND started_at < $3 AND (ended_at IS NULL OR ended_at > $2)";
        let ran = sql!(ran, after, from, to)
            .and("site =", site)
            .and("customer =", customer)
            .bind("ORDER BY id LIMIT", limit);
        self.all(ran, |row| Ok((read_lease_row(row)?, row.get("ended_at")?))).await
    }

    pub async fn count_running_leases(&mut self, customer: &str) -> Result<u64> {
        self.count(sql!(
            "SELECT COUNT(*) AS n FROM leases WHERE customer = $1 AND ended_at IS NULL",
            customer
        ))
        .await
    }

    pub async fn has_running_lease(&mut self, customer: &str) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM leases WHERE customer = $1 AND ended_at IS NULL", customer)).await
    }
}

impl Change {
    /// Inserts each lease or, if it exists, saves its machine, port and reference.
    pub async fn save_leases(&mut self, leases: &[LeaseRow]) -> Result<()> {
        let mut rows = Vec::new();
        for LeaseRow { id, customer, site, machine, sku, port_gbps, upgraded, external_ref, started_at } in
            leases
        {
            self.touch([Subject::lease(id), Subject::machine(machine)]);
            rows.push(values![
                id,
                customer,
                site,
                machine,
                sku,
                port_gbps,
                upgraded,
                Modes::default(),
                external_ref,
                started_at
            ]);
        }
        let insert = "INSERT INTO leases (id, customer, site, machine, sku, port_gbps, upgraded, modes, external_ref, started_at) VALUES";
        let update = "ON CONFLICT (id) DO UPDATE SET machine = excluded.machine, sku = excluded.sku,
            port_gbps = excluded.port_gbps, upgraded = excluded.upgraded, external_ref = excluded.external_ref";
        self.insert(insert, rows, update).await
    }

    pub async fn save_lease_modes(&mut self, id: &str, modes: Modes) -> Result<()> {
        self.run(sql!("UPDATE leases SET modes = $2 WHERE id = $1", id, modes)).await.map(drop)
    }

    /// Saves a lease's ceilings, suspension and outbound limit.
    pub async fn save_overrides(&mut self, lease: &Lease) -> Result<()> {
        let Lease { id, ceilings, suspension, outbound_openings_per_second: openings, .. } = lease;
        let update = "UPDATE leases SET ceilings = $2, suspension = $3, outbound_openings_per_second = $4 WHERE id = $1";
        self.run(sql!(update, id, ceilings, suspension, openings)).await.map(drop)
    }

    pub async fn mark_lease_ended(&mut self, lease: &Lease) -> Result<()> {
        self.touch([Subject::lease(&lease.id), Subject::machine(&lease.machine)]);
        let end = sql!(
            "UPDATE leases SET ended_at = $2, modes = $3 WHERE id = $1",
            lease.id,
            self.now,
            Modes::default()
        );
        self.run(end).await.map(drop)
    }
}
