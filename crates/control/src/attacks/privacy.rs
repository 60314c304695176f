//! Keeps other customers out of a lease's attack reports.
//!
//! The far end of a flood can be another machine of the same operator, at any site. Only the API knows every pool,
//! so it is here that a report loses whatever has its far end in one. That is done before the report is stored, which
//! makes it hold for the API, the audit log and the webhook alike.

use std::net::IpAddr;

use glacis_model::rule::Direction;
use glacis_packet::{Captured, Link, packet::Packet};
use glacis_store::Db;
use glacis_wire::api::attack::Figures;
use ipnet::IpNet;

use super::samples::Frames;
use crate::Result;

/// What a rule's text has in place of such an address.
const HIDDEN: &str = "a machine of this provider";

/// The pools of all sites.
pub(super) struct Pools(Vec<IpNet>);

impl Pools {
    pub(super) async fn load(db: &mut Db) -> Result<Self> {
        Ok(Self(db.pool_rows().await?.iter().map(|pool| pool.prefix.net()).collect()))
    }

    fn hold(&self, prefix: IpNet) -> bool {
        self.0.iter().any(|pool| pool.contains(&prefix))
    }

    pub(super) fn hide_in_figures(&self, figures: &mut Figures) {
        let overlaps =
            |network: IpNet| self.hold(network) || self.0.iter().any(|pool| network.contains(pool));
        figures.breakdown.top_networks.retain(|network| !overlaps(network.prefix));
        for rule in &mut figures.rules {
            // An automatic rule names its far end after the word "from".
            let Some((start, rest)) = rule.text.split_once(" from ") else { continue };
            let (word, end) = rest.split_at(rest.find([' ', ',']).unwrap_or(rest.len()));
            let prefix = word.parse().ok().or_else(|| word.parse::<IpAddr>().ok().map(IpNet::from));
            if prefix.is_some_and(|prefix| self.hold(prefix)) {
                rule.text = format!("{start} from {HIDDEN}{end}");
            }
        }
    }

    /// A frame whose far end cannot be read goes too.
    pub(super) fn hide_in_sample(&self, frames: &mut Frames, direction: Direction) {
        frames.retain(|bytes, length| {
            let frame = Captured { bytes: &mut bytes.to_vec(), length };
            Link::parse(&frame).and_then(|link| Packet::parse(&frame, &link)).is_some_and(|packet| {
                let far = if direction == Direction::Inbound { packet.source } else { packet.destination };
                !self.hold(far.to_ip(packet.is_v6()).into())
            })
        });
    }
}
