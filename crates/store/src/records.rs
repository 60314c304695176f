//! Forward names and their records. A name's `owner` is a customer's id, or [`OPERATOR`].

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use glacis_model::{net::Unit, rdata::Rdata};
use glacis_wire::{
    api::{
        Page, Paging,
        record::{Contents, ForwardRecord},
    },
    dns_state::{OPERATOR, Record},
};

use crate::{
    Change, Db, Error, Result, Subject,
    sql::{Row, Sql, page},
};

/// An owner, and a label in its part of the domain.
type Name = (String, String);

/// A row for each address of each name, and one for a name that has none.
const RECORDS: &str = "SELECT * FROM names LEFT JOIN name_addresses USING (owner, label) WHERE";

fn read_name(row: &Row) -> Result<Name> {
    Ok((row.get("owner")?, row.get("label")?))
}

impl Db {
    pub async fn record(&mut self, owner: &str, label: &str) -> Result<ForwardRecord> {
        let (name, contents) =
            (self.policy().dns.record_name(owner, label), self.contents(owner, label).await?);
        if contents.is_empty() {
            return Err(Error::missing("record", name));
        }
        Ok(ForwardRecord::new(label.to_owned(), name, contents))
    }

    pub async fn records(&mut self, owner: &str, paging: &Paging) -> Result<Page<ForwardRecord>> {
        let labels =
            sql!("SELECT label FROM names WHERE owner = $1", owner).paged::<String>("label", paging)?;
        let mut records = Vec::new();
        for label in self.all::<String>(labels, |row| row.get("label")).await? {
            records.push(self.record(owner, &label).await?);
        }
        Ok(page(records, paging, |record| record.label.clone()))
    }

    /// The records of a name; none if it does not exist.
    pub async fn contents(&mut self, owner: &str, label: &str) -> Result<Contents> {
        let mut found = self.gather(sql!(RECORDS).bind("owner =", owner).bind("AND label =", label)).await?;
        Ok(found.pop_first().map(|(_, contents)| contents).unwrap_or_default())
    }

    /// The records of each name that these owners have.
    pub async fn records_of(&mut self, owners: &[&str]) -> Result<BTreeMap<Name, Contents>> {
        let mut records = BTreeMap::new();
        for owners in owners.chunks(256) {
            records.extend(self.gather(sql!(RECORDS).push("owner IN").list(owners)).await?);
        }
        Ok(records)
    }

    pub(crate) async fn all_records(&mut self) -> Result<BTreeMap<Name, Contents>> {
        self.gather(sql!(RECORDS).push("TRUE")).await
    }

    async fn gather(&mut self, rows: Sql) -> Result<BTreeMap<Name, Contents>> {
        let mut records = BTreeMap::<Name, Contents>::new();
        for row in self.rows(rows).await? {
            let contents = records.entry(read_name(&row)?).or_default();
            if contents.is_empty() {
                contents.extend(row.get::<Vec<String>>("txt")?.into_iter().map(Rdata::Txt));
                contents.extend(row.get::<Vec<Rdata>>("others")?);
            }
            contents.extend(row.get::<Option<IpAddr>>("address")?.map(Rdata::Address));
        }
        Ok(records)
    }

    pub async fn all_forward_names(&mut self) -> Result<Vec<Name>> {
        self.all(sql!("SELECT owner, label FROM names"), read_name).await
    }

    /// How many names the owner has besides `label`.
    pub async fn count_names_beside(&mut self, owner: &str, label: &str) -> Result<u64> {
        self.count(sql!("SELECT COUNT(*) AS n FROM names WHERE owner = $1 AND label <> $2", owner, label))
            .await
    }

    /// Whether the owner has a name at `label` or below it.
    pub async fn has_names_from(&mut self, owner: &str, label: &str) -> Result<bool> {
        let below = format!("%.{}", label.replace('_', "!_"));
        let find = "SELECT 1 FROM names WHERE owner = $1 AND (label = $2 OR label LIKE $3 ESCAPE '!')";
        self.exists(sql!(find, owner, label, below)).await
    }

    /// The labels directly below the domain under which the operator has names.
    pub async fn operators_labels(&mut self) -> Result<BTreeSet<String>> {
        let labels = self.all(sql!("SELECT label FROM names WHERE owner = $1", OPERATOR), |row| {
            row.get::<String>("label")
        });
        Ok(labels.await?.iter().filter_map(|label| label.rsplit('.').next()).map(str::to_owned).collect())
    }

    /// The owner's wildcards that have this address.
    pub async fn wildcards_at(&mut self, owner: &str, address: IpAddr) -> Result<Vec<String>> {
        let find = "SELECT label FROM name_addresses WHERE unit = $1 AND address = $2 AND owner = $3 AND label LIKE '*%'";
        self.all(sql!(find, Unit::of(address), address, owner), |row| row.get("label")).await
    }

    /// The owner's addresses inside `prefix`, each with its label.
    pub async fn addresses_named_in(
        &mut self,
        owner: &str,
        prefix: ipnet::IpNet,
    ) -> Result<Vec<(String, IpAddr)>> {
        let find = "SELECT * FROM name_addresses WHERE owner = $1 AND address >= $2 AND address <= $3";
        let find = sql!(find, owner, prefix.network(), prefix.broadcast());
        self.all(find, |row| Ok((row.get("label")?, row.get("address")?))).await
    }

    pub async fn is_held_by(&mut self, customer: &str, unit: Unit) -> Result<bool> {
        let held =
            "SELECT 1 FROM addresses a JOIN leases l ON l.id = a.lease WHERE a.unit = $2 AND l.customer = $1";
        self.exists(sql!(held, customer, unit)).await
    }
}

impl Change {
    /// Replaces all that a name has. With no records, that deletes it.
    pub async fn save_record(&mut self, owner: &str, label: &str, contents: &Contents) -> Result<()> {
        self.touch([Subject::names(owner)]);
        if owner == OPERATOR {
            // No customer can have that label as its id from now on.
            self.touch(label.rsplit('.').next().map(Subject::customer));
        }
        self.run(sql!("DELETE FROM name_addresses WHERE owner = $1 AND label = $2", owner, label)).await?;
        self.run(sql!("DELETE FROM names WHERE owner = $1 AND label = $2", owner, label)).await?;
        if contents.is_empty() {
            return Ok(());
        }
        let Record { addresses, txt, others, .. } = Record::new(String::new(), contents.clone());
        self.run(sql!("INSERT INTO names VALUES ($1, $2, $3, $4)", owner, label, txt, others)).await?;
        let rows =
            addresses.iter().map(|address| values![owner, label, address, Unit::of(*address)]).collect();
        self.insert("INSERT INTO name_addresses VALUES", rows, "").await
    }

    /// Makes each name that points into `old` also point at the same place in `new`.
    pub async fn copy_records(&mut self, old: Unit, new: Unit) -> Result<()> {
        let records = sql!("SELECT * FROM name_addresses WHERE unit = $1", old);
        let records = self.all(records, |row| Ok((read_name(row)?, row.get("address")?))).await?;
        let copies = records
            .into_iter()
            .map(|((owner, label), address)| values![owner, label, new.counterpart(address), new]);
        self.insert("INSERT INTO name_addresses VALUES", copies.collect(), "ON CONFLICT DO NOTHING").await
    }

    /// Takes a unit's addresses out of all records, and gives their names. A customer's name that is left with nothing but
    /// texts goes.
    pub async fn remove_from_records(&mut self, unit: Unit) -> Result<Vec<Name>> {
        let emptied = "DELETE FROM names WHERE (owner, label) IN (SELECT owner, label FROM name_addresses WHERE unit = $1)
            AND others = '[]' AND (owner <> $2 OR txt = '[]') AND NOT EXISTS
            (SELECT 1 FROM name_addresses a WHERE a.owner = names.owner AND a.label = names.label AND a.unit <> $1)";
        self.run(sql!(emptied, unit, OPERATOR)).await?;
        self.all(sql!("DELETE FROM name_addresses WHERE unit = $1 RETURNING owner, label", unit), read_name)
            .await
    }

    /// Removes the names of a customer that holds no address any more, and gives them.
    pub async fn remove_names_of(&mut self, customer: &str) -> Result<Vec<Name>> {
        self.touch([Subject::names(customer)]);
        self.all(sql!("DELETE FROM names WHERE owner = $1 RETURNING owner, label", customer), read_name).await
    }
}
