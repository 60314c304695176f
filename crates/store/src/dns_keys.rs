//! Customers' TSIG keys.

use glacis_wire::api::{
    Page, Paging,
    dns_key::{DnsKey, IssuedDnsKey},
};

use crate::{
    Change, Db, Result, Store,
    sql::{Row, Sql, page},
};

fn read_key(row: &Row) -> Result<DnsKey> {
    Ok(read!(row => DnsKey { id, customer, name, algorithm, note, created_at, expires_at, problem }))
}

impl Db {
    /// Selects from the keys that are neither revoked nor past their expiry.
    fn working_keys(&self, select: &'static str) -> Sql {
        sql!(select)
            .bind("FROM dns_keys WHERE secret IS NOT NULL AND (expires_at IS NULL OR expires_at >", self.now)
            .push(")")
    }

    /// The working key that DNS clients know by this name, with its secret.
    pub async fn dns_key_named(&mut self, name: &str) -> Result<Option<IssuedDnsKey>> {
        let find = self.working_keys("SELECT *").bind("AND name =", name);
        self.first(find, |row| Ok(IssuedDnsKey { secret: row.get("secret")?, details: read_key(row)? })).await
    }

    pub async fn dns_keys(&mut self, customer: &str, paging: &Paging) -> Result<Page<DnsKey>> {
        let own = self.working_keys("SELECT *").bind("AND customer =", customer);
        Ok(page(self.all(own.paged::<String>("id", paging)?, read_key).await?, paging, |key| key.id.clone()))
    }

    pub async fn count_dns_keys(&mut self, customer: &str) -> Result<u64> {
        self.count(self.working_keys("SELECT COUNT(*) AS n").bind("AND customer =", customer)).await
    }

    /// Whether the customer has this key, or had it once.
    pub async fn has_had_dns_key(&mut self, customer: &str, id: &str) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM dns_keys WHERE customer = $1 AND id = $2", customer, id)).await
    }
}

impl Store {
    /// Keeps why the key's last update was refused, or that it was not.
    pub async fn note_key_problem(&self, id: &str, problem: Option<&str>) -> Result<()> {
        let mut db = self.write().await?;
        db.run(sql!("UPDATE dns_keys SET problem = $2 WHERE id = $1", id, problem)).await?;
        db.commit().await
    }
}

impl Change {
    pub async fn insert_dns_key(&mut self, IssuedDnsKey { secret, details }: &IssuedDnsKey) -> Result<()> {
        let DnsKey { id, customer, name, algorithm, note, created_at, expires_at, problem } = details;
        let row = values![id, customer, name, algorithm, secret, note, created_at, expires_at, problem];
        self.run(sql!("INSERT INTO dns_keys VALUES").tuple(row)).await.map(drop)
    }

    /// Erases the secret of one of the customer's keys, or of all. Gives the ids of those that still had one.
    pub async fn erase_dns_keys(&mut self, customer: &str, id: Option<&str>) -> Result<Vec<String>> {
        let erase =
            sql!("UPDATE dns_keys SET secret = NULL WHERE secret IS NOT NULL AND customer = $1", customer);
        self.all(erase.and("id =", id).push("RETURNING id"), |row| row.get("id")).await
    }
}
