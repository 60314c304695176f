//! One search over leases, machines and customers.

use std::net::IpAddr;

use glacis_model::net::parse_address;
use glacis_store::Db;
use glacis_wire::{
    api::{
        customer::Customer,
        search::{Found, MAX_FOUND},
    },
    problem::Code,
};
use ipnet::IpNet;

use crate::{Result, error::refuse};

const MAX_QUERY: usize = 200;

/// With `customer`, only that one and its leases are found.
pub async fn search(db: &mut Db, query: &str, customer: Option<&str>) -> Result<Found> {
    let part = query.trim().to_lowercase();
    if !(1..=MAX_QUERY).contains(&part.chars().count()) {
        return refuse(Code::BadParameter, format!("q: expected 1 to {MAX_QUERY} characters"));
    }
    let (limit, within) =
        (MAX_FOUND + 1, parse_address(&part).map(IpNet::from).or_else(|_| part.parse()).ok());
    let (mut holders, mut machines) = (Vec::new(), Vec::new());
    let is_fragment =
        part.contains(['.', ':']) && part.chars().all(|c| c.is_ascii_hexdigit() || matches!(c, '.' | ':'));
    if within.is_some() || is_fragment {
        let has_part = |text: String| within.is_some() || text.contains(&part);
        holders = db.leases_with_unit(within, |unit| has_part(unit.to_string()), customer, limit).await?;
        let is_hop = |hop: IpAddr| within.is_none_or(|net| net.contains(&hop)) && has_part(hop.to_string());
        if customer.is_none() {
            machines = db.machines_with_hop(is_hop, limit).await?;
        }
    }
    let held = db.lease_rows(&Vec::from_iter(holders.iter().map(String::as_str))).await?;
    machines.extend(held.iter().map(|lease| lease.machine.clone()));
    let is_wanted = |one: &Customer| {
        let mut texts = [Some(&one.id), one.name.as_ref(), one.external_ref.as_ref()].into_iter().flatten();
        customer.is_none_or(|own| own == one.id)
            && (texts.any(|text| text.to_lowercase().contains(&part))
                || held.iter().any(|lease| lease.customer == one.id))
    };
    // The database folds the case of ASCII alone, so it is given the other letters as they were typed.
    let mut found = Found {
        leases: db.leases_like(query.trim(), &holders, customer, limit).await?,
        machines: if customer.is_none() {
            db.machines_like(query.trim(), &machines, limit).await?
        } else {
            Vec::new()
        },
        customers: db.customers_where(is_wanted, limit).await?,
        more: false,
    };
    found.more =
        [found.leases.len(), found.machines.len(), found.customers.len()].contains(&(limit as usize));
    found.leases.truncate(MAX_FOUND as usize);
    found.machines.truncate(MAX_FOUND as usize);
    found.customers.truncate(MAX_FOUND as usize);
    Ok(found)
}
