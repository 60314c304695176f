//! Sites' and machines' ids match in any case, and are stored as they were first spelled.
//!
//! Older data can have two that differ only in case. Each of such a pair goes on matching its exact spelling alone.

use crate::{Db, Result};

/// The things whose ids people choose, in any case.
#[derive(Clone, Copy, Debug)]
pub enum Named {
    Site,
    Machine,
}

impl Named {
    fn table(self) -> &'static str {
        match self {
            Self::Site => "sites",
            Self::Machine => "machines",
        }
    }

    pub fn noun(self) -> &'static str {
        self.table().trim_end_matches('s')
    }
}

impl Db {
    /// The stored ids that differ from `id` only in case, if at all.
    pub async fn spellings_of(&mut self, kind: Named, id: &str) -> Result<Vec<String>> {
        let alike = sql!("SELECT id FROM").push(kind.table()).bind("WHERE lower(id) = lower", id);
        self.all(alike, |row| row.get("id")).await
    }

    /// How `id` is stored; as it is given, if there is no such thing.
    pub async fn stored_id(&mut self, kind: Named, id: &str) -> Result<String> {
        Ok(match &self.spellings_of(kind, id).await?[..] {
            [only] => only.clone(),
            _ => id.to_owned(),
        })
    }

    /// [`Self::stored_id`] for an id that may be left out.
    pub async fn stored_id_if(&mut self, kind: Named, id: Option<&str>) -> Result<Option<String>> {
        let Some(id) = id else { return Ok(None) };
        self.stored_id(kind, id).await.map(Some)
    }

    /// A phrase such as "sites AMS and ams" for each set of ids that differ only in case.
    pub async fn ids_alike(&mut self) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for kind in [Named::Site, Named::Machine] {
            let sets = sql!("SELECT MIN(id) AS id FROM").push(kind.table());
            let sets = sets.push("GROUP BY lower(id) HAVING COUNT(*) > 1 ORDER BY lower(id)");
            for id in self.all::<String>(sets, |row| row.get("id")).await? {
                let mut spellings = self.spellings_of(kind, &id).await?;
                spellings.sort();
                found.push(format!("{} {}", kind.table(), spellings.join(" and ")));
            }
        }
        Ok(found)
    }
}
