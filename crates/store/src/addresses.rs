//! The state of pool addresses, and the operator's own among them.

use std::net::IpAddr;

use glacis_model::{names::default_label, net::Unit};
use glacis_wire::{
    api::{
        Page, Paging,
        address::{Address, AddressFilter, AddressState, Smtp, SmtpState},
    },
    filter_state::{FilterEntry, FilterKey},
    problem::{Code, Problem},
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    Change, Db, Feed, Named, Result,
    pools::{PoolRow, pool_id},
    sql::{Row, Sql, page},
};

const IS_LISTED: &str = "CASE WHEN EXISTS (SELECT 1 FROM checks c WHERE c.unit = a.unit AND c.outcome = 'listed') THEN 1 ELSE 0 END =";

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
        self.with_states(sql!("SELECT a.*, l.customer, p.name AS ptr FROM"))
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
            .and("a.site =", site)
            .and("a.pool =", filter.pool.as_deref().map(pool_id))
            .and("a.lease =", filter.lease.as_ref())
            .and("l.customer =", filter.customer.as_ref());
        let rows = self.rows(sql.paged::<IpAddr>("a.unit", paging)?).await?;
        let mut addresses: Vec<Address> =
            rows.iter().map(|row| self.read_address(row.get("unit")?, row)).collect::<Result<_>>()?;
        self.add_reputations(&mut addresses).await?;
        Ok(page(addresses, paging, |address| address.address.to_string()))
    }

    pub(crate) async fn is_reserved(&mut self, ip: IpAddr) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM addresses WHERE unit = $1 AND reserved IS NOT NULL", Unit::of(ip)))
            .await
    }

    async fn pool_of(&mut self, ip: IpAddr) -> Result<PoolRow> {
        Ok(self.pool_around(ip).await?.ok_or_else(|| Problem::not_found("address", ip))?)
    }

    pub(crate) fn default_name(&self, ip: IpAddr) -> Option<String> {
        let IpAddr::V4(ip) = ip else { return None };
        Some(format!("{}.{}", default_label(ip), self.policy().dns.domain))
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
            site, pool, lease, customer;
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
            site: pool.site,
            pool: pool.id,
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
            rests_until: None,
            reputation: Default::default(),
        })
    }
}

impl Change {
    /// Gives an address of a pool a row, if it has none yet.
    pub async fn track(&mut self, ip: IpAddr) -> Result<()> {
        let pool = self.pool_of(ip).await?;
        self.add_units(&pool, vec![Unit::of(ip)]).await
    }

    /// The address, which gets a row if it had none. It must not be leased.
    pub(crate) async fn unleased(&mut self, ip: IpAddr) -> Result<Address> {
        self.track(ip).await?;
        let address = self.address(ip).await?;
        match &address.lease {
            Some(lease) => {
                Err(Code::InUse.because(format!("{} belongs to lease {lease}", Unit::of(ip))).into())
            }
            None => Ok(address),
        }
    }

    /// Makes an address or /64 the operator's own.
    pub async fn reserve(&mut self, ip: IpAddr, reason: &str) -> Result<Address> {
        let (address, unit) = (self.unleased(ip).await?, Unit::of(ip));
        self.run(sql!("UPDATE addresses SET reserved = $2 WHERE unit = $1", unit, reason)).await?;
        self.publish(Feed::Site(&address.site), FilterEntry::Reserved { prefix: unit.prefix() }).await?;
        self.because(reason);
        self.audit("address.reserve", &unit.to_string(), &json!({})).await?;
        self.address(ip).await
    }

    /// Gives a reserved address back to its pool, without its PTRs.
    pub async fn unreserve(&mut self, ip: IpAddr) -> Result<()> {
        let (address, unit) = (self.address(ip).await?, Unit::of(ip));
        if !self.is_reserved(ip).await? {
            return Ok(());
        }
        let site = self.site(&address.site).await?;
        if site.gateways().any(|gateway| Unit::of(gateway) == unit) {
            return Err(Code::InUse.because(format!("{unit} holds the gateway of {}", site.id)).into());
        }
        if let Some((machine, _)) = self.next_hops_in(unit.prefix()).await?.first() {
            return Err(Code::InUse
                .because(format!("{unit} holds the next hop of machine {machine}"))
                .into());
        }
        self.drop_reservation(unit, &site.id).await?;
        self.audit("address.unreserve", &unit.to_string(), &json!({})).await
    }

    pub(crate) async fn drop_reservation(&mut self, unit: Unit, site: &str) -> Result<()> {
        self.withdraw_ptrs(unit).await?;
        // Routers let any machine send from the operator's addresses, so they must hear of this first.
        self.retract(Feed::Site(site), FilterKey::Reserved(unit.prefix())).await?;
        self.run(sql!("UPDATE addresses SET reserved = NULL, fence = $2 WHERE unit = $1", unit, self.number))
            .await
            .map(drop)
    }
}
