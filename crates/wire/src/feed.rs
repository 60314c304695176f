//! The numbered state that nodes follow.
//!
//! A feed is a set of entries, each under a key. A node asks for what came after its [`Cursor`] and gets one
//! batch as newline-delimited JSON: a [`Line::Begin`], any number of puts and deletes, and a [`Line::End`].
//! A batch without its end was cut off and is discarded. Nodes store the same lines on disk.
//!
//! | Route | Entries |
//! |---|---|
//! | `GET /v1/feeds/dns` | [`DnsEntry`](crate::dns_state::DnsEntry) |
//! | `GET /v1/feeds/sites/{site}` | [`FilterEntry`](crate::filter_state::FilterEntry) |
//!
//! Both take a [`FeedQuery`]. A site that does not exist yet has an empty feed.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::IntoParams;

/// The version of the lines below, on the wire and in a node's files.
pub const FORMAT: u32 = 1;

/// One piece of desired state.
pub trait Entry: Serialize + DeserializeOwned + Send + 'static {
    /// What a later put replaces and a delete removes.
    type Key: Serialize + DeserializeOwned + Send + 'static;

    fn key(&self) -> Self::Key;
}

/// A position in the feed, written `<epoch>-<number>`. Numbers compare only within one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cursor {
    /// Drawn when a database is created or restored, and when a standby of it is promoted.
    pub epoch: u64,
    pub number: u64,
}

impl Cursor {
    /// Whether this is `earlier`, or a state that came after it with no change lost.
    pub fn follows(self, earlier: Self) -> bool {
        self.epoch == earlier.epoch && self.number >= earlier.number
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a cursor: expected a hexadecimal epoch, a hyphen and a number")]
pub struct BadCursor(String);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.epoch, self.number)
    }
}

impl FromStr for Cursor {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let parse = || {
            let (epoch, number) = text.split_once('-')?;
            Some(Self { epoch: u64::from_str_radix(epoch, 16).ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| BadCursor(text.to_owned()))
    }
}

impl TryFrom<String> for Cursor {
    type Error = BadCursor;

    fn try_from(text: String) -> Result<Self, BadCursor> {
        text.parse()
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

/// The query string of a feed request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FeedQuery {
    /// What the node has applied, which this request also acknowledges. A missing, pruned or foreign
    /// cursor gets a snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(value_type = Option<String>)]
    pub after: Option<Cursor>,
    /// Seconds to hold the request while there is nothing new; then an empty batch is sent.
    #[serde(default)]
    pub wait: u32,
    /// The node's name. The API remembers how far each named node has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// One line of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line<E, K> {
    Begin {
        format: u32,
        /// Where the node stands once it has applied the batch.
        cursor: Cursor,
        /// The batch replaces all that the node holds.
        snapshot: bool,
    },
    Put(E),
    Delete(K),
    End {
        /// How many puts and deletes the batch had.
        count: u64,
    },
}

/// A line of the feed whose entries are `E`.
pub type LineOf<E> = Line<E, <E as Entry>::Key>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_survives_its_text_form() {
        let cursor = Cursor { epoch: u64::MAX, number: 7 };
        assert_eq!(cursor.to_string(), "ffffffffffffffff-7");
        assert_eq!("ffffffffffffffff-7".parse::<Cursor>().unwrap(), cursor);
        for bad in ["", "7", "x-7", "1-", "1--2"] {
            assert!(bad.parse::<Cursor>().is_err(), "{bad}");
        }
    }
}
