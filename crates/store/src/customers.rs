//! Customers.

use glacis_wire::api::{
    Page, Paging,
    customer::{Customer, CustomerFilter},
};

use crate::{
    Change, Db, Error, Result, Subject,
    sql::{Row, page},
};

const CUSTOMERS: &str = "SELECT * FROM customers WHERE deleted_at IS NULL";

/// A customer that may have been deleted.
pub struct CustomerRow {
    pub customer: Customer,
    pub is_deleted: bool,
}

pub(crate) fn read_customer(row: &Row) -> Result<Customer> {
    Ok(read!(row => Customer { id, name, external_ref, created_at }))
}

impl Db {
    pub async fn customer(&mut self, id: &str) -> Result<Customer> {
        let found = self.all(sql!(CUSTOMERS).bind("AND id =", id), read_customer).await?.pop();
        found.ok_or_else(|| Error::missing("customer", id))
    }

    pub async fn customers(&mut self, filter: &CustomerFilter, paging: &Paging) -> Result<Page<Customer>> {
        let sql = sql!(CUSTOMERS).and("external_ref =", filter.external_ref.as_ref()).holding_words(
            "id || ' ' || COALESCE(name, '') || ' ' || COALESCE(external_ref, '')",
            filter.q.as_deref(),
        );
        let customers = self.all(sql.paged::<String>("id", paging)?, read_customer).await?;
        Ok(page(customers, paging, |customer| customer.id.clone()))
    }

    /// Those of `ids` that are or were a customer's.
    pub async fn customer_rows(&mut self, ids: &[&str]) -> Result<Vec<CustomerRow>> {
        self.rows_among(sql!("SELECT * FROM customers WHERE id IN"), ids, |row| {
            Ok(CustomerRow {
                customer: read_customer(row)?,
                is_deleted: row.get::<Option<i64>>("deleted_at")?.is_some(),
            })
        })
        .await
    }
}

impl Change {
    /// Inserts each customer or, if it exists, saves its name and reference.
    pub async fn save_customers(&mut self, customers: &[Customer]) -> Result<()> {
        self.touch(customers.iter().map(|customer| Subject::customer(&customer.id)));
        let row = |Customer { id, name, external_ref, created_at }: &Customer| {
            values![id, name, external_ref, created_at]
        };
        let update =
            "ON CONFLICT (id) DO UPDATE SET name = excluded.name, external_ref = excluded.external_ref";
        let insert = "INSERT INTO customers (id, name, external_ref, created_at) VALUES";
        self.insert(insert, customers.iter().map(row).collect(), update).await
    }

    /// The row stays, so that the id is never used again.
    pub async fn mark_customer_deleted(&mut self, id: &str) -> Result<()> {
        self.touch([Subject::customer(id)]);
        self.run(sql!("UPDATE customers SET deleted_at = $2 WHERE id = $1", id, self.now)).await.map(drop)
    }
}
