//! Machines' keys, and the nonces that they sign.

use glacis_evidence::{PublicKey, api::Nonce};
use jiff::Timestamp;

use crate::{Change, Db, Result};

pub struct Enrolment {
    pub public_key: PublicKey,
    /// The one nonce that is outstanding, and when it expires.
    pub nonce: Option<(String, Timestamp)>,
}

impl Db {
    /// The machine's enrolment, if it was made with this token.
    pub async fn enrolment(&mut self, machine: &str, token: &str) -> Result<Option<Enrolment>> {
        self.first(
            sql!("SELECT * FROM enrolments WHERE machine = $1 AND token = $2", machine, token),
            |row| {
                let nonce = row.get::<Option<_>>("nonce")?.zip(row.get::<Option<_>>("nonce_expires_at")?);
                Ok(read!(row => Enrolment { public_key; nonce }))
            },
        )
        .await
    }

    pub async fn save_nonce(&mut self, machine: &str, token: &str, nonce: Option<&Nonce>) -> Result<()> {
        let save =
            "UPDATE enrolments SET nonce = $3, nonce_expires_at = $4 WHERE machine = $1 AND token = $2";
        let (text, expires_at) = nonce.map(|nonce| (&nonce.nonce, nonce.expires_at)).unzip();
        self.run(sql!(save, machine, token, text, expires_at)).await.map(drop)
    }
}

impl Change {
    pub async fn insert_enrolment(&mut self, machine: &str, token: &str, key: PublicKey) -> Result<()> {
        self.run(sql!(
            "INSERT INTO enrolments (machine, token, public_key) VALUES ($1, $2, $3)",
            machine,
            token,
            key
        ))
        .await
        .map(drop)
    }

    pub async fn remove_enrolment(&mut self, machine: &str) -> Result<()> {
        self.run(sql!("DELETE FROM enrolments WHERE machine = $1", machine)).await.map(drop)
    }
}
