//! Dynamic updates (RFC 2136), once they have been read from their messages.
//!
//! An update's edits are made to a copy of its names. What each name then holds is saved under the same rules as a
//! request over HTTP, so an update is applied whole or not at all.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use glacis_model::{
    names::{HostName, RecordLabel},
    rdata::Rdata,
};
use glacis_wire::{
    api::{dns_key::MAX_NAMES_PER_UPDATE, record::Ptr},
    problem::Code,
};

use crate::{Change, Result, error::refuse};

/// A name that an update can be about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UpdateName {
    /// In the customer's part of the domain. These sort first, so that a PTR is judged by the updated records.
    Forward(RecordLabel),
    Reverse(IpAddr),
}

/// The data of one record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UpdateData {
    Forward(Rdata),
    Ptr(HostName),
}

impl UpdateData {
    fn kind(&self) -> &'static str {
        match self {
            Self::Forward(rdata) => rdata.kind(),
            Self::Ptr(_) => "PTR",
        }
    }

    /// Whether a name can have only one record of this type, so that adding one replaces it.
    fn is_single(&self) -> bool {
        matches!(self, Self::Forward(Rdata::Cname(_)) | Self::Ptr(_))
    }
}

/// What must be so before an update (RFC 2136, 2.4). A type is named as in a zone file, and `None` means any.
#[derive(Clone, Debug)]
pub enum Prerequisite {
    Present(Option<String>),
    Absent(Option<String>),
    /// The name's records of a type are exactly those that the update's prerequisites list.
    Lists(UpdateData),
}

/// RFC 2136, 2.5.
#[derive(Clone, Debug)]
pub enum Edit {
    Add(UpdateData),
    Delete(UpdateData),
    /// All the records of one type, or with `None` of every type.
    DeleteAll(Option<String>),
}

#[derive(Clone, Debug, Default)]
pub struct Update {
    pub prerequisites: Vec<(UpdateName, Prerequisite)>,
    pub edits: Vec<(UpdateName, Edit)>,
}

pub enum UpdateOutcome {
    /// With the PTRs that were set.
    Applied(Vec<Ptr>),
    /// Nothing was changed, because this does not hold.
    Unmet(Prerequisite),
}

type Names = BTreeMap<UpdateName, BTreeSet<UpdateData>>;

fn is_of(data: &UpdateData, kind: Option<&str>) -> bool {
    kind.is_none_or(|kind| data.kind() == kind)
}

impl Update {
    /// The first prerequisite that fails. Those that list records are checked last (RFC 2136, 3.2.5).
    fn unmet(&self, names: &Names) -> Option<&Prerequisite> {
        let mut listed = BTreeMap::<_, (&Prerequisite, BTreeSet<_>)>::new();
        for (name, prerequisite) in &self.prerequisites {
            let has = |kind: &Option<String>| names[name].iter().any(|data| is_of(data, kind.as_deref()));
            match prerequisite {
                Prerequisite::Present(kind) if !has(kind) => return Some(prerequisite),
                Prerequisite::Absent(kind) if has(kind) => return Some(prerequisite),
                Prerequisite::Lists(data) => {
                    listed
                        .entry((name, data.kind()))
                        .or_insert((prerequisite, BTreeSet::new()))
                        .1
                        .insert(data);
                }
                _ => {}
            }
        }
        listed.into_iter().find_map(|((name, kind), (prerequisite, expected))| {
            names[name].iter().filter(|data| data.kind() == kind).ne(expected).then_some(prerequisite)
        })
    }

    fn edited(&self, mut names: Names) -> Names {
        for (name, edit) in &self.edits {
            let records = names.entry(name.clone()).or_default();
            match edit {
                Edit::Add(data) => {
                    if data.is_single() {
                        records.retain(|other| other.kind() != data.kind());
                    }
                    records.insert(data.clone());
                }
                Edit::Delete(data) => drop(records.remove(data)),
                Edit::DeleteAll(kind) => records.retain(|data| !is_of(data, kind.as_deref())),
            }
        }
        names
    }
}

impl Change {
    /// Applies a customer's update. The change must have been begun in that customer's name.
    pub async fn apply_update(&mut self, customer: &str, update: &Update) -> Result<UpdateOutcome> {
        let asked = update.prerequisites.iter().map(|(name, _)| name);
        let named = BTreeSet::from_iter(asked.chain(update.edits.iter().map(|(name, _)| name)));
        if named.len() > MAX_NAMES_PER_UPDATE {
            return refuse(
                Code::Invalid,
                format!("an update can be about {MAX_NAMES_PER_UPDATE} names; send several"),
            );
        }
        let mut before = Names::new();
        for name in named {
            before.insert(name.clone(), self.served(customer, name).await?);
        }
        if let Some(prerequisite) = update.unmet(&before) {
            return Ok(UpdateOutcome::Unmet(prerequisite.clone()));
        }
        let mut ptrs = Vec::new();
        for (name, records) in update.edited(before.clone()) {
            if records != before[&name] {
                ptrs.extend(self.save_updated(customer, name, records).await?);
            }
        }
        Ok(UpdateOutcome::Applied(ptrs))
    }

    /// The records that a name has now. An address that the customer does not hold is refused.
    async fn served(&mut self, customer: &str, name: &UpdateName) -> Result<BTreeSet<UpdateData>> {
        match name {
            UpdateName::Forward(label) => {
                Ok(self.contents(customer, label).await?.into_iter().map(UpdateData::Forward).collect())
            }
            UpdateName::Reverse(ip) if self.customer_with(*ip).await?.as_deref() != Some(customer) => {
                refuse(Code::ForeignAddress, format!("{customer} does not hold {ip}"))
            }
            UpdateName::Reverse(ip) => {
                let ptr = self.address(*ip).await?.ptr;
                Ok(ptr.and_then(|name| name.parse().ok()).map(UpdateData::Ptr).into_iter().collect())
            }
        }
    }

    async fn save_updated(
        &mut self,
        customer: &str,
        name: UpdateName,
        records: BTreeSet<UpdateData>,
    ) -> Result<Option<Ptr>> {
        let (mut forward, mut ptr) = (BTreeSet::new(), None);
        for data in records {
            match data {
                UpdateData::Forward(rdata) => drop(forward.insert(rdata)),
                UpdateData::Ptr(target) => ptr = Some(target),
            }
        }
        match (name, ptr) {
            (UpdateName::Forward(label), None) => {
                self.replace_record(customer, &label, &forward).await.map(|()| None)
            }
            (UpdateName::Forward(label), Some(_)) => {
                refuse(Code::Invalid, format!("{label} is a forward name, which cannot have a PTR"))
            }
            (UpdateName::Reverse(ip), _) if !forward.is_empty() => {
                refuse(Code::Invalid, format!("the reverse name of {ip} can have nothing but a PTR"))
            }
            (UpdateName::Reverse(ip), Some(target)) => self.set_ptr(ip, &target).await.map(Some),
            (UpdateName::Reverse(ip), None) => self.delete_ptr(ip).await.map(|()| None),
        }
    }
}
