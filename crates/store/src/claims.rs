//! Keeps an import and the other changes from undoing each other, without making either wait.
//!
//! An import decides on a snapshot, and *claims* what its steps rely on. Every method that writes such a thing names it
//! as a [`Subject`]. Until the import is accepted, the staff's change to a claimed subject wins, and the import decides
//! again. Afterwards, such a change is refused until the last step that claims the subject has been applied. A customer's
//! is refused as soon as the claim is stored, so that no customer can keep an import from ever being accepted.
//!
//! Port 25 is never claimed, since closing it must not wait. A step leaves alone any port that was decided meanwhile.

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

    fn port_25(unit: Unit) -> Self {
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
        let first_step = match self.import_state() {
            ImportState::None => return Ok(()),
            ImportState::Checking => self.yields_to_import.then_some(1),
            ImportState::Accepted { next_step } => Some(next_step),
        };
        if let Some(first_step) = first_step {
            let claimed = sql!("SELECT 1 FROM import_claims WHERE step >= $1 AND subject IN", first_step);
            if !self.rows_among(claimed, &subjects, |_| Ok(())).await?.is_empty() {
                return Err(Error::Claimed);
            }
        }
        if self.import_state() == ImportState::Checking { self.note_rivals(&subjects).await } else { Ok(()) }
    }

    async fn note_rivals(&mut self, subjects: &[Subject]) -> Result<()> {
        let rows = subjects.iter().map(|subject| values![subject]).collect();
        self.insert("INSERT INTO import_rivals VALUES", rows, "ON CONFLICT DO NOTHING").await
    }

    /// Keeps an import that is under way from changing this unit's port 25.
    pub async fn note_port_decided(&mut self, unit: Unit) -> Result<()> {
        if self.import_state() == ImportState::None {
            Ok(())
        } else {
            self.note_rivals(&[Subject::port_25(unit)]).await
        }
    }

    /// Those of the units whose port 25 was decided since the import began.
    pub async fn ports_decided_meanwhile(&mut self, units: &[Unit]) -> Result<Vec<Unit>> {
        let subjects = Vec::from_iter(units.iter().copied().map(Subject::port_25));
        let rivals = sql!("SELECT subject FROM import_rivals WHERE subject IN");
        let decided = self.rows_among(rivals, &subjects, |row| Ok(Subject(row.get("subject")?))).await?;
        Ok(units.iter().copied().filter(|unit| decided.contains(&Subject::port_25(*unit))).collect())
    }

    /// Forgets what was written before a new plan is made, apart from the ports.
    pub(crate) async fn forget_rivals(&mut self) -> Result<()> {
        let (first_port, after_ports) = (Subject(b"smtp ".into()), Subject(b"smtp!".into()));
        self.run(sql!(
            "DELETE FROM import_rivals WHERE subject < $1 OR subject >= $2",
            first_port,
            after_ports
        ))
        .await
        .map(drop)
    }
}
