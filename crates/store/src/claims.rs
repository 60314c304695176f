//! Keeps an import and the other changes from undoing each other, without making either wait.
//!
//! An import decides on a snapshot, and *claims* what its steps rely on. Every method that writes such a thing names it
//! as a [`Subject`]. Until the import is accepted, another change to a claimed subject wins, and the import decides
//! again. Afterwards, such a change is refused until the last step that claims the subject has been applied.

use glacis_model::net::Unit;
use glacis_wire::link_conflicts::LinkAddress;

use crate::{
    Change, Error, ImportState, Result,
    value::{ToSql, Value, key},
};

/// Something that a change writes, or that an import relies on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Subject(Vec<u8>);

impl Subject {
    fn named(kind: &str, name: impl ToString) -> Self {
        Self(format!("{kind} {}", name.to_string().to_ascii_lowercase()).into_bytes())
    }

    /// That the site exists, and its place and gateways.
    pub fn site(id: &str) -> Self {
        Self::named("site", id)
    }

    /// Which prefixes are pools, and the names of their zones.
    pub fn pools() -> Self {
        Self::named("all", "pools")
    }

    pub fn pool(id: &str) -> Self {
        Self::named("pool", id)
    }

    pub fn customer(id: &str) -> Self {
        Self::named("customer", id)
    }

    /// A customer's forward records.
    pub fn names(customer: &str) -> Self {
        Self::named("names", customer)
    }

    /// The machine, and which lease it has.
    pub fn machine(id: &str) -> Self {
        Self::named("machine", id)
    }

    /// Which machine has this MAC address or next hop.
    pub fn link(address: LinkAddress) -> Self {
        Self::named("link", address)
    }

    /// A lease's machine, port, reference and addresses.
    pub fn lease(id: &str) -> Self {
        Self::named("lease", id)
    }

    /// Who has the unit, and its reverse DNS. It is spelled as the unit's own key, so that a query can join the two.
    pub fn unit(unit: Unit) -> Self {
        Self(key(unit.address()))
    }

    /// It is apart from the unit, so that an import of PTRs does not keep a port from being closed.
    pub fn port_25(unit: Unit) -> Self {
        Self::named("smtp", unit)
    }
}

impl ToSql for Subject {
    const NULL: Value = Value::Bytes(None);

    fn to_sql(&self) -> Value {
        self.0.to_sql()
    }
}

impl Change {
    pub(crate) fn touch(&mut self, subjects: impl IntoIterator<Item = Subject>) {
        if self.tally.import_step.is_some() && !self.is_import {
            self.subjects.extend(subjects);
        }
    }

    pub(crate) async fn respect_claims(&mut self) -> Result<()> {
        let subjects = Vec::from_iter(std::mem::take(&mut self.subjects));
        match self.import_state() {
            ImportState::None => Ok(()),
            ImportState::Checking => {
                let rows = subjects.iter().map(|subject| values![subject]).collect();
                self.insert("INSERT INTO import_rivals VALUES", rows, "ON CONFLICT DO NOTHING").await
            }
            ImportState::Accepted { next_step } => {
                let claimed = sql!("SELECT 1 FROM import_claims WHERE step >= $1 AND subject IN", next_step);
                let claimed = self.rows_among(claimed, &subjects, |_| Ok(())).await?;
                if claimed.is_empty() { Ok(()) } else { Err(Error::Claimed) }
            }
        }
    }
}
