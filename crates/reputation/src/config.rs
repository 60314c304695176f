//! One `[[api.blocklists]]` table.

use std::{
    fmt, fs,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use glacis_model::{names::Id, period::Period};
use glacis_wire::api::blocklist::BlocklistAction;
use jiff::SignedDuration;
use reqwest::Url;
use serde::Deserialize;

use crate::{
    Kind,
    budget::Budget,
    dnsbl::{Dnsbl, is_refusal},
    feed::{Download, Feed, Origin, WatchedFile},
};

/// The answers of Spamhaus's PBL, which lists addresses that should not send mail.
const POLICY_CODES: [Ipv4Addr; 2] = [Ipv4Addr::new(127, 0, 0, 10), Ipv4Addr::new(127, 0, 0, 11)];
/// An IPv6 question puts 64 characters before the zone.
const MAX_ZONE: usize = 253 - 64;
/// A feed that could not be read is tried again after this long, unless its limits say otherwise.
const RETRY_BROKEN: SignedDuration = SignedDuration::from_mins(5);

/// The default `queries_per_day` of the zones under each domain. Spamhaus publishes 300,000 for its public zones. The
/// others are cautious, since their terms depend on the account.
const QUERY_LIMITS: [(&str, u64); 4] = [
    ("spamhaus.org", 300_000),
    ("spamhaus.net", 100_000),
    ("barracudacentral.org", 100_000),
    ("uceprotect.net", 100_000),
];
/// Feeds under these domains are downloaded at most once an hour by default, which is what Spamhaus allows for DROP.
const HOURLY_DOWNLOADS: [&str; 3] = ["spamhaus.org", "firehol.org", "torproject.org"];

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
    harmless_codes: Option<Vec<Ipv4Addr>>,
    /// Zero is no limit.
    queries_per_day: Option<u64>,

    // For a feed.
    max_age: Option<Period>,
    /// The least time between two downloads of a URL, whether or not they succeed.
    download_gap: Option<Period>,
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
        // Stored identities stay valid, because a config without harmless codes adds nothing to the text.
        let harmless: String = self.harmless_codes.iter().flatten().map(|code| format!(" {code}")).collect();
        let text = format!("{zone:?} {file:?} {url:?} {ipv6:?} {policy_codes:?} {fresh_for}{harmless}");
        crc32fast::hash(text.as_bytes())
    }

    pub(crate) fn kind(&self) -> Result<Kind, BadSource> {
        self.checked_kind().map_err(|why| BadSource { name: self.name.clone(), why })
    }

    fn checked_kind(&self) -> Result<Kind, String> {
        if self.interval.signed().is_zero() || self.fresh_for < self.interval {
            return Err("interval must be above zero, and no longer than fresh_for".to_owned());
        }
        if self.download_gap.is_some() && self.url.is_none() {
            return Err("download_gap is for a url".to_owned());
        }
        let retry = self.interval.signed().min(RETRY_BROKEN);
        let origin = match (&self.zone, &self.file, &self.url) {
            (Some(zone), None, None) => return Ok(Kind::Dnsbl(Box::new(self.dnsbl(zone)?))),
            (None, Some(file), None) => {
                Origin::File(WatchedFile::new(&self.name, file.clone(), retry.unsigned_abs()))
            }
            (None, None, Some(url)) => {
                let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let url = url.ok_or("url is not an http:// or https:// URL")?;
                let gap = self.download_gap(&url).unwrap_or(retry);
                if gap.is_zero() || gap > self.fresh_for.signed() {
                    return Err(format!(
                        "download_gap is {gap:#}; it must be above zero, and no longer than fresh_for"
                    ));
                }
                Origin::Url(Arc::new(Download::new(&self.name, url, self.interval.signed(), gap)))
            }
            _ => return Err("give exactly one of zone, file and url".to_owned()),
        };
        if self.resolver.is_some()
            || self.rate.is_some()
            || self.timeout.is_some()
            || self.ipv6.is_some()
            || self.policy_codes.is_some()
            || self.harmless_codes.is_some()
            || self.queries_per_day.is_some()
        {
            return Err("resolver, rate, timeout, ipv6, policy_codes, harmless_codes and queries_per_day are for a zone".to_owned());
        }
        Ok(Kind::Feed(Box::new(Feed { origin, max_age: self.max_age.unwrap_or(Period::hours(7 * 24)) })))
    }

    fn download_gap(&self, url: &Url) -> Option<SignedDuration> {
        let is_hourly =
            HOURLY_DOWNLOADS.iter().any(|domain| is_under(url.host_str().unwrap_or_default(), domain));
        self.download_gap.or(is_hourly.then_some(Period::hours(1))).map(Period::signed)
    }

    fn queries_per_day(&self, zone: &str) -> Option<u64> {
        let known = QUERY_LIMITS.iter().find(|(domain, _)| is_under(zone, domain)).map(|(_, limit)| *limit);
        self.queries_per_day.or(known).filter(|limit| *limit > 0)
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
        let harmless_codes = self.harmless_codes.clone().unwrap_or_default();
        if harmless_codes.iter().any(|code| !code.is_loopback() || is_refusal(*code)) {
            return Err(
                "harmless_codes are in 127.0.0.0/8, and not the refusals in 127.255.255.0/24".to_owned()
            );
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
            harmless_codes,
            budget: Budget::new(&self.name, self.queries_per_day(zone)),
            interval: self.interval.duration(),
            last_test: Default::default(),
        })
    }
}

fn is_under(name: &str, domain: &str) -> bool {
    let name = name.trim_end_matches('.').to_ascii_lowercase();
    name.strip_suffix(domain).is_some_and(|front| front.is_empty() || front.ends_with('.'))
}

fn socket(text: &str) -> Option<SocketAddr> {
    text.parse().ok().or_else(|| Some((text.parse::<IpAddr>().ok()?, 53).into()))
}

fn system_resolver() -> Option<SocketAddr> {
    let conf = fs::read_to_string("/etc/resolv.conf").ok()?;
    conf.lines().find_map(|line| socket(line.strip_prefix("nameserver")?.split_whitespace().next()?))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn config(mut table: Value) -> SourceConfig {
        table["name"] = "bl".into();
        serde_json::from_value(table).unwrap()
    }

    #[test]
    fn well_known_lists_have_limits_unless_the_config_gives_its_own() {
        let plain = config(json!({}));
        assert_eq!(plain.queries_per_day("ZEN.Spamhaus.org"), Some(300_000));
        assert_eq!(plain.queries_per_day("key.zen.dq.spamhaus.net"), Some(100_000));
        assert_eq!(plain.queries_per_day("bl.notspamhaus.org"), None);
        assert_eq!(config(json!({"queries_per_day": 0})).queries_per_day("zen.spamhaus.org"), None);
        let url = "https://www.spamhaus.org/drop/drop_v6.json".parse().unwrap();
        assert_eq!(config(json!({"interval": "1m"})).download_gap(&url), Some(SignedDuration::from_hours(1)));
        assert_eq!(
            config(json!({"download_gap": "2h"})).download_gap(&url),
            Some(SignedDuration::from_hours(2))
        );
    }

    #[test]
    fn a_limit_or_code_that_cannot_work_is_refused() {
        for (table, words) in [
            (json!({"zone": "bl.test", "harmless_codes": ["127.255.255.254"]}), "not the refusals"),
            (json!({"file": "x", "queries_per_day": 5}), "for a zone"),
            (json!({"file": "x", "download_gap": "1h"}), "for a url"),
            (json!({"url": "http://bl.test", "download_gap": "2d"}), "no longer than fresh_for"),
        ] {
            let said = config(table).checked_kind().err().unwrap();
            assert!(said.contains(words), "{said}");
        }
    }

    #[test]
    fn only_a_config_with_harmless_codes_has_a_new_identity() {
        let stored = crc32fast::hash(br#"Some("bl.test") None None None None 24h"#);
        assert_eq!(config(json!({"zone": "bl.test", "queries_per_day": 9})).identity(), stored);
        assert_ne!(config(json!({"zone": "bl.test", "harmless_codes": ["127.0.0.1"]})).identity(), stored);
    }
}
