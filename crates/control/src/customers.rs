//! Customers.

use glacis_model::names::{Text, default_label_address};
use glacis_store::TokensOf;
use glacis_wire::{
    api::{
        Paging,
        customer::{Customer, CustomerPatch, NewCustomer},
        webhook::WebhookFilter,
    },
    dns_state::OPERATOR,
    problem::Code,
};
use serde_json::json;

use crate::{Change, Policy, Result, error::refuse};

/// A customer's id is also a label of the domain. `is_taken` tells whether there is or was such a customer, and
/// `has_records` whether the operator has records at that label or below it.
pub(crate) fn check_customer_id(policy: &Policy, id: &str, is_taken: bool, has_records: bool) -> Result<()> {
    if has_records
        || default_label_address(id).is_some()
        || policy.reserved_names.iter().any(|name| name == id)
    {
        return refuse(
            Code::ForeignName,
            format!("{id}.{} is one of the operator's names", policy.dns.domain),
        );
    }
    if is_taken {
        return refuse(
            Code::AlreadyExists,
            format!("there is or was a customer {id}, and an id is never used again"),
        );
    }
    Ok(())
}

pub(crate) fn owned(text: Option<&Text>) -> Option<String> {
    text.map(ToString::to_string)
}

impl Change {
    pub async fn create_customer(&mut self, new: &NewCustomer) -> Result<Customer> {
        let is_taken = !self.customer_rows(&[&new.id]).await?.is_empty();
        let has_records = self.has_names_from(OPERATOR, &new.id).await?;
        check_customer_id(&self.policy, &new.id, is_taken, has_records)?;
        let (name, external_ref) = (owned(new.name.as_ref()), owned(new.external_ref.as_ref()));
        let customer = Customer { id: new.id.to_string(), name, external_ref, created_at: self.now };
        self.put_customer("customer.create", customer).await
    }

    pub async fn update_customer(&mut self, id: &str, patch: &CustomerPatch) -> Result<Customer> {
        let old = self.customer(id).await?;
        let name = patch.name.as_ref().map_or(old.name, |name| owned(name.as_ref()));
        let external_ref = patch.external_ref.as_ref().map_or(old.external_ref, |text| owned(text.as_ref()));
        self.put_customer("customer.update", Customer { name, external_ref, ..old }).await
    }

    async fn put_customer(&mut self, action: &str, customer: Customer) -> Result<Customer> {
        self.save_customers(std::slice::from_ref(&customer)).await?;
        self.audit(action, &customer.id, &customer);
        Ok(customer)
    }

    /// Deletes a customer with no running lease, and its tokens, DNS keys, private networks and webhooks.
    pub async fn delete_customer(&mut self, id: &str) -> Result<()> {
        self.customer(id).await?;
        if self.has_running_lease(id).await? {
            return refuse(Code::InUse, format!("customer {id} still has a running lease"));
        }
        self.delete_networks(Some(id), None).await?;
        self.mark_customer_deleted(id).await?;
        self.revoke_tokens(TokensOf::Customer(id)).await?;
        self.revoke_dns_keys(id, None).await?;
        let own = WebhookFilter { customer: Some(id.to_owned()) };
        for webhook in self.webhooks(&own, true, &Paging::default()).await?.items {
            self.delete_webhook(&webhook.id).await?;
        }
        self.audit("customer.delete", id, &json!({}));
        Ok(())
    }
}
