//! The keys with which customers sign dynamic updates.

use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_store::new_id;
use glacis_wire::{
    api::dns_key::{DnsKey, IssuedDnsKey, MAX_KEYS_PER_CUSTOMER, NewDnsKey},
    problem::{Code, Problem},
};
use jiff::Timestamp;
use serde_json::json;

use crate::{Change, Result, customers::owned, error::refuse};

impl Change {
    pub async fn create_dns_key(
        &mut self,
        customer: &str,
        new: &NewDnsKey,
        expires_at: Option<Timestamp>,
    ) -> Result<IssuedDnsKey> {
        self.customer(customer).await?;
        if self.count_dns_keys(customer).await? >= MAX_KEYS_PER_CUSTOMER {
            let detail = format!("a customer can have {MAX_KEYS_PER_CUSTOMER} DNS keys; revoke one first");
            return refuse(Code::KeyLimit, detail);
        }
        let (algorithm, secret_bytes) = new.algorithm.name_and_size();
        let details = DnsKey {
            id: new_id("dnskey", self.now),
            customer: customer.to_owned(),
            name: format!("key-{:016x}.{customer}", rand::random::<u64>()),
            algorithm: algorithm.to_owned(),
            note: owned(new.note.as_ref()),
            created_at: self.now,
            expires_at,
            problem: None,
        };
        let secret = BASE64_STANDARD.encode(&rand::random::<[u8; 64]>()[..secret_bytes]);
        let issued = IssuedDnsKey { secret, details };
        self.insert_dns_key(&issued).await?;
        self.audit("dns_key.create", &issued.details.id, &issued.details);
        Ok(issued)
    }

    pub async fn revoke_dns_key(&mut self, customer: &str, id: &str) -> Result<()> {
        if !self.has_had_dns_key(customer, id).await? {
            return Err(Problem::not_found("DNS key", id).into());
        }
        self.revoke_dns_keys(customer, Some(id)).await
    }

    /// Revokes one key or all. As with tokens, a customer can do this whatever it has used of its allowance.
    pub(crate) async fn revoke_dns_keys(&mut self, customer: &str, id: Option<&str>) -> Result<()> {
        let before = self.logged_bytes();
        for id in self.erase_dns_keys(customer, id).await? {
            self.audit("dns_key.revoke", &id, &json!({"customer": customer}));
        }
        self.uncharged += self.logged_bytes() - before;
        Ok(())
    }
}
