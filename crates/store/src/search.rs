//! Finding leases, machines and customers by a part of what names them.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_wire::api::{customer::Customer, lease::Lease, machine::Machine};
use ipnet::IpNet;

use crate::{
    Db, Result,
    customers::read_customer,
    leases::LEASES,
    machines::{MACHINES, read_machine},
    sql::{Sql, anywhere},
};

/// The condition that a column holds the pattern `$1`, in any case.
macro_rules! like {
    ($column:literal) => {
        concat!("lower(", $column, ") LIKE $1 ESCAPE '!'")
    };
}

fn pattern(part: &str) -> String {
    anywhere(&part.to_ascii_lowercase())
}

impl Db {
    /// The leases, running ones first, whose id, machine, customer or reference holds `part`, or that are among `ids`.
    pub async fn leases_like(
        &mut self,
        part: &str,
        ids: &[String],
        customer: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Lease>> {
        let like = concat!(
            "AND (",
            like!("l.id"),
            " OR ",
            like!("l.machine"),
            " OR ",
            like!("l.customer"),
            " OR ",
            like!("l.external_ref")
        );
        let select =
            or_among(sql!(LEASES, pattern(part)).push(like), "OR l.id IN", ids).and("l.customer =", customer);
        let select =
            select.bind("ORDER BY CASE WHEN l.ended_at IS NULL THEN 0 ELSE 1 END, l.id DESC LIMIT", limit);
        Ok(self.load_leases(select).await?.into_iter().map(|(lease, _)| lease).collect())
    }

    /// The machines whose id or MAC addresses hold `part`, or that are among `ids`.
    pub async fn machines_like(&mut self, part: &str, ids: &[String], limit: u32) -> Result<Vec<Machine>> {
        let like = concat!("AND (", like!("m.id"), " OR ", like!("m.macs"));
        let select = or_among(sql!(MACHINES, pattern(part)).push(like), "OR m.id IN", ids);
        let mut machines = self.all(select.bind("ORDER BY m.id LIMIT", limit), read_machine).await?;
        self.add_verdicts(&mut machines).await.map(|()| machines)
    }

    /// The first customers that `wanted` accepts. Names are compared there, since SQLite knows the case of ASCII alone.
    pub async fn customers_where(
        &mut self,
        wanted: impl Fn(&Customer) -> bool + Send,
        limit: u32,
    ) -> Result<Vec<Customer>> {
        let mut found = Vec::new();
        let keep = &mut found;
        self.each(sql!("SELECT * FROM customers WHERE deleted_at IS NULL ORDER BY id"), move |row| {
            keep.extend(
                Some(read_customer(row)?).filter(|customer| keep.len() < limit as usize && wanted(customer)),
            );
            Ok(())
        })
        .await?;
        Ok(found)
    }

    /// The ids of the first leases with a unit within `prefix` that `wanted` accepts.
    pub async fn leases_with_unit(
        &mut self,
        within: Option<IpNet>,
        wanted: impl Fn(Unit) -> bool + Send,
        customer: Option<&str>,
        limit: u32,
    ) -> Result<Vec<String>> {
        let leased = sql!("SELECT unit, lease FROM addresses a JOIN leases l ON l.id = a.lease WHERE TRUE")
            .and("unit >=", within.map(|net| Unit::of(net.network())))
            .and("unit <=", within.map(|net| net.broadcast()))
            .and("l.customer =", customer);
        self.ids_where(leased.push("ORDER BY unit"), ["lease", "unit"], move |ip| wanted(Unit::of(ip)), limit)
            .await
    }

    /// The ids of the first machines with a next hop that `wanted` accepts.
    pub async fn machines_with_hop(
        &mut self,
        wanted: impl Fn(IpAddr) -> bool + Send,
        limit: u32,
    ) -> Result<Vec<String>> {
        let hops = "SELECT id, next_hop4 AS hop FROM machines WHERE next_hop4 IS NOT NULL
            UNION ALL SELECT id, next_hop6 FROM machines WHERE next_hop6 IS NOT NULL";
        self.ids_where(sql!(hops), ["id", "hop"], wanted, limit).await
    }

    async fn ids_where(
        &mut self,
        select: Sql,
        [id, address]: [&str; 2],
        wanted: impl Fn(IpAddr) -> bool + Send,
        limit: u32,
    ) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let keep = &mut found;
        self.each(select, move |row| {
            if keep.len() < limit as usize && wanted(row.get(address)?) {
                keep.push(row.get(id)?);
            }
            Ok(())
        })
        .await?;
        Ok(found)
    }
}

/// Adds the list as one more choice, if it has any value, and closes the parenthesis around the choices.
fn or_among(sql: Sql, start: &'static str, ids: &[String]) -> Sql {
    if ids.is_empty() { sql } else { sql.push(start).list(ids) }.push(")")
}
