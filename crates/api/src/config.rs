//! The `[api]` section.

use std::{
    collections::BTreeMap,
    fmt, fs,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use axum::http::Uri;
use glacis_control::{AttestationPolicy, Policy};
use glacis_model::{
    catalogue::Catalogue,
    names::{HostName, Label, default_label_address},
    period::Period,
};
use glacis_reputation::{Source, SourceConfig};
use glacis_store::Location;
use glacis_wire::dns_state::Settings;
use ipnet::IpNet;
use jiff::SignedDuration;
use serde::Deserialize;

use crate::{
    Error,
    limits::Limits,
    tls::{Identity, TlsConfig},
    webhook::{self, ConfiguredEndpoint},
};

const SQLITE_FILE: &str = "glacis.db";
/// Leaves room for a default name, and for `<label>.<customer>`.
const MAX_DOMAIN: usize = 200;
const MAX_REST: SignedDuration = SignedDuration::from_hours(366 * 24);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_listen")]
    pub listen: SocketAddr,
    pub(crate) tls: Option<TlsConfig>,
    /// Where customers' browsers reach the API, for sign-in links.
    pub(crate) public_url: Option<String>,
    #[serde(default)]
    pub(crate) limits: Limits,
    #[serde(default)]
    pub(crate) latency: LatencyConfig,
    domain: HostName,
    nameservers: Vec<HostName>,
    /// The addresses of the name servers that are inside the domain.
    #[serde(default)]
    glue: BTreeMap<HostName, Vec<IpAddr>>,
    /// Where the names of PTRs are looked up. With none, only those inside the domain are confirmed.
    pub(crate) resolver: Option<SocketAddr>,
    /// Whether a PTR is refused until its name resolves back.
    #[serde(default)]
    pub(crate) require_confirmed_ptr: bool,
    /// A `postgres://` URL; SQLite in the state folder unless set.
    database: Option<Secret>,
    /// The SOA's mailbox, as a name or an address.
    hostmaster: Option<String>,
    #[serde(default = "default_ttl")]
    ttl: u32,
    /// How long a released address stays out of use.
    #[serde(default = "default_rest")]
    rest: Period,
    /// Labels of the domain that no customer may have as its id, besides those of the name servers.
    #[serde(default)]
    reserved_names: Vec<Label>,
    /// Whether customers may add extra addresses themselves.
    #[serde(default = "yes")]
    pub(crate) self_service_addresses: bool,
    #[serde(default)]
    blocklists: Vec<SourceConfig>,
    /// A file of more cards and SKUs.
    catalogue: Option<PathBuf>,
    /// Whether a machine is leased only with a fresh attestation that passed.
    #[serde(default)]
    require_attestation: bool,
    /// How long a pass is fresh.
    attestation_max_age: Option<Period>,
    /// How long a machine may take from getting a nonce to submitting its evidence.
    attestation_nonce_lifetime: Option<Period>,
    /// One endpoint for events, besides those that are registered through the API.
    webhook: Option<webhook::Config>,
    /// The operator's public networks outside the pools, which no customer's webhook may reach.
    #[serde(default)]
    operator_networks: Vec<IpNet>,
}

/// `[api.latency]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LatencyConfig {
    /// Whether the matrix needs no token.
    pub(crate) public: bool,
    /// The time between a router's probes of one address.
    pub(crate) interval: Period,
}

impl Default for LatencyConfig {
    fn default() -> Self {
        Self { public: false, interval: Period::seconds(10) }
    }
}

/// Text that stays out of logs.
#[derive(Clone, Deserialize)]
pub(crate) struct Secret(pub(crate) String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("…")
    }
}

fn default_listen() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 8080).into()
}

fn default_ttl() -> u32 {
    30
}

fn default_rest() -> Period {
    Period::hours(24)
}

fn yes() -> bool {
    true
}

pub(crate) fn bad(key: &'static str, why: impl ToString) -> Error {
    Error::Config { key, why: why.to_string() }
}

impl Config {
    /// The files that it names, so that relative ones can be anchored.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let feeds = self.blocklists.iter_mut().flat_map(|list| &mut list.file);
        let tls = self.tls.iter_mut().flat_map(|tls| [&mut tls.cert_file, &mut tls.key_file]);
        self.catalogue
            .iter_mut()
            .chain(tls)
            .chain(feeds)
            .chain(self.webhook.iter_mut().map(|webhook| &mut webhook.secret_file))
    }

    /// Where `[api.tls]` listens.
    pub fn tls_listen(&self) -> Option<SocketAddr> {
        self.tls.as_ref().map(|tls| tls.listen)
    }

    /// Finds what is wrong with the section and the files that it names.
    pub fn validate(&self) -> Result<(), Error> {
        self.location(Path::new(""))?;
        self.policy()?;
        self.limits.validate()?;
        if !(100..=600_000).contains(&self.latency.interval.signed().as_millis()) {
            return Err(bad("latency.interval", "expected from \"100ms\" to \"10m\""));
        }
        let is_base = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
        if self.public_url.as_ref().is_some_and(|url| url.contains('#') || !url.parse().is_ok_and(is_base)) {
            return Err(bad("public_url", "expected a URL such as https://net.example.org"));
        }
        self.tls.as_ref().map(Identity::load).transpose()?;
        self.webhook()?;
        self.sources()?;
        self.catalogue().map(drop)
    }

    pub(crate) fn sources(&self) -> Result<Vec<Source>, Error> {
        let mut sources = Vec::<Source>::new();
        for list in &self.blocklists {
            if sources.iter().any(|source| source.config.name == list.name) {
                return Err(bad("blocklists", format!("two are named {}", list.name)));
            }
            sources.push(Source::new(list.clone()).map_err(|why| bad("blocklists", why))?);
        }
        Ok(sources)
    }

    pub(crate) fn webhook(&self) -> Result<Option<ConfiguredEndpoint>, Error> {
        self.webhook.as_ref().map(webhook::Config::load).transpose()
    }

    /// Whether the config shows an address to be the operator's own.
    pub(crate) fn names_as_own(&self, ip: IpAddr) -> bool {
        self.operator_networks.iter().any(|network| network.contains(&ip))
            || self.glue.values().flatten().any(|glue| *glue == ip)
    }

    pub(crate) fn location(&self, state_dir: &Path) -> Result<Location, Error> {
        match &self.database {
            None => Ok(Location::Sqlite(state_dir.join(SQLITE_FILE))),
            Some(Secret(url)) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                // Part of such a password would pass for the host or the database's name, which errors show.
                if url.splitn(4, ['/', '?', '#']).nth(3).is_some_and(|rest| rest.contains('@')) {
                    return Err(bad("database", "in a name or password, write / ? # @ as %2F %3F %23 %40"));
                }
                Ok(Location::Postgres(url.clone()))
            }
            Some(_) => {
                Err(bad("database", "expected a postgres:// URL; leave it out for SQLite in state_dir"))
            }
        }
    }

    pub(crate) fn policy(&self) -> Result<Policy, Error> {
        if self.domain.len() > MAX_DOMAIN {
            return Err(bad("domain", format!("it is longer than {MAX_DOMAIN} characters")));
        }
        if !(1..=13).contains(&self.nameservers.len()) {
            return Err(bad("nameservers", "expected 1 to 13 names"));
        }
        if self.require_confirmed_ptr && self.resolver.is_none() {
            return Err(bad(
                "require_confirmed_ptr",
                "it needs a resolver, such as resolver = \"127.0.0.1:53\"",
            ));
        }
        if self.ttl > 86_400 {
            return Err(bad("ttl", "expected 0 to 86400 seconds"));
        }
        if self.rest.signed() > MAX_REST {
            return Err(bad("rest", "expected from \"0s\" to a year"));
        }
        let hostmaster = match &self.hostmaster {
            Some(mailbox) => mailbox.replacen('@', ".", 1),
            None => format!("hostmaster.{}", self.domain),
        };
        let hostmaster: HostName = hostmaster.parse().map_err(|why| bad("hostmaster", why))?;
        let own = self.nameservers.iter().filter_map(|name| name.label_below(&self.domain));
        Ok(Policy {
            dns: Settings {
                domain: self.domain.to_string(),
                nameservers: self.nameservers.iter().map(HostName::to_string).collect(),
                hostmaster: hostmaster.to_string(),
                ttl: self.ttl,
                glue: self.checked_glue()?,
            },
            reserved_names: own
                .chain(self.reserved_names.iter().map(|name| &**name))
                .map(str::to_owned)
                .collect(),
            rest: self.rest.signed(),
            attestation: self.attestation()?,
            audit_bytes_a_day: self.limits.audit_bytes(),
        })
    }

    fn attestation(&self) -> Result<AttestationPolicy, Error> {
        let usual = AttestationPolicy::default();
        let within_a_year = |key, span: SignedDuration| {
            (span.is_positive() && span <= MAX_REST)
                .then_some(span)
                .ok_or_else(|| bad(key, "expected above zero and up to a year"))
        };
        let nonce_lifetime = self.attestation_nonce_lifetime.map_or(usual.nonce_lifetime, Period::signed);
        Ok(AttestationPolicy {
            required: self.require_attestation,
            max_age: within_a_year(
                "attestation_max_age",
                self.attestation_max_age.map_or(usual.max_age, Period::signed),
            )?,
            nonce_lifetime: within_a_year("attestation_nonce_lifetime", nonce_lifetime)?,
        })
    }

    /// The name servers that have no address unless `glue` gives one.
    fn needing_glue(&self) -> impl Iterator<Item = &HostName> {
        let has_none = |label: &str| !label.is_empty() && default_label_address(label).is_none();
        self.nameservers.iter().filter(move |name| name.label_below(&self.domain).is_some_and(has_none))
    }

    fn checked_glue(&self) -> Result<BTreeMap<String, Vec<IpAddr>>, Error> {
        let check = |(name, addresses): (&HostName, &Vec<IpAddr>)| {
            if !self.needing_glue().any(|server| server == name) {
                Err(bad(
                    "glue",
                    format!(
                        "{name} is not one of the nameservers with a name of its own under {}",
                        self.domain
                    ),
                ))
            } else if !(1..=8).contains(&addresses.len()) {
                Err(bad("glue", format!("{name} needs 1 to 8 addresses")))
            } else {
                Ok((name.to_string(), addresses.clone()))
            }
        };
        self.glue.iter().map(check).collect()
    }

    pub(crate) fn warn_of_missing_glue(&self) {
        for name in self.needing_glue().filter(|name| !self.glue.contains_key(name)) {
            tracing::warn!(
                "the name server {name} is inside the domain and has no address; give it one in [api.glue]"
            );
        }
    }

    pub(crate) fn catalogue(&self) -> Result<Catalogue, Error> {
        let Some(path) = &self.catalogue else { return Ok(Catalogue::built_in().clone()) };
        let bytes = fs::read(path).map_err(|source| Error::File { path: path.clone(), source })?;
        let unusable = |why: &dyn fmt::Display| bad("catalogue", format!("{}: {why}", path.display()));
        let text = glacis_model::text::decode(&bytes).map_err(|why| unusable(&why))?;
        Catalogue::extended(&text).map_err(|why| unusable(&why))
    }
}
