//! Changes that are made only if their object is as the caller last saw it.

use std::{
    net::IpAddr,
    sync::{Arc, OnceLock},
};

use glacis_model::names::RecordLabel;
use glacis_store::{Db, Error::Missing, Named};
use glacis_wire::api::{address::Address, blocklist::BlocklistState, machine::Machine, pool::Pool};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Error, Result, find_lease};

/// Something that has a version, named as a caller would name it.
#[derive(Clone, Debug)]
pub enum Resource {
    Site(String),
    Pool(String),
    Machine(String),
    Customer(String),
    Lease(String),
    /// With its PTR, its port 25, its delegation, and its hold or reservation.
    Address(IpAddr),
    /// `owner` is a customer's id, or empty for the operator.
    Record {
        owner: String,
        label: String,
    },
    Blocklist(String),
}

impl Resource {
    /// A digest of all that people can set on it, or `None` if it does not exist. What routers, blocklists and machines
    /// report is left out, since that changes all the time and overwrites nobody's work.
    pub async fn version(&self, db: &mut Db) -> Result<Option<String>> {
        match self.settings(db).await {
            Ok(settings) => Ok(Some(hex::encode(&Sha256::digest(settings.to_string())[..16]))),
            Err(Missing { .. }) => Ok(None),
            Err(error) => Err(Error::from(error)),
        }
    }

    async fn settings(&self, db: &mut Db) -> glacis_store::Result<Value> {
        Ok(match self {
            Self::Site(id) => {
                let id = db.stored_id(Named::Site, id).await?;
                json!(db.site(&id).await?)
            }
            Self::Pool(id) => {
                let Pool { id, draining, reverse_zone, created_at, .. } = db.pool(id).await?;
                json!([id, draining, reverse_zone, created_at])
            }
            Self::Machine(id) => {
                let id = db.stored_id(Named::Machine, id).await?;
                json!(Machine { attestation: None, ..db.machine(&id).await? })
            }
            Self::Customer(id) => json!(db.customer(&id.to_ascii_lowercase()).await?),
            Self::Lease(name) => {
                let id = find_lease(db, name).await?;
                let mut lease = db.lease(&id).await?;
                // A membership belongs to its network, and changes when a switch acknowledges it.
                lease.network.iter_mut().for_each(|network| network.private.clear());
                json!(lease)
            }
            Self::Address(ip) => {
                let Address { address, lease, primary, ptr, smtp, note, hold, delegated, .. } =
                    db.address(*ip).await?;
                let delegation = if delegated { Some(db.delegation(*ip).await?) } else { None };
                json!([address, lease, primary, ptr, smtp, note, hold, delegation])
            }
            Self::Record { owner, label } => {
                let stored =
                    label.parse::<RecordLabel>().map_or_else(|_| label.clone(), |label| label.to_string());
                json!(db.record(&owner.to_ascii_lowercase(), &stored).await?)
            }
            Self::Blocklist(name) => {
                json!([name, db.blocklist(name).await?.state == BlocklistState::Suspended])
            }
        })
    }
}

#[derive(Clone, Debug)]
pub enum Expected {
    /// The object has one of these versions.
    Versions(Vec<String>),
    Present,
    Absent,
}

/// What a caller requires of the object that it changes.
#[derive(Clone, Debug)]
pub struct Condition {
    pub resource: Resource,
    pub expected: Expected,
    /// Gets the version that the change leaves behind.
    pub outcome: Arc<OnceLock<String>>,
}

impl Condition {
    pub(crate) async fn holds(&self, db: &mut Db) -> Result<bool> {
        let current = self.resource.version(db).await?;
        Ok(match &self.expected {
            Expected::Versions(all) => current.is_some_and(|current| all.contains(&current)),
            Expected::Present => current.is_some(),
            Expected::Absent => current.is_none(),
        })
    }
}
