//! Ethernet addresses.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A unicast Ethernet address. Read with colons, hyphens or Cisco's dots; written with colons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "02:00:5e:10:00:01")]
pub struct Mac([u8; 6]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadMac {
    #[error("{0:?} is not a MAC address: expected six pairs of hexadecimal digits, as in 02:00:5e:10:00:01")]
    Syntax(String),
    #[error("{0} is not the MAC address of one interface: it is multicast or all zeros")]
    NotUnicast(String),
}

impl Mac {
    /// The address in the low 48 bits, if it is one of an interface.
    pub fn from_bits(bits: u64) -> Option<Self> {
        let [_, _, octets @ ..] = bits.to_be_bytes();
        (octets[0] & 1 == 0 && octets != [0; 6]).then_some(Self(octets))
    }

    pub fn octets(self) -> [u8; 6] {
        self.0
    }
}

impl FromStr for Mac {
    type Err = BadMac;

    fn from_str(text: &str) -> Result<Self, BadMac> {
        let syntax = || BadMac::Syntax(text.to_owned());
        let groups: Vec<&str> = text.split([':', '-', '.']).collect();
        let even = groups.iter().all(|group| group.len() * groups.len() == 12);
        let digits = groups.concat();
        if !even || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(syntax());
        }
        let bits = u64::from_str_radix(&digits, 16).map_err(|_| syntax())?;
        Self::from_bits(bits).ok_or_else(|| BadMac::NotUnicast(text.to_owned()))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

impl TryFrom<String> for Mac {
    type Error = BadMac;

    fn try_from(text: String) -> Result<Self, BadMac> {
        text.parse()
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> Self {
        mac.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_one_address() {
        for text in ["02:00:5E:10:00:01", "02-00-5e-10-00-01", "0200.5e10.0001", "02005e100001"] {
            assert_eq!(text.parse::<Mac>().unwrap().to_string(), "02:00:5e:10:00:01");
        }
    }

    #[test]
    fn what_is_no_interface_address_is_refused() {
        for text in ["", "02:00:5e:10:00", "2:0:5e:10:0:1", "+2:00:5e:10:00:01", "02:00:5e:10:00:0g"] {
            assert!(matches!(text.parse::<Mac>(), Err(BadMac::Syntax(_))), "{text}");
        }
        for text in ["ff:ff:ff:ff:ff:ff", "00:00:00:00:00:00"] {
            assert!(matches!(text.parse::<Mac>(), Err(BadMac::NotUnicast(_))), "{text}");
        }
    }
}
