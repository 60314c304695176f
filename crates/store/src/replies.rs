//! Replies kept under an `Idempotency-Key`, in the transaction of the change that they report.

use sha2::{Digest, Sha256};

use crate::{Change, Result};

impl Change {
    /// What this actor was told when it last used `key`, and whether that was for the same request.
    pub async fn kept_reply(&mut self, key: &str, request: &str) -> Result<Option<(String, bool)>> {
        let find =
            sql!("SELECT request, reply FROM replies WHERE actor = $1 AND key = $2", self.actor.id, key);
        let Some(row) = self.row(find).await? else { return Ok(None) };
        Ok(Some((row.get("reply")?, row.get::<String>("request")? == digest(request))))
    }

    pub async fn keep_reply(&mut self, key: &str, request: &str, reply: &str) -> Result<()> {
        let row = values![self.actor.id, key, digest(request), reply, self.now];
        self.run(sql!("INSERT INTO replies VALUES").tuple(row)).await.map(drop)
    }
}

pub(crate) fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
