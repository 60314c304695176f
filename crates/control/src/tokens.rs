//! Tokens, and the links that sign customers in.

use glacis_store::{LinkRow, Named, TokensOf, new_id, new_secret};
use glacis_wire::{
    api::token::{IssuedToken, NewSignInLink, NewToken, Role, Token},
    problem::{Code, Problem},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Change, Result, customers::owned};

/// The most working tokens that one customer can have.
const MAX_CUSTOMER_TOKENS: u64 = 1000;
const LINK_LASTS: SignedDuration = SignedDuration::from_mins(5);
const SESSION_LASTS: SignedDuration = SignedDuration::from_hours(12);

/// The refusal of a code that no link has.
pub fn spent_link() -> Problem {
    Code::Unauthorized
        .because("this sign-in link has been used or has expired; get a new one where you got this")
}

impl Change {
    pub async fn create_token(&mut self, new: &NewToken) -> Result<IssuedToken> {
        self.issue_token(new, false).await
    }

    /// Gives the code of a new link, and when it expires.
    pub async fn create_sign_in_link(
        &mut self,
        customer: &str,
        new: &NewSignInLink,
    ) -> Result<(String, Timestamp)> {
        let (customer, code) = (self.customer(customer).await?.id, new_secret());
        let (name, expires_at) = (owned(new.name.as_ref()), self.now + LINK_LASTS);
        self.audit("sign_in_link.create", &customer, &json!({"name": name, "read_only": new.read_only}));
        self.insert_sign_in_link(&code, &LinkRow { customer, name, read_only: new.read_only, expires_at })
            .await?;
        Ok((code, expires_at))
    }

    /// Trades a link's code for a session.
    pub async fn sign_in(&mut self, code: &str) -> Result<IssuedToken> {
        let LinkRow { customer, name, read_only, .. } =
            self.take_sign_in_link(code).await?.ok_or_else(spent_link)?;
        let new = NewToken {
            customer: customer.parse().ok(),
            name: name.and_then(|name| name.parse().ok()),
            read_only,
            expires_at: Some(self.now + SESSION_LASTS),
            ..NewToken::of(Role::Customer)
        };
        self.issue_token(&new, true).await
    }

    async fn issue_token(&mut self, new: &NewToken, session: bool) -> Result<IssuedToken> {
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
            if self.count_working_tokens(customer).await? >= MAX_CUSTOMER_TOKENS {
                let detail = format!("a customer can have {MAX_CUSTOMER_TOKENS} tokens; revoke one first");
                return Err(Code::TokenLimit.because(detail).into());
            }
        }
        if let Some(machine) = &machine {
            self.machine_row(machine).await?;
        }
        let details = Token {
            id: new_id("tok", self.now),
            name: owned(name.as_ref()),
            role: *role,
            customer,
            site,
            machine,
            read_only: *read_only,
            session,
            created_at: self.now,
            expires_at: *expires_at,
            revoked_at: None,
        };
        let secret = new_secret();
        self.insert_token(&details, &secret).await?;
        let details = self.token(&details.id).await?;
        self.audit("token.create", &details.id, &details);
        Ok(IssuedToken { token: secret, details })
    }

    pub async fn revoke_token(&mut self, id: &str) -> Result<()> {
        let token = self.token(id).await?;
        self.revoke_tokens(TokensOf::Id(id)).await?;
        if token.role == Role::Operator && !self.has_operator().await? {
            return Err(Code::LastOperatorToken
                .because("make another operator token before revoking this one")
                .into());
        }
        Ok(())
    }

    /// A customer can always do this, whatever it has used of its allowance. Its tokens are limited in number, so this is
    /// bounded too.
    pub(crate) async fn revoke_tokens(&mut self, which: TokensOf<'_>) -> Result<()> {
        let before = self.logged_bytes();
        for id in self.mark_revoked(which).await? {
            self.audit("token.revoke", &id, &json!({}));
        }
        self.uncharged += self.logged_bytes() - before;
        Ok(())
    }
}
