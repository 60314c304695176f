//! Names and text from users, checked as they become values.

use std::{fmt, net::Ipv4Addr, ops::Deref, str::FromStr};

use idna::uts46::{AsciiDenyList, DnsLength, Hyphens, Uts46};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most characters in a [`Text`].
pub const MAX_TEXT: usize = 1000;

/// The [`RecordLabel`] of `<customer>.<domain>` itself, or for the operator of the domain.
pub const APEX: &str = "@";

/// Why a name or text was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{shown:?} is not {expected}")]
pub struct BadName {
    shown: String,
    expected: &'static str,
}

macro_rules! checked {
    ($(#[$meta:meta])* $name:ident, $check:ident, $expected:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        $(#[$meta])*
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                let bad = || BadName { shown: text.chars().take(80).collect(), expected: $expected };
                $check(text).map(Self).ok_or_else(bad)
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                text.parse()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked! {
    /// Up to 63 letters, digits, dots, hyphens and underscores, starting with a letter or digit.
    #[schema(example = "ams")]
    Id, id, "an id: expected 1 to 63 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
}

checked! {
    /// A DNS label in lower case.
    #[schema(example = "acme")]
    CustomerId, customer_id,
    "a customer id: expected 1 to 63 lower-case letters, digits and hyphens, with no hyphen at either end"
}

checked! {
    /// A host name. Upper case, a trailing dot and international names are taken, and become lower-case ASCII.
    #[schema(example = "mail.example.org")]
    HostName, host_name,
    "a host name: expected labels of up to 63 letters, digits and inner hyphens, 253 characters in all, the last label not a number"
}

checked! {
    /// One label of a host name.
    #[schema(example = "www")]
    Label, label, "a label: expected up to 63 letters, digits and inner hyphens, and no dot"
}

checked! {
    /// What stands before `<customer>.<domain>`, or for the operator before `<domain>`: one label or several. `@` is that
    /// name itself, and a first label of `*` makes a wildcard.
    #[schema(example = "www")]
    RecordLabel, record_label,
    "a label: expected @, or labels of up to 63 letters, digits, underscores and inner hyphens, the first of which may be *"
}

checked! {
    /// The full name that a record points to. Unlike a host name, it may have underscores.
    Target, target, "a full name such as mail.example.org: expected two or more labels, the last of them not a number"
}

checked! {
    /// 1 to 1,000 characters, with no control characters other than line breaks and tabs.
    Text, text, "usable text: expected 1 to 1000 characters and no control characters"
}

checked! {
    /// An ISO 3166-1 alpha-2 code.
    #[schema(example = "NL")]
    Country, country, "a country code: expected two letters, as in NL"
}

checked! {
    /// An ISO 3166-2 code.
    #[schema(example = "NL-NH")]
    Region, region, "a region code: expected the country, a hyphen and up to three letters or digits, as in NL-NH"
}

checked! {
    /// The name of a Linux network interface.
    InterfaceName, interface_name,
    "an interface name: expected 1 to 15 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
}

fn interface_name(text: &str) -> Option<String> {
    id(text).filter(|name| name.len() <= 15)
}

fn id(text: &str) -> Option<String> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    (plain && text.len() <= 63 && text.starts_with(|first: char| first.is_ascii_alphanumeric()))
        .then(|| text.to_owned())
}

fn customer_id(text: &str) -> Option<String> {
    label(text).filter(|label| label == text)
}

fn ascii(text: &str) -> Option<String> {
    // No name that fits 253 bytes as ASCII is this long, and Punycode takes quadratic time.
    if text.len() > 1024 {
        return None;
    }
    let (deny, hyphens) = (AsciiDenyList::STD3, Hyphens::CheckFirstLast);
    let name = Uts46::new().to_ascii(text.as_bytes(), deny, hyphens, DnsLength::VerifyAllowRootDot).ok()?;
    Some(name.strip_suffix('.').unwrap_or(&name).to_owned())
}

fn host_name(text: &str) -> Option<String> {
    // RFC 1123, 2.1: the last label is what tells a name from an address.
    ascii(text).filter(|name| !name.bytes().rev().take_while(|&b| b != b'.').all(|b| b.is_ascii_digit()))
}

fn label(text: &str) -> Option<String> {
    ascii(text).filter(|name| !name.contains('.'))
}

/// Labels of a host name, or labels with underscores as service names have them (RFC 8552).
fn labels(text: &str) -> Option<String> {
    let underscored = |part: &str| {
        let plain = part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        (plain && part.contains('_') && part.len() <= 63).then(|| part.to_ascii_lowercase())
    };
    let parts = text
        .strip_suffix('.')
        .unwrap_or(text)
        .split('.')
        .map(|part| label(part).or_else(|| underscored(part)));
    Some(parts.collect::<Option<Vec<_>>>()?.join("."))
}

fn record_label(text: &str) -> Option<String> {
    match text.strip_prefix("*.") {
        _ if text == APEX || text == "*" => Some(text.to_owned()),
        Some(rest) => labels(rest).map(|rest| format!("*.{rest}")),
        None => labels(text),
    }
}

fn target(text: &str) -> Option<String> {
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    labels(text)
        .filter(|name| name.len() <= 253 && name.rsplit_once('.').is_some_and(|(_, last)| !is_number(last)))
}

fn text(text: &str) -> Option<String> {
    let text = text.trim();
    let plain = !text.contains(|c: char| c.is_control() && !"\n\r\t".contains(c));
    (plain && (1..=MAX_TEXT).contains(&text.chars().count())).then(|| text.to_owned())
}

fn country(text: &str) -> Option<String> {
    (text.len() == 2 && text.bytes().all(|byte| byte.is_ascii_alphabetic()))
        .then(|| text.to_ascii_uppercase())
}

fn region(text: &str) -> Option<String> {
    let (first, part) = text.split_once('-')?;
    let plain = (1..=3).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    country(first).filter(|_| plain).map(|_| text.to_ascii_uppercase())
}

impl HostName {
    /// The label just below `domain`, if this name lies under it; empty for the domain itself.
    pub fn label_below(&self, domain: &str) -> Option<&str> {
        match self.0.strip_suffix(domain)? {
            "" => Some(""),
            front => front.strip_suffix('.')?.rsplit('.').next(),
        }
    }
}

/// The first label of an address's default name: `203-0-113-10`.
pub fn default_label(address: Ipv4Addr) -> String {
    address.to_string().replace('.', "-")
}

/// The address whose default name starts with `label`.
pub fn default_label_address(label: &str) -> Option<Ipv4Addr> {
    label.replace('-', ".").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_names_become_lower_case_ascii() {
        for (text, expected) in [
            ("Mail.Example.ORG.", "mail.example.org"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("r3---sn.example", "r3---sn.example"),
        ] {
            assert_eq!(&*text.parse::<HostName>().unwrap(), expected);
        }
    }

    #[test]
    fn what_is_no_host_name_is_refused() {
        let (long_label, long_name) = (format!("{}.org", "a".repeat(64)), "abcdefg.".repeat(32) + "org");
        let odd =
            ["", ".", "a..org", "a.org..", "-a.org", "a-.org", "a b.org", "a_b.org", "*.org", "a\n.org"];
        for text in odd.into_iter().chain(["203.0.113.1", "a;b.org", &long_label, &long_name]) {
            assert!(text.parse::<HostName>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn the_label_below_a_domain_is_found_on_label_boundaries() {
        for (name, expected) in [
            ("a.b.acme.gpu.net", Some("acme")),
            ("acme.gpu.net", Some("acme")),
            ("gpu.net", Some("")),
            ("notgpu.net", None),
        ] {
            assert_eq!(name.parse::<HostName>().unwrap().label_below("gpu.net"), expected, "{name}");
        }
    }

    #[test]
    fn a_record_label_can_be_the_apex_a_wildcard_or_deep() {
        for (text, stored) in
            [("@", "@"), ("*", "*"), ("*.EU", "*.eu"), ("API.eu.", "api.eu"), ("_sip._TCP", "_sip._tcp")]
        {
            assert_eq!(&*text.parse::<RecordLabel>().unwrap(), stored);
        }
        for text in ["", "a.*", "*.*", "*a", "a.@", "*.@", "a..b", "a b"] {
            assert!(text.parse::<RecordLabel>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn ids_and_text_have_their_limits() {
        assert!("GPU-01.r2".parse::<Id>().is_ok());
        for text in ["", "..", "a/b", "a b", &"a".repeat(64)] {
            assert!(text.parse::<Id>().is_err(), "{text:?}");
        }
        for text in ["Acme", "acme.", "a.b", "-acme", "bücher"] {
            assert!(text.parse::<CustomerId>().is_err(), "{text:?}");
        }
        for text in [" ", "a\0b", "\u{1b}[2J", &"a".repeat(MAX_TEXT + 1)] {
            assert!(text.parse::<Text>().is_err(), "{text:?}");
        }
    }
}
