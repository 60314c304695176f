//! Tokens. A secret is 256 random bits, so a plain SHA-256 of it is safe to keep.

use glacis_wire::{
    api::{
        Page, Paging,
        token::{IssuedToken, NewToken, Role, Token, TokenFilter},
    },
    problem::{Code, Problem},
};
use serde_json::json;

use crate::{
    Change, Db, Named, Result, new_id,
    replies::digest,
    sql::{Row, Sql, page},
};

/// The most working tokens that one customer can have.
const MAX_CUSTOMER_TOKENS: u64 = 1000;

pub fn new_secret() -> String {
    format!("glacis_{}", hex::encode(rand::random::<[u8; 32]>()))
}

fn read_token(row: &Row) -> Result<Token> {
    Ok(read!(row => Token {
        id, name, role, customer, site, machine, read_only, created_at, expires_at, revoked_at
    }))
}

impl Db {
    /// The token with this secret, whether or not it still works.
    pub async fn token_with_secret(&mut self, secret: &str) -> Result<Option<Token>> {
        Ok(self.all(sql!("SELECT * FROM tokens WHERE hash = $1", digest(secret)), read_token).await?.pop())
    }

    pub async fn token(&mut self, id: &str) -> Result<Token> {
        Ok(self.find_token(id).await?.ok_or_else(|| Problem::not_found("token", id))?)
    }

    pub async fn find_token(&mut self, id: &str) -> Result<Option<Token>> {
        Ok(self.all(sql!("SELECT * FROM tokens WHERE id = $1", id), read_token).await?.pop())
    }

    /// The tokens that are not revoked.
    pub async fn tokens(&mut self, filter: &TokenFilter, paging: &Paging) -> Result<Page<Token>> {
        let sql = sql!("SELECT * FROM tokens WHERE revoked_at IS NULL")
            .and("role =", filter.role)
            .and("customer =", filter.customer.as_ref());
        let tokens = self.all(sql.paged::<String>("id", paging)?, read_token).await?;
        Ok(page(tokens, paging, |token| token.id.clone()))
    }

    /// Whether someone can still act as the operator.
    pub async fn has_operator(&mut self) -> Result<bool> {
        Ok(self.count(self.count_working().bind("AND read_only = 0 AND role =", Role::Operator)).await? > 0)
    }

    fn count_working(&self) -> Sql {
        sql!(
            "SELECT COUNT(*) AS n FROM tokens WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $1)",
            self.now
        )
    }
}

impl Change {
    pub async fn create_token(&mut self, new: &NewToken) -> Result<IssuedToken> {
        let NewToken { role, customer, site, machine, name, read_only, expires_at } = new;
        for (field, given, owner, its_name) in [
            ("customer", customer.is_some(), Role::Customer, "customer"),
            ("site", site.is_some(), Role::Node, "node"),
            ("machine", machine.is_some(), Role::Attester, "attester"),
        ] {
            if given != (*role == owner) {
                let detail = format!("{field}: a token has this if its role is {its_name}, and only then");
                return Err(Code::Invalid.because(detail).into());
            }
        }
        if expires_at.is_some_and(|expiry| expiry <= self.now) {
            return Err(Code::Invalid.because("expires_at: that time has passed").into());
        }
        let customer = customer.as_deref().map(str::to_ascii_lowercase);
        let site = self.stored_id_if(Named::Site, site.as_deref()).await?;
        let machine = self.stored_id_if(Named::Machine, machine.as_deref()).await?;
        if let Some(customer) = &customer {
            self.customer(customer).await?;
            let working = self.count_working().bind("AND customer =", customer);
            if self.count(working).await? >= MAX_CUSTOMER_TOKENS {
                let detail = format!("a customer can have {MAX_CUSTOMER_TOKENS} tokens; revoke one first");
                return Err(Code::TokenLimit.because(detail).into());
            }
        }
        if let Some(machine) = &machine {
            self.machine(machine).await?;
        }
        let (id, secret) = (new_id("tok", self.now), new_secret());
        let row = values![
            id,
            digest(&secret),
            name,
            role,
            customer,
            site,
            machine,
            read_only,
            self.now,
            expires_at
        ];
        let insert = sql!(
            "INSERT INTO tokens (id, hash, name, role, customer, site, machine, read_only, created_at, expires_at) VALUES"
        );
        self.run(insert.tuple(row)).await?;
        let details = self.token(&id).await?;
        self.audit("token.create", &id, &details).await?;
        Ok(IssuedToken { token: secret, details })
    }

    pub async fn revoke_token(&mut self, id: &str) -> Result<()> {
        let token = self.token(id).await?;
        self.revoke_tokens("id =", id).await?;
        if token.role == Role::Operator && !self.has_operator().await? {
            return Err(Code::LastOperatorToken
                .because("make another operator token before revoking this one")
                .into());
        }
        Ok(())
    }

    /// Revokes the tokens that meet a condition such as `customer =`.
    pub(crate) async fn revoke_tokens(&mut self, condition: &'static str, value: &str) -> Result<()> {
        let revoke = sql!("UPDATE tokens SET revoked_at = $1 WHERE revoked_at IS NULL AND", self.now);
        for id in self
            .all::<String>(revoke.bind(condition, value).push("RETURNING id"), |row| row.get("id"))
            .await?
        {
            self.audit("token.revoke", &id, &json!({})).await?;
        }
        Ok(())
    }
}
