//! The data of forward DNS records. Each type reads and prints as a zone file has it, and is a string in JSON.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::names::Target;

/// Why a record's data was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{shown:?} is not {expected}")]
pub struct BadRdata {
    shown: String,
    expected: &'static str,
}

/// Gives a type that has `Display` and a function `read` its `FromStr`, and the conversions that serde uses.
macro_rules! as_text {
    ($name:ident, $expected:literal) => {
        impl FromStr for $name {
            type Err = BadRdata;

            fn from_str(text: &str) -> Result<Self, BadRdata> {
                Self::read(text)
                    .ok_or_else(|| BadRdata { shown: text.chars().take(80).collect(), expected: $expected })
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadRdata;

            fn try_from(text: String) -> Result<Self, BadRdata> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}

/// The first word, and what follows the spaces after it.
fn word(text: &str) -> Option<(&str, &str)> {
    text.trim_start().split_once([' ', '\t']).map(|(first, rest)| (first, rest.trim()))
}

fn number<T: FromStr>(text: &str) -> Option<(T, &str)> {
    word(text).and_then(|(first, rest)| Some((first.parse().ok()?, rest)))
}

/// A lone dot says that there is no such service (RFC 7505, RFC 2782).
fn server(text: &str) -> Option<Option<Target>> {
    if text == "." { Some(None) } else { text.parse().ok().map(Some) }
}

/// A mail server, or with none a refusal of all mail.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Mx {
    pub preference: u16,
    pub exchange: Option<Target>,
}

as_text!(Mx, "an MX record: expected a preference and a full name, as in 10 mail.example.org");

impl Mx {
    fn read(text: &str) -> Option<Self> {
        let (preference, rest) = number(text)?;
        Some(Self { preference, exchange: server(rest)? })
    }
}

impl fmt::Display for Mx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.preference, self.exchange.as_deref().unwrap_or("."))
    }
}

/// Where a service is (RFC 2782).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Srv {
    pub priority: u16,
    pub weight: u16,
    pub port: u16,
    pub target: Option<Target>,
}

as_text!(
    Srv,
    "an SRV record: expected a priority, a weight, a port and a full name, as in 0 5 5060 sip.example.org"
);

impl Srv {
    fn read(text: &str) -> Option<Self> {
        let (priority, rest) = number(text)?;
        let (weight, rest) = number(rest)?;
        let (port, rest) = number(rest)?;
        Some(Self { priority, weight, port, target: server(rest)? })
    }
}

impl fmt::Display for Srv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.priority, self.weight, self.port, self.target.as_deref().unwrap_or("."))
    }
}

/// Which authorities may issue certificates (RFC 8659). The value needs no escapes between quotes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Caa {
    flags: u8,
    tag: String,
    value: String,
}

as_text!(
    Caa,
    "a CAA record: expected flags, a tag, and up to 255 ASCII characters with no backslash or inner quote, as in 0 issue \"letsencrypt.org\""
);

impl Caa {
    fn read(text: &str) -> Option<Self> {
        let (flags, rest) = number(text)?;
        let (tag, value) = word(rest).filter(|(_, value)| !value.is_empty())?;
        let value = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        let is_tag = tag.len() <= 15 && tag.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte));
        (is_tag && is_plain && value.len() <= 255).then(|| Self {
            flags,
            tag: tag.to_ascii_lowercase(),
            value: value.to_owned(),
        })
    }

    /// The flags, the tag and the value.
    pub fn parts(&self) -> (u8, &str, &str) {
        (self.flags, &self.tag, &self.value)
    }
}

impl fmt::Display for Caa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} \"{}\"", self.flags, self.tag, self.value)
    }
}

/// One record of a forward name. As text, it starts with its type: `MX 10 mail.example.org`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Rdata {
    Address(IpAddr),
    /// Of any length. As text it has no quotes and no escapes.
    Txt(String),
    Mx(Mx),
    Cname(Target),
    Srv(Srv),
    Caa(Caa),
}

as_text!(
    Rdata,
    "a record: expected A, AAAA, MX, CNAME, SRV or CAA and its data with full names, as in MX 10 mail.example.org"
);

impl Rdata {
    fn read(text: &str) -> Option<Self> {
        if let Some(txt) = text.strip_prefix("TXT ") {
            return Some(Self::Txt(txt.to_owned()));
        }
        let (kind, data) = word(text)?;
        Some(match kind.to_ascii_uppercase().as_str() {
            "A" => Self::Address(IpAddr::V4(data.parse().ok()?)),
            "AAAA" => Self::Address(IpAddr::V6(data.parse().ok()?)),
            "MX" => Self::Mx(Mx::read(data)?),
            "CNAME" => Self::Cname(data.parse().ok()?),
            "SRV" => Self::Srv(Srv::read(data)?),
            "CAA" => Self::Caa(Caa::read(data)?),
            _ => return None,
        })
    }

    /// The name of the record's type, such as `AAAA`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Address(IpAddr::V4(_)) => "A",
            Self::Address(IpAddr::V6(_)) => "AAAA",
            Self::Txt(_) => "TXT",
            Self::Mx(_) => "MX",
            Self::Cname(_) => "CNAME",
            Self::Srv(_) => "SRV",
            Self::Caa(_) => "CAA",
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        if let Self::Address(address) = self { Some(*address) } else { None }
    }
}

impl fmt::Display for Rdata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data: &dyn fmt::Display = match self {
            Self::Address(address) => address,
            Self::Txt(text) => text,
            Self::Mx(mx) => mx,
            Self::Cname(target) => target,
            Self::Srv(srv) => srv,
            Self::Caa(caa) => caa,
        };
        write!(f, "{} {data}", self.kind())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_read_as_people_type_them_and_read_back_as_they_print() {
        for (typed, printed) in [
            ("mx  10\tMail.Example.ORG. ", "MX 10 mail.example.org"),
            ("MX 0 .", "MX 0 ."),
            ("cname s1._domainkey.bücher.example.", "CNAME s1._domainkey.xn--bcher-kva.example"),
            ("SRV 0 5 5060 sip.example.org", "SRV 0 5 5060 sip.example.org"),
            ("CAA 128 Issue ca.example; account=7", "CAA 128 issue \"ca.example; account=7\""),
            ("CAA 0 issue \"\"", "CAA 0 issue \"\""),
            ("CAA 0 issuewild \";\"", "CAA 0 issuewild \";\""),
            ("AAAA 2001:DB8::1", "AAAA 2001:db8::1"),
            ("TXT  \"a\" ", "TXT  \"a\" "),
        ] {
            let rdata: Rdata = typed.parse().unwrap();
            assert_eq!((rdata.to_string().as_str(), printed.parse()), (printed, Ok(rdata)));
        }
    }

    #[test]
    fn data_that_is_incomplete_or_could_break_a_zone_file_is_refused() {
        for text in [
            "MX mail.example.org",
            "MX 10 mail",
            "MX 10 192.0.2.1",
            "MX 65536 mail.example.org",
            "MX 10 a.example\n@ NS b.example",
            "CNAME .",
            "CNAME *.example.org",
            "SRV 0 5 sip.example.org",
            "CAA 0 issue \"a\" \"b\"",
            "CAA 0 issue",
            "CAA 0 is-sue a",
            "A 2001:db8::1",
            "NS ns.example.org",
        ] {
            assert!(text.parse::<Rdata>().is_err(), "{text:?}");
        }
    }
}
