//! One `[[api.blocklists]]` table.

use std::{
    fmt, fs,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use glacis_model::{names::Id, period::Period};
use glacis_wire::api::blocklist::BlocklistAction;
use reqwest::Url;
use serde::Deserialize;

use crate::{
    Kind,
    dnsbl::Dnsbl,
    feed::{Feed, Origin},
};

/// Spamhaus's PBL.
const POLICY_CODES: [Ipv4Addr; 2] = [Ipv4Addr::new(127, 0, 0, 10), Ipv4Addr::new(127, 0, 0, 11)];
/// An IPv6 question puts 64 characters before the zone.
const MAX_ZONE: usize = 253 - 64;

#[derive(Debug, thiserror::Error)]
#[error("{name}: {why}")]
pub struct BadSource {
    name: Id,
    why: String,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    pub name: Id,
    zone: Option<String>,
    pub file: Option<PathBuf>,
    url: Option<String>,
    #[serde(default)]
    pub action: BlocklistAction,
    /// How often each address is asked about again, and a URL fetched.
    #[serde(default = "hours::<1>")]
    pub interval: Period,
    /// How long a clean result allows delivery.
    #[serde(default = "hours::<24>")]
    pub fresh_for: Period,

    // For a zone.
    resolver: Option<String>,
    pub(crate) rate: Option<u32>,
    timeout: Option<Period>,
    ipv6: Option<bool>,
    policy_codes: Option<Vec<Ipv4Addr>>,

    // For a feed.
    max_age: Option<Period>,
}

fn hours<const N: u16>() -> Period {
    Period::hours(N)
}

/// Leaves out the zone and the URL.
impl fmt::Debug for SourceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceConfig").field("name", &self.name).finish_non_exhaustive()
    }
}

impl SourceConfig {
    /// Changes when the source becomes another list, whose old clean results no longer count.
    pub fn identity(&self) -> u32 {
        let Self { zone, file, url, ipv6, policy_codes, fresh_for, .. } = self;
        crc32fast::hash(format!("{zone:?} {file:?} {url:?} {ipv6:?} {policy_codes:?} {fresh_for}").as_bytes())
    }

    pub(crate) fn kind(&self) -> Result<Kind, BadSource> {
        self.checked_kind().map_err(|why| BadSource { name: self.name.clone(), why })
    }

    fn checked_kind(&self) -> Result<Kind, String> {
        if self.interval.signed().is_zero() || self.fresh_for < self.interval {
            return Err("interval must be above zero, and no longer than fresh_for".to_owned());
        }
        let origin = match (&self.zone, &self.file, &self.url) {
            (Some(zone), None, None) => return self.dnsbl(zone).map(Kind::Dnsbl),
            (None, Some(file), None) => Origin::File(file.clone()),
            (None, None, Some(url)) => {
                let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                Origin::Url(url.ok_or("url is not an http:// or https:// URL")?)
            }
            _ => return Err("give exactly one of zone, file and url".to_owned()),
        };
        if self.resolver.is_some()
            || self.rate.is_some()
            || self.timeout.is_some()
            || self.ipv6.is_some()
            || self.policy_codes.is_some()
        {
            return Err("resolver, rate, timeout, ipv6 and policy_codes are for a zone".to_owned());
        }
        Ok(Kind::Feed(Box::new(Feed::new(
            origin,
            self.interval,
            self.max_age.unwrap_or(Period::hours(7 * 24)),
        ))))
    }

    fn dnsbl(&self, zone: &str) -> Result<Dnsbl, String> {
        let zone = zone.trim().trim_end_matches('.');
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if zone.len() > MAX_ZONE || !zone.split('.').all(is_label) {
            return Err("zone is not a DNS name".to_owned());
        }
        if self.max_age.is_some() {
            return Err("max_age is for a file or url".to_owned());
        }
        if self.rate.is_some_and(|rate| !(1..=5000).contains(&rate)) {
            return Err("rate is from 1 to 5000 queries a second".to_owned());
        }
        let timeout = self.timeout.map_or(std::time::Duration::from_secs(3), Period::duration);
        if !(1..=5000).contains(&timeout.as_millis()) {
            return Err("timeout is from \"1ms\" to \"5s\"".to_owned());
        }
        let resolver = match &self.resolver {
            Some(text) => {
                socket(text).ok_or(format!("resolver {text:?} is not an address such as 127.0.0.1:53"))?
            }
            None => system_resolver().ok_or("/etc/resolv.conf names no nameserver; set resolver")?,
        };
        Ok(Dnsbl {
            zone: zone.to_owned(),
            resolver: crate::Resolver::new(resolver, timeout),
            ipv6: self.ipv6.unwrap_or(true),
            policy_codes: self.policy_codes.clone().unwrap_or(POLICY_CODES.to_vec()),
            interval: self.interval.duration(),
            last_test: Default::default(),
        })
    }
}

fn socket(text: &str) -> Option<SocketAddr> {
    text.parse().ok().or_else(|| Some((text.parse::<IpAddr>().ok()?, 53).into()))
}

fn system_resolver() -> Option<SocketAddr> {
    let conf = fs::read_to_string("/etc/resolv.conf").ok()?;
    conf.lines().find_map(|line| socket(line.strip_prefix("nameserver")?.split_whitespace().next()?))
}
