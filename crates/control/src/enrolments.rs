//! Machines' keys, and the nonces that they sign.
//!
//! A customer has root on a machine, and so its key. Whatever belongs to an enrolment therefore stops counting
//! when a lease leaves the machine.

use glacis_evidence::{PublicKey, Signed, api::Nonce, attestation::Statement};
use glacis_store::{Db, Enrolment, TokensOf};
use glacis_wire::{
    api::token::{IssuedToken, NewToken, Role},
    problem::{Code, Problem},
};
use jiff::SignedDuration;
use serde_json::json;

use crate::{Change, Control, Result, error::refuse};

/// How long a token waits to be used for an enrolment.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

fn attester(machine: &str, name: &str) -> Result<NewToken> {
    let machine = Some(machine.parse().map_err(|_| Problem::not_found("machine", machine))?);
    Ok(NewToken { machine, name: name.parse().ok(), ..NewToken::of(Role::Attester) })
}

/// The machine's enrolment, if it was made with this token.
async fn enrolled(db: &mut Db, machine: &str, token: &str) -> Result<Enrolment> {
    match db.enrolment(machine, token).await? {
        Some(enrolment) => Ok(enrolment),
        None => refuse(
            Code::NotEnrolled,
            format!("machine {machine} has not enrolled a key with this token; run glacis-attest enrol"),
        ),
    }
}

impl Control {
    /// A new nonce, in place of any earlier one.
    pub async fn issue_nonce(&self, machine: &str, token: &str) -> Result<Nonce> {
        let mut db = self.write().await?;
        enrolled(&mut db, machine, token).await?;
        let expires_at = db.now + self.policy.attestation.nonce_lifetime;
        let nonce = Nonce { nonce: hex::encode(rand::random::<[u8; 32]>()), expires_at };
        db.save_nonce(machine, token, Some(&nonce)).await?;
        db.commit().await?;
        Ok(nonce)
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
        if self.enrolment(machine, &spent).await?.is_some() {
            return refuse(Code::Forbidden, "another enrolment needs a new one-time token");
        }
        self.end_enrolment(machine).await?;
        let issued = self.create_token(&attester(machine, "of the enrolled key")?).await?;
        self.insert_enrolment(machine, &issued.details.id, key).await?;
        self.audit("machine.enrol", machine, &json!({"public_key": key}));
        Ok(issued)
    }

    /// Forgets the machine's key, and revokes its tokens.
    pub(crate) async fn end_enrolment(&mut self, machine: &str) -> Result<()> {
        self.remove_enrolment(machine).await?;
        self.revoke_tokens(TokensOf::Machine(machine)).await
    }

    /// The statement and its key, if the machine signed it over its outstanding nonce, which is then spent.
    pub(crate) async fn accept_statement(
        &mut self,
        machine: &str,
        signed: &Signed,
    ) -> Result<(Statement, PublicKey)> {
        let token = self.actor.id.clone();
        let Enrolment { public_key, nonce } = enrolled(self, machine, &token).await?;
        let statement = Statement::open(signed, &public_key)
            .map_err(|why| Code::BadSignature.because(why.to_string()))?;
        if !statement.machine.eq_ignore_ascii_case(machine) {
            return refuse(Code::BadSignature, format!("the statement is not about machine {machine}"));
        }
        let Some((_, expiry)) = nonce.filter(|(nonce, _)| *nonce == statement.nonce) else {
            return refuse(Code::BadNonce, "the nonce was used already, replaced, or never issued");
        };
        if expiry <= self.now {
            return refuse(Code::BadNonce, format!("the nonce expired at {expiry}"));
        }
        self.save_nonce(machine, &token, None).await?;
        Ok((statement, public_key))
    }
}
