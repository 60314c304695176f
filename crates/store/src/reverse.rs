//! PTRs, and the delegations of /64s' reverse zones.

use std::net::IpAddr;

use glacis_model::net::{Unit, reverse_zones};
use glacis_wire::api::{Page, Paging, record::Delegation};

use crate::{
    Change, Db, Error, Result, Subject,
    sql::{Row, page},
};

fn read_ptr(row: &Row) -> Result<(IpAddr, String)> {
    Ok((row.get("address")?, row.get("name")?))
}

impl Db {
    /// The PTRs that were set in a unit.
    pub async fn ptr_page(&mut self, unit: Unit, paging: &Paging) -> Result<Page<(IpAddr, String)>> {
        let select = sql!("SELECT * FROM ptrs WHERE unit = $1", unit).paged::<IpAddr>("address", paging)?;
        Ok(page(self.all(select, read_ptr).await?, paging, |(address, _)| address.to_string()))
    }

    /// The PTRs that were set in these units, also those that a delegation hides.
    pub async fn ptrs_in(&mut self, units: &[Unit]) -> Result<Vec<(IpAddr, String)>> {
        self.rows_among(sql!("SELECT address, name FROM ptrs WHERE unit IN"), units, read_ptr).await
    }

    /// How many PTRs the unit of `address` has for its other addresses.
    pub async fn count_ptrs_beside(&mut self, address: IpAddr) -> Result<u64> {
        self.count(sql!(
            "SELECT COUNT(*) AS n FROM ptrs WHERE unit = $1 AND address <> $2",
            Unit::of(address),
            address
        ))
        .await
    }

    pub async fn delegation(&mut self, ip: IpAddr) -> Result<Delegation> {
        let unit = Unit::of(ip);
        let row = self.row(sql!("SELECT * FROM delegations WHERE unit = $1", unit)).await?;
        let row = row.ok_or_else(|| Error::missing("delegation of", unit))?;
        let (zone, prefix) = reverse_zones(unit.prefix()).swap_remove(0);
        Ok(read!(row => Delegation { nameservers; prefix, zone }))
    }

    pub async fn is_delegated(&mut self, unit: Unit) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM delegations WHERE unit = $1", unit)).await
    }
}

impl Change {
    /// Tells whether that changed the PTR.
    pub async fn save_ptr(&mut self, address: IpAddr, name: &str) -> Result<bool> {
        self.touch([Subject::unit(Unit::of(address))]);
        let put = "INSERT INTO ptrs (address, unit, name) VALUES ($1, $2, $3)
            ON CONFLICT (address) DO UPDATE SET name = $3 WHERE ptrs.name <> $3";
        Ok(self.run(sql!(put, address, Unit::of(address), name)).await? > 0)
    }

    pub async fn save_ptrs(&mut self, ptrs: &[(IpAddr, &str)]) -> Result<()> {
        self.touch(ptrs.iter().map(|(address, _)| Subject::unit(Unit::of(*address))));
        let rows = ptrs.iter().map(|(address, name)| values![address, Unit::of(*address), name]).collect();
        self.insert(
            "INSERT INTO ptrs (address, unit, name) VALUES",
            rows,
            "ON CONFLICT (address) DO UPDATE SET name = excluded.name",
        )
        .await
    }

    /// Tells whether there was one.
    pub async fn remove_ptr(&mut self, address: IpAddr) -> Result<bool> {
        self.touch([Subject::unit(Unit::of(address))]);
        Ok(self.run(sql!("DELETE FROM ptrs WHERE address = $1", address)).await? > 0)
    }

    /// Gives the addresses that had one.
    pub async fn remove_ptrs_in(&mut self, unit: Unit) -> Result<Vec<IpAddr>> {
        self.all(sql!("DELETE FROM ptrs WHERE unit = $1 RETURNING address", unit), |row| row.get("address"))
            .await
    }

    pub async fn save_delegation(&mut self, unit: Unit, nameservers: Vec<String>) -> Result<()> {
        self.touch([Subject::unit(unit)]);
        let put = "INSERT INTO delegations VALUES ($1, $2) ON CONFLICT (unit) DO UPDATE SET nameservers = $2";
        self.run(sql!(put, unit, nameservers)).await.map(drop)
    }

    /// Tells whether there was one.
    pub async fn remove_delegation(&mut self, unit: Unit) -> Result<bool> {
        self.touch([Subject::unit(unit)]);
        Ok(self.run(sql!("DELETE FROM delegations WHERE unit = $1", unit)).await? > 0)
    }
}
