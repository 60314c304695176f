//! Tokens. A secret is 256 random bits, so a plain SHA-256 of it is safe to keep.

use glacis_wire::api::{
    Page, Paging,
    token::{Role, Token, TokenFilter},
};

use crate::{
    Change, Db, Error, Result,
    replies::digest,
    sql::{Row, Sql, page},
};

/// Stays the same for as long as no token is revoked and the database is not replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    epoch: u64,
    revocations: u64,
}

impl Revision {
    pub(crate) fn read(head: &Row) -> Result<Self> {
        Ok(read!(head => Revision { epoch, revocations }))
    }
}

pub fn new_secret() -> String {
    format!("glacis_{}", hex::encode(rand::random::<[u8; 32]>()))
}

fn read_token(row: &Row) -> Result<Token> {
    Ok(read!(row => Token {
        id, name, role, customer, site, machine, read_only, session, created_at, expires_at, revoked_at
    }))
}

/// A sign-in link that has not been used.
pub struct LinkRow {
    pub customer: String,
    pub name: Option<String>,
    pub read_only: bool,
    pub expires_at: jiff::Timestamp,
}

/// Which tokens are meant.
#[derive(Clone, Copy, Debug)]
pub enum TokensOf<'a> {
    Id(&'a str),
    Customer(&'a str),
    Site(&'a str),
    Machine(&'a str),
}

impl Db {
    /// The token with this secret, whether or not it still works, and the revision at which it was read.
    pub async fn token_with_secret(&mut self, secret: &str) -> Result<Option<(Token, Revision)>> {
        let find =
            sql!("SELECT t.*, h.epoch, h.revocations FROM tokens t, head h WHERE hash = $1", digest(secret));
        self.first(find, |row| Ok((read_token(row)?, Revision::read(row)?))).await
    }

    pub async fn token(&mut self, id: &str) -> Result<Token> {
        self.find_token(id).await?.ok_or_else(|| Error::missing("token", id))
    }

    pub async fn find_token(&mut self, id: &str) -> Result<Option<Token>> {
        Ok(self.all(sql!("SELECT * FROM tokens WHERE id = $1", id), read_token).await?.pop())
    }

    /// The tokens that are not revoked, without the sessions that have ended.
    pub async fn tokens(&mut self, filter: &TokenFilter, paging: &Paging) -> Result<Page<Token>> {
        let sql = sql!(
            "SELECT * FROM tokens WHERE revoked_at IS NULL AND (session = 0 OR expires_at > $1)",
            self.now
        )
        .and("role =", filter.role)
        .and("customer =", filter.customer.as_ref());
        let tokens = self.all(sql.paged::<String>("id", paging)?, read_token).await?;
        Ok(page(tokens, paging, |token| token.id.clone()))
    }

    pub async fn has_sign_in_link(&mut self, code: &str) -> Result<bool> {
        self.exists(sql!("SELECT 1 FROM sign_in_links WHERE hash = $1", digest(code))).await
    }

    /// Whether someone can still act as the operator.
    pub async fn has_operator(&mut self) -> Result<bool> {
        Ok(self.count(self.count_working().bind("AND read_only = 0 AND role =", Role::Operator)).await? > 0)
    }

    pub async fn count_working_tokens(&mut self, customer: &str) -> Result<u64> {
        self.count(self.count_working().bind("AND customer =", customer)).await
    }

    fn count_working(&self) -> Sql {
        sql!(
            "SELECT COUNT(*) AS n FROM tokens WHERE revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $1)",
            self.now
        )
    }
}

impl Change {
    pub fn revision(&self) -> Revision {
        Revision { epoch: self.tally.epoch, revocations: self.tally.revocations }
    }

    /// Only the hash of the secret is kept.
    pub async fn insert_token(&mut self, token: &Token, secret: &str) -> Result<()> {
        let Token {
            id, name, role, customer, site, machine, read_only, session, created_at, expires_at, ..
        } = token;
        let row = values![
            id,
            digest(secret),
            name,
            role,
            customer,
            site,
            machine,
            read_only,
            session,
            created_at,
            expires_at
        ];
        let insert = "INSERT INTO tokens (id, hash, name, role, customer, site, machine, read_only, session, created_at, expires_at) VALUES";
        self.run(sql!(insert).tuple(row)).await.map(drop)
    }

    /// Keeps what a sign-in link stands for, under a hash of its code, and forgets the links that have expired.
    pub async fn insert_sign_in_link(&mut self, code: &str, link: &LinkRow) -> Result<()> {
        self.run(sql!("DELETE FROM sign_in_links WHERE expires_at <= $1", self.now)).await?;
        let row = values![digest(code), link.customer, link.name, link.read_only, link.expires_at];
        self.run(sql!("INSERT INTO sign_in_links VALUES").tuple(row)).await.map(drop)
    }

    /// Uses a link up, and gives it unless it is unknown or has expired.
    pub async fn take_sign_in_link(&mut self, code: &str) -> Result<Option<LinkRow>> {
        let take = "DELETE FROM sign_in_links WHERE hash = $1 AND expires_at > $2 RETURNING *";
        let take = sql!(take, digest(code), self.now);
        self.first(take, |row| Ok(read!(row => LinkRow { customer, name, read_only, expires_at }))).await
    }

    /// Gives the ids of those that were not revoked already.
    pub async fn mark_revoked(&mut self, tokens: TokensOf<'_>) -> Result<Vec<String>> {
        let (column, value) = match tokens {
            TokensOf::Id(id) => ("id =", id),
            TokensOf::Customer(id) => ("customer =", id),
            TokensOf::Site(id) => ("site =", id),
            TokensOf::Machine(id) => ("machine =", id),
        };
        let revoke = sql!("UPDATE tokens SET revoked_at = $1 WHERE revoked_at IS NULL AND", self.now);
        let ids: Vec<String> =
            self.all(revoke.bind(column, value).push("RETURNING id"), |row| row.get("id")).await?;
        self.tally.revocations += ids.len() as u64;
        Ok(ids)
    }
}
