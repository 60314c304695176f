//! Machines' keys, and the nonces that they sign.
//!
//! A customer has root on a machine, and so its key. Whatever belongs to an enrolment therefore stops counting
//! when a lease leaves the machine.

use glacis_evidence::{PublicKey, Signed, api::Nonce, attestation::Statement};
use glacis_wire::{
    api::token::{IssuedToken, NewToken, Role},
    problem::{Code, Problem},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Change, Db, Result, Store, sql::Row};

/// How long a token waits to be used for an enrolment.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

fn attester(machine: &str, name: &str) -> Result<NewToken> {
    let machine = Some(machine.parse().map_err(|_| Problem::not_found("machine", machine))?);
    Ok(NewToken { machine, name: name.parse().ok(), ..NewToken::of(Role::Attester) })
}

impl Db {
    /// The machine's enrolment, if it was made with this token.
    async fn enrolment(&mut self, machine: &str, token: &str) -> Result<Row> {
        let row =
            self.row(sql!("SELECT * FROM enrolments WHERE machine = $1 AND token = $2", machine, token));
        let detail =
            || format!("machine {machine} has not enrolled a key with this token; run glacis-attest enrol");
        Ok(row.await?.ok_or_else(|| Code::NotEnrolled.because(detail()))?)
    }
}

impl Store {
    /// A new nonce, in place of any earlier one.
    pub async fn issue_nonce(&self, machine: &str, token: &str) -> Result<Nonce> {
        let mut db = self.write().await?;
        db.enrolment(machine, token).await?;
        let nonce = hex::encode(rand::random::<[u8; 32]>());
        let expires_at = db.now + db.policy().attestation.nonce_lifetime;
        let set = "UPDATE enrolments SET nonce = $3, nonce_expires_at = $4 WHERE machine = $1 AND token = $2";
        db.run(sql!(set, machine, token, nonce, expires_at)).await?;
        db.commit().await?;
        Ok(Nonce { nonce, expires_at })
    }
}

impl Change {
    pub async fn create_enrolment_token(&mut self, machine: &str) -> Result<IssuedToken> {
        let expires_at = Some(self.now + TOKEN_LIFETIME);
        self.create_token(&NewToken { expires_at, ..attester(machine, "for one enrolment")? }).await
    }

    /// Spends the actor's token, and any other of the machine, on `key`. Gives the token that goes with the key.
    pub async fn enrol(&mut self, machine: &str, key: PublicKey) -> Result<IssuedToken> {
        let spent = self.actor.id.clone();
        if self
            .exists(sql!("SELECT 1 FROM enrolments WHERE machine = $1 AND token = $2", machine, spent))
            .await?
        {
            return Err(Code::Forbidden.because("another enrolment needs a new one-time token").into());
        }
        self.end_enrolment(machine).await?;
        let issued = self.create_token(&attester(machine, "of the enrolled key")?).await?;
        let row = values![machine, issued.details.id, key];
        self.run(sql!("INSERT INTO enrolments (machine, token, public_key) VALUES").tuple(row)).await?;
        self.audit("machine.enrol", machine, &json!({"public_key": key})).await?;
        Ok(issued)
    }

    /// Forgets the machine's key, and revokes its tokens.
    pub(crate) async fn end_enrolment(&mut self, machine: &str) -> Result<()> {
        self.run(sql!("DELETE FROM enrolments WHERE machine = $1", machine)).await?;
        self.revoke_tokens("machine =", machine).await
    }

    /// The statement and its key, if the machine signed it over its outstanding nonce, which is then spent.
    pub(crate) async fn accept_statement(
        &mut self,
        machine: &str,
        signed: &Signed,
    ) -> Result<(Statement, PublicKey)> {
        let token = self.actor.id.clone();
        let enrolment = self.enrolment(machine, &token).await?;
        let key = enrolment.get("public_key")?;
        let statement =
            Statement::open(signed, &key).map_err(|why| Code::BadSignature.because(why.to_string()))?;
        if !statement.machine.eq_ignore_ascii_case(machine) {
            return Err(Code::BadSignature
                .because(format!("the statement is not about machine {machine}"))
                .into());
        }
        if enrolment.get::<Option<String>>("nonce")?.as_ref() != Some(&statement.nonce) {
            return Err(Code::BadNonce
                .because("the nonce was used already, replaced, or never issued")
                .into());
        }
        let expiry: Timestamp = enrolment.get("nonce_expires_at")?;
        if expiry <= self.now {
            return Err(Code::BadNonce.because(format!("the nonce expired at {expiry}")).into());
        }
        self.run(sql!("UPDATE enrolments SET nonce = NULL WHERE machine = $1", machine)).await?;
        Ok((statement, key))
    }
}
