//! The key that signs certificates, and those that did before it.

use glacis_evidence::{
    SecretKey,
    api::{CertificateKey, RetiredKey},
};

use crate::{Change, Db, Error, Result};

fn new_secret() -> String {
    SecretKey::from_seed(rand::random()).to_hex()
}

impl Db {
    /// Makes the key, unless there is one.
    pub(crate) async fn ensure_certificate_key(&mut self) -> Result<()> {
        let insert = "INSERT INTO certificate_key VALUES (1, $1) ON CONFLICT DO NOTHING";
        self.run(sql!(insert, new_secret())).await.map(drop)
    }

    pub async fn signing_key(&mut self) -> Result<SecretKey> {
        let secret = self.all::<String>(sql!("SELECT secret FROM certificate_key"), |row| row.get("secret"));
        let key = secret.await?.first().and_then(|hex| SecretKey::from_hex(hex));
        key.ok_or_else(|| Error::Unreadable("certificate_key".to_owned()))
    }

    pub async fn certificate_key(&mut self) -> Result<CertificateKey> {
        let retired = sql!("SELECT * FROM retired_keys ORDER BY retired_at DESC");
        let retired =
            self.all(retired, |row| Ok(read!(row => RetiredKey { public_key, retired_at }))).await?;
        Ok(CertificateKey { public_key: self.signing_key().await?.public(), retired })
    }
}

impl Change {
    /// Replaces the key. Only the public half of the old one is kept, so that its certificates still verify.
    pub async fn replace_certificate_key(&mut self) -> Result<()> {
        let old = self.signing_key().await?.public();
        self.run(sql!("INSERT INTO retired_keys VALUES ($1, $2) ON CONFLICT DO NOTHING", old, self.now))
            .await?;
        self.run(sql!("UPDATE certificate_key SET secret = $1", new_secret())).await.map(drop)
    }
}
