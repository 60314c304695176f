//! A secret that two parties share, and the name by which both know it.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use hickory_proto::rr::{Name, TSigner, rdata::tsig::TsigAlgorithm};
use serde::Deserialize;

const ALGORITHMS: [TsigAlgorithm; 3] =
    [TsigAlgorithm::HmacSha256, TsigAlgorithm::HmacSha384, TsigAlgorithm::HmacSha512];
const MIN_SECRET: usize = 16;
/// How many seconds the two clocks may differ by.
const FUDGE: u16 = 300;

#[derive(Clone, Deserialize)]
#[serde(try_from = "KeyConfig")]
pub struct Key(pub(crate) TSigner);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyConfig {
    name: String,
    algorithm: Option<String>,
    secret: String,
}

impl TryFrom<KeyConfig> for Key {
    type Error = &'static str;

    fn try_from(config: KeyConfig) -> Result<Self, Self::Error> {
        Self::new(&config.name, config.algorithm.as_deref().unwrap_or("hmac-sha256"), &config.secret)
    }
}

fn full_name(text: &str) -> Option<Name> {
    let labels = text.trim_end_matches('.').split('.').map(str::as_bytes);
    Name::from_labels(labels).ok().map(|name| name.to_lowercase())
}

impl Key {
    /// `secret` is in base64.
    pub fn new(name: &str, algorithm: &str, secret: &str) -> Result<Self, &'static str> {
        const UNKNOWN: &str = "the key's algorithm is not hmac-sha256, hmac-sha384 or hmac-sha512";
        let name = full_name(name).ok_or("the key's name is not a DNS name")?;
        let is_meant = |known: &TsigAlgorithm| {
            known
                .to_name()
                .to_ascii()
                .trim_end_matches('.')
                .eq_ignore_ascii_case(algorithm.trim_end_matches('.'))
        };
        let algorithm = ALGORITHMS.into_iter().find(is_meant).ok_or(UNKNOWN)?;
        let secret =
            BASE64_STANDARD.decode(secret.trim()).ok().filter(|secret| secret.len() >= MIN_SECRET).ok_or(
                "the key's secret is not 16 bytes or more in base64, as from `openssl rand -base64 32`",
            )?;
        TSigner::new(secret, algorithm, name, FUDGE).map(Self).map_err(|_| UNKNOWN)
    }

    pub fn name(&self) -> &Name {
        self.0.signer_name()
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
            && self.0.algorithm() == other.0.algorithm()
            && self.0.key() == other.0.key()
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.name())
    }
}
