//! Who had an address at some time, which is where an abuse ticket starts.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_store::Db;
use glacis_wire::{
    api::{
        Page, Paging,
        address::{Finding, HolderFilter, Holders},
    },
    problem::Code,
};

use crate::{Result, error::refuse};

/// The holders, oldest first. The record of them outlives the address's pool.
pub async fn holders(db: &mut Db, ip: IpAddr, filter: &HolderFilter, paging: &Paging) -> Result<Holders> {
    if filter.at.is_some() && filter.from.or(filter.to).is_some() {
        return refuse(Code::BadParameter, "give either at, or from and to");
    }
    let (from, to) =
        (filter.at.or(filter.from).map(|from| from.first), filter.at.or(filter.to).map(|to| to.last));
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return refuse(Code::BadParameter, "from is after to");
    }
    let unit = Unit::of(ip);
    let Page { items, next_cursor } = db.holders(unit, (from, to), paging).await?;
    let (pool, (first_leased, last_returned)) = (db.pool_around(ip).await?, db.history_of(unit).await?);
    let records_since = pool.as_ref().map(|pool| pool.created_at).or(first_leased);
    // With no start, the question is about all that is on record, unless it ends before that.
    let earliest = from.or(to);
    let finding = match records_since {
        _ if !items.is_empty() || paging.cursor.is_some() => Finding::Held,
        None => Finding::NotOurs,
        Some(since) if earliest.is_some_and(|earliest| earliest < since) => Finding::BeforeRecords,
        Some(_) if pool.is_none() && earliest >= last_returned => Finding::NotOurs,
        Some(_) => Finding::Nobody,
    };
    Ok(Holders { items, next_cursor, finding, records_since })
}
