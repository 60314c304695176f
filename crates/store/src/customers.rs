//! Customers.

use glacis_model::names::default_label_address;
use glacis_wire::{
    api::{
        Page, Paging,
        customer::{Customer, CustomerFilter, CustomerPatch, NewCustomer},
    },
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Result,
    sql::{Row, page},
};

const CUSTOMERS: &str = "SELECT * FROM customers WHERE deleted_at IS NULL";

fn read_customer(row: &Row) -> Result<Customer> {
    Ok(read!(row => Customer { id, name, external_ref, created_at }))
}

impl Db {
    pub async fn customer(&mut self, id: &str) -> Result<Customer> {
        let found = self.all(sql!(CUSTOMERS).bind("AND id =", id), read_customer).await?.pop();
        Ok(found.ok_or_else(|| Problem::not_found("customer", id))?)
    }

    pub async fn customers(&mut self, filter: &CustomerFilter, paging: &Paging) -> Result<Page<Customer>> {
        let sql = sql!(CUSTOMERS).and("external_ref =", filter.external_ref.as_ref());
        let customers = self.all(sql.paged::<String>("id", paging)?, read_customer).await?;
        Ok(page(customers, paging, |customer| customer.id.clone()))
    }
}

impl Change {
    pub async fn create_customer(&mut self, new: &NewCustomer) -> Result<Customer> {
        let id = &*new.id;
        if default_label_address(id).is_some() || self.policy().reserved_names.iter().any(|name| name == id) {
            let detail = format!("{id}.{} is one of the operator's names", self.policy().dns.domain);
            return Err(Code::ForeignName.because(detail).into());
        }
        let row = values![id, new.name, new.external_ref, self.now];
        let insert = sql!("INSERT INTO customers (id, name, external_ref, created_at) VALUES").tuple(row);
        if self.run(insert.push("ON CONFLICT DO NOTHING")).await? == 0 {
            let detail = format!("there is or was a customer {id}, and an id is never used again");
            return Err(Code::AlreadyExists.because(detail).into());
        }
        let customer = self.customer(id).await?;
        self.audit("customer.create", id, &customer).await?;
        Ok(customer)
    }

    pub async fn update_customer(&mut self, id: &str, patch: &CustomerPatch) -> Result<Customer> {
        if let Some(name) = &patch.name {
            self.run(sql!("UPDATE customers SET name = $2 WHERE id = $1", id, name)).await?;
        }
        if let Some(external_ref) = &patch.external_ref {
            self.run(sql!("UPDATE customers SET external_ref = $2 WHERE id = $1", id, external_ref)).await?;
        }
        let customer = self.customer(id).await?;
        self.audit("customer.update", id, &customer).await?;
        Ok(customer)
    }

    /// Deletes a customer with no running lease, and revokes its tokens.
    pub async fn delete_customer(&mut self, id: &str) -> Result<()> {
        self.customer(id).await?;
        if self.exists(sql!("SELECT 1 FROM leases WHERE customer = $1 AND ended_at IS NULL", id)).await? {
            return Err(Code::InUse.because(format!("customer {id} still has a running lease")).into());
        }
        self.run(sql!("UPDATE customers SET deleted_at = $2 WHERE id = $1", id, self.now)).await?;
        self.revoke_tokens("customer =", id).await?;
        self.audit("customer.delete", id, &json!({})).await
    }
}
