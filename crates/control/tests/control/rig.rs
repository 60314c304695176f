//! A database with one site.

use glacis_control::Control;
use glacis_control::{Change, Policy};
use glacis_model::catalogue::Catalogue;
use glacis_store::{Actor, Location};
use glacis_wire::api::lease::Lease;
use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::database::Backend;

pub(crate) fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn policy() -> Policy {
    Policy {
        dns: parse(
            json!({"domain": "gpu.test", "nameservers": ["ns.test"], "hostmaster": "me.test", "ttl": 30}),
        ),
        reserved_names: Vec::new(),
        attestation: Default::default(),
        audit_bytes_a_day: None,
        rest: SignedDuration::ZERO,
    }
}

pub(crate) struct Rig {
    pub(crate) control: Control,
    pub(crate) location: Location,
    _folder: TempDir,
}

impl Rig {
    /// The site `ams` with a /28 and a /48, and the customer `acme`.
    pub(crate) async fn new(backend: Backend) -> Self {
        // A name that would mean something in a URL.
        let folder = TempDir::with_prefix("a b?#%41").unwrap();
        let sqlite = Location::Sqlite(folder.path().join("glacis.db"));
        let location = backend.new_url().await.map_or(sqlite, Location::Postgres);
        let rig =
            Self { control: Control::open(&location, policy()).await.unwrap(), location, _folder: folder };
        let mut change = rig.change().await;
        change.create_site(&parse(json!({"id": "ams", "country": "NL", "city": "Amsterdam"}))).await.unwrap();
        for prefix in ["203.0.113.0/28", "2001:db8::/48"] {
            change.create_pool(&parse(json!({"site": "ams", "prefix": prefix}))).await.unwrap();
        }
        change.create_customer(&parse(json!({"id": "acme"}))).await.unwrap();
        change.commit().await.unwrap();
        rig
    }

    /// Lets go of the database without closing it.
    pub(crate) fn into_folder(self) -> TempDir {
        self._folder
    }

    pub(crate) async fn change(&self) -> Change {
        self.control.change(Actor::system()).await.unwrap()
    }

    /// Registers a machine and leases it to `acme`.
    pub(crate) async fn lease(&self, machine: &str) -> Lease {
        let (mut change, sku) = (self.change().await, Catalogue::built_in().sku("1x-l40s").unwrap());
        change.create_machine(&parse(json!({"id": machine, "site": "ams", "sku": ""})), sku).await.unwrap();
        let lease =
            change.start_lease(&parse(json!({"machine": machine, "customer": "acme"}))).await.unwrap();
        change.commit().await.unwrap();
        lease
    }
}
