//! How values are kept in the three column types that both databases share.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use glacis_evidence::{Check, PublicKey, Signed, Verdict};
use glacis_model::{
    mac::Mac,
    names::{Country, CustomerId, HostName, Id, Label, Region, Text},
    net::{Family, PoolPrefix, Unit},
    rdata::Rdata,
    rule::{Direction, RuleSpec, Span},
};
use glacis_wire::{
    api::{
        address::{AddressState, SmtpState},
        attack::Figures,
        blocklist::{BlocklistAction, Outcome},
        latency::TargetKind,
        rule::{Ceilings, Suspension},
        token::Role,
        traffic::Drops,
    },
    filter_state::{FormerSalt, Modes},
    router_status::RouterStatus,
    uplink::UplinkLevel,
};
use ipnet::{IpNet, Ipv4Net};
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Histogram, PortState};

/// One cell. A null has a type, because PostgreSQL wants one for each parameter.
#[derive(Clone, Debug)]
pub(crate) enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

pub(crate) trait ToSql {
    const NULL: Value;

    fn to_sql(&self) -> Value;
}

pub(crate) trait FromSql: Sized {
    fn from_sql(value: Value) -> Option<Self>;
}

impl<T: ToSql + ?Sized> ToSql for &T {
    const NULL: Value = T::NULL;

    fn to_sql(&self) -> Value {
        T::to_sql(self)
    }
}

impl<T: ToSql> ToSql for Option<T> {
    const NULL: Value = T::NULL;

    fn to_sql(&self) -> Value {
        self.as_ref().map_or(T::NULL, T::to_sql)
    }
}

impl<T: FromSql> FromSql for Option<T> {
    fn from_sql(value: Value) -> Option<Self> {
        match value {
            Value::Int(None) | Value::Text(None) | Value::Bytes(None) => Some(None),
            value => T::from_sql(value).map(Some),
        }
    }
}

/// Keeps each of the types as `Value::$kind`: `$put` makes the cell, and `$get` reads it or gives `None`.
macro_rules! stored {
    ($kind:ident: $($type:ty),+ => |$value:ident| $put:expr) => {$(
        impl ToSql for $type {
            const NULL: Value = Value::$kind(None);

            fn to_sql(&self) -> Value {
                let $value = self;
                Value::$kind(Some($put))
            }
        }
    )+};
    ($kind:ident: $($type:ty),+ => |$value:ident| $put:expr, |$cell:ident| $get:expr) => {$(
        stored!($kind: $type => |$value| $put);

        impl FromSql for $type {
            fn from_sql(value: Value) -> Option<Self> {
                let Value::$kind(Some($cell)) = value else { return None };
                $get
            }
        }
    )+};
}

stored!(Int: i64 => |number| *number, |cell| Some(cell));
stored!(Int: u8, u16, u32 => |number| i64::from(*number), |cell| cell.try_into().ok());
stored!(Int: u64 => |number| i64::try_from(*number).unwrap_or(i64::MAX), |cell| cell.try_into().ok());
stored!(Int: bool => |flag| i64::from(*flag), |cell| Some(cell != 0));
stored!(Int: Timestamp => |time| time.as_millisecond(), |cell| Timestamp::from_millisecond(cell).ok());
stored!(Int: Family => |family| if *family == Family::V4 { 4 } else { 6 });
stored!(Text: String => |text| text.clone(), |cell| Some(cell));
stored!(Text: str, Id, CustomerId, HostName, Label, Text, Country, Region => |text| text.to_string());
stored!(Text: IpNet, Ipv4Net, PoolPrefix => |value| value.to_string(), |cell| cell.parse().ok());
stored!(Text: Role, SmtpState, AddressState, BlocklistAction, Outcome => |word| word_of(word), |cell| from_word(cell));
stored!(Text: Modes, Vec<Mac>, [u32; 4], [u64; 10], Drops, serde_json::Value => |value| json(value), |cell| serde_json::from_str(&cell).ok());
stored!(Text: PublicKey, Verdict, UplinkLevel => |word| word_of(word), |cell| from_word(cell));
stored!(Text: Signed, Vec<Check>, Vec<String>, Vec<Rdata> => |value| json(value), |cell| serde_json::from_str(&cell).ok());
stored!(Text: Direction, PortState, TargetKind => |word| word_of(word), |cell| from_word(cell));
stored!(Text: Histogram, Span, Figures, RuleSpec, Ceilings, Suspension, RouterStatus, FormerSalt => |value| json(value), |cell| serde_json::from_str(&cell).ok());
stored!(Bytes: Vec<u8> => |bytes| bytes.clone(), |cell| Some(cell));
stored!(Bytes: IpAddr => |address| key(*address), |cell| from_key(cell));
stored!(Bytes: Ipv4Addr => |address| key((*address).into()), |cell| read_key(cell)?.to_ipv4_mapped());
stored!(Bytes: Ipv6Addr => |address| key((*address).into()), |cell| read_key(cell));
stored!(Bytes: Unit => |unit| key(unit.address()), |cell| from_key(cell).map(Unit::of));

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only text as the keys of their maps")
}

/// The name of an enum's variant, as in JSON.
fn word_of(value: &impl Serialize) -> String {
    json(value).trim_matches('"').to_owned()
}

fn from_word<T: DeserializeOwned>(word: String) -> Option<T> {
    serde_json::from_value(word.into()).ok()
}

pub(crate) fn key(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn read_key(key: Vec<u8>) -> Option<Ipv6Addr> {
    <[u8; 16]>::try_from(key).ok().map(Ipv6Addr::from)
}

fn from_key(key: Vec<u8>) -> Option<IpAddr> {
    Some(read_key(key)?.to_canonical())
}
