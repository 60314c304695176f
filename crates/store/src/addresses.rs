//! Reading the state of pool addresses.

use std::net::IpAddr;

use glacis_model::net::Unit;
use glacis_wire::api::{
    Page, Paging,
    address::{Address, AddressFilter, AddressState, Smtp, SmtpState},
};
use ipnet::IpNet;
use jiff::Timestamp;

use crate::{
    Db, Error, Named, Result,
    pools::{PoolRow, pool_id},
    sql::{Row, Sql, page, time_cursor},
};

const IS_LISTED: &str = "CASE WHEN EXISTS (SELECT 1 FROM checks c WHERE c.unit = a.unit AND c.outcome = 'listed') THEN 1 ELSE 0 END =";

/// What is stored of an IPv4 address or a /64.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitRow {
    /// Whether nothing but a blocklist's answer is lacking before it can be handed out.
    pub is_free: bool,
    pub lease: Option<String>,
    /// Its place among the lease's units of its family; 0 is the first.
    pub place: u64,
    /// These two hold the reason, when they apply.
    pub reserved: Option<String>,
    pub hold: Option<String>,
    pub smtp: SmtpState,
    /// `None` until someone asks for port 25 or decides on it for this holder.
    pub smtp_at: Option<Timestamp>,
    /// The servers to which its reverse zone is delegated.
    pub nameservers: Option<Vec<String>>,
}

impl UnitRow {
    /// The state of a unit that has no row yet.
    pub fn untouched(unit: Unit) -> Self {
        let (is_free, smtp) = (!unit.is_edge(), SmtpState::Closed);
        Self {
            is_free,
            lease: None,
            place: 0,
            reserved: None,
            hold: None,
            smtp,
            smtp_at: None,
            nameservers: None,
        }
    }
}

fn read_unit_row(row: &Row) -> Result<(Unit, UnitRow)> {
    let is_free = matches!(row.get("state")?, AddressState::Free | AddressState::Unchecked);
    let place = row.get::<Option<u64>>("place")?.unwrap_or(0);
    Ok((
        row.get("unit")?,
        read!(row => UnitRow { lease, reserved, hold, smtp, smtp_at, nameservers; is_free, place }),
    ))
}

impl Db {
    /// Appends the table of addresses, as `a`, with each one's `state`.
    pub(crate) fn with_states(&self, sql: Sql) -> Sql {
        let states = "(SELECT *, CASE WHEN lease IS NOT NULL THEN 'leased'
            WHEN reserved IS NOT NULL OR edge = 1 THEN 'reserved'
            WHEN hold IS NOT NULL OR listed = 1 THEN 'held'
            WHEN released_at >";
        sql.bind(states, self.now - self.policy().rest)
            .bind("THEN 'resting' WHEN clean_until <=", self.now)
            .push("THEN 'unchecked' ELSE 'free' END AS state FROM addresses) a")
    }

    fn select_addresses(&self) -> Sql {
        self.with_states(sql!("SELECT a.*, l.customer, p.name AS ptr, d.nameservers FROM"))
            .push("LEFT JOIN leases l ON l.id = a.lease LEFT JOIN delegations d ON d.unit = a.unit")
            .push("LEFT JOIN ptrs p ON d.unit IS NULL AND p.address =")
    }

    pub async fn address(&mut self, ip: IpAddr) -> Result<Address> {
        let Some(mut address) = self.tracked_address(ip).await? else { return self.untouched(ip).await };
        self.add_reputations(std::slice::from_mut(&mut address)).await?;
        Ok(address)
    }

    /// The address without its reputation, which takes a query of its own.
    pub async fn bare_address(&mut self, ip: IpAddr) -> Result<Address> {
        match self.tracked_address(ip).await? {
            Some(address) => Ok(address),
            None => self.untouched(ip).await,
        }
    }

    /// The customer whose lease has the address. It is an error if no pool has it.
    pub async fn customer_with(&mut self, ip: IpAddr) -> Result<Option<String>> {
        let find = "SELECT customer FROM leases WHERE id = (SELECT lease FROM addresses WHERE unit = $1)";
        match self.first(sql!(find, Unit::of(ip)), |row| row.get("customer")).await? {
            Some(customer) => Ok(Some(customer)),
            None => Ok(self.bare_address(ip).await?.customer),
        }
    }

    async fn tracked_address(&mut self, ip: IpAddr) -> Result<Option<Address>> {
        let sql = self.select_addresses().bind("", ip).bind("WHERE a.unit =", Unit::of(ip));
        self.row(sql).await?.map(|row| self.read_address(ip, &row)).transpose()
    }

    /// The state of the units that have no row yet.
    pub(crate) async fn untouched_state(&mut self) -> Result<AddressState> {
        Ok(if self.needs_checks().await? { AddressState::Unchecked } else { AddressState::Free })
    }

    /// Leaves out the /64s that a pool has not come to yet.
    pub async fn addresses(&mut self, filter: &AddressFilter, paging: &Paging) -> Result<Page<Address>> {
        let site = self.stored_id_if(Named::Site, filter.site.as_deref()).await?;
        let sql = (self.select_addresses().push("a.unit WHERE TRUE"))
            .and("a.state =", filter.state)
            .and("a.smtp =", filter.smtp)
            .and(IS_LISTED, filter.listed)
            .and(
                "CASE WHEN a.state = 'held' OR a.lease IS NULL AND a.hold IS NOT NULL THEN 1 ELSE 0 END =",
                filter.held,
            )
            .and("a.site =", site)
            .and("a.pool =", filter.pool.as_deref().map(pool_id))
            .and("a.lease =", filter.lease.as_ref())
            .and("l.customer =", filter.customer.as_ref());
        let is_queue = filter.smtp == Some(SmtpState::Requested);
        let sql = if is_queue {
            sql.paged_by_time("COALESCE(a.smtp_at, 0), a.unit", paging)?
        } else {
            sql.paged::<IpAddr>("a.unit", paging)?
        };
        let rows = self.rows(sql).await?;
        let mut addresses: Vec<Address> =
            rows.iter().map(|row| self.read_address(row.get("unit")?, row)).collect::<Result<_>>()?;
        self.add_reputations(&mut addresses).await?;
        Ok(page(addresses, paging, |Address { address, smtp, .. }| {
            if is_queue {
                time_cursor(smtp.changed_at.unwrap_or_default(), *address)
            } else {
                address.to_string()
            }
        }))
    }

    pub async fn is_reserved(&mut self, ip: IpAddr) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM addresses WHERE unit = $1 AND reserved IS NOT NULL", Unit::of(ip)))
            .await
    }

    async fn pool_of(&mut self, ip: IpAddr) -> Result<PoolRow> {
        self.pool_around(ip).await?.ok_or_else(|| Error::missing("address", ip))
    }

    /// Those of `units` that have a row.
    pub async fn unit_rows(&mut self, units: &[Unit]) -> Result<Vec<(Unit, UnitRow)>> {
        let select = self.select_unit_rows().push("a.unit IN");
        self.rows_among(select, units, read_unit_row).await
    }

    /// The units of these leases.
    pub async fn unit_rows_of(&mut self, leases: &[&str]) -> Result<Vec<(Unit, UnitRow)>> {
        let select = self.select_unit_rows().push("a.lease IN");
        self.rows_among(select, leases, read_unit_row).await
    }

    fn select_unit_rows(&self) -> Sql {
        self.with_states(sql!("SELECT a.*, d.nameservers FROM"))
            .push("LEFT JOIN delegations d ON d.unit = a.unit WHERE")
    }

    /// Every leased unit, with the id of its lease and that of its machine.
    pub async fn all_leased_units(&mut self) -> Result<Vec<(Unit, String, String)>> {
        let leased = sql!("SELECT unit, l.id, l.machine FROM addresses a JOIN leases l ON l.id = a.lease");
        self.all(leased, |row| Ok((row.get("unit")?, row.get("id")?, row.get("machine")?))).await
    }

    pub async fn reserved_in_pool(&mut self, pool: IpNet) -> Result<Vec<Unit>> {
        let reserved = "SELECT unit FROM addresses WHERE unit >= $1 AND unit <= $2 AND reserved IS NOT NULL";
        self.all(sql!(reserved, pool.network(), pool.broadcast()), |row| row.get("unit")).await
    }

    fn default_name(&self, ip: IpAddr) -> Option<String> {
        self.policy().dns.default_name(ip)
    }

    fn read_address(&self, address: IpAddr, row: &Row) -> Result<Address> {
        let (prefix, state) = (Unit::of(address).prefix(), row.get("state")?);
        let smtp = Smtp {
            state: row.get("smtp")?,
            effective: None,
            reason: row.get("smtp_reason")?,
            scope: prefix,
            changed_at: row.get("smtp_at")?,
        };
        let released_at: Timestamp = row.get("released_at")?;
        Ok(read!(row => Address {
            site, pool, lease, customer, hold;
            delegated: row.get::<Option<String>>("nameservers")?.is_some(),
            address, prefix, state, smtp,
            reputation: Default::default(),
            primary: row.get::<Option<u64>>("place")? == Some(0),
            ptr: row.get::<Option<String>>("ptr")?.or_else(|| self.default_name(address)),
            note: row.get::<Option<String>>("reserved")?.or(row.get("hold")?),
            rests_until: (state == AddressState::Resting).then(|| released_at + self.policy().rest),
        }))
    }

    async fn untouched(&mut self, address: IpAddr) -> Result<Address> {
        let (unit, pool) = (Unit::of(address), self.pool_of(address).await?);
        Ok(Address {
            address,
            prefix: unit.prefix(),
            state: if unit.is_edge() { AddressState::Reserved } else { self.untouched_state().await? },
            pool: pool.prefix.id(),
            site: pool.site,
            lease: None,
            customer: None,
            primary: false,
            ptr: self.default_name(address),
            smtp: Smtp {
                state: SmtpState::Closed,
                effective: None,
                reason: None,
                scope: unit.prefix(),
                changed_at: None,
            },
            note: None,
            hold: None,
            delegated: false,
            rests_until: None,
            reputation: Default::default(),
        })
    }
}
