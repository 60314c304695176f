//! What `glacis explain` shows of where the router has found a lease's machine.

use std::fmt;

use glacis_model::mac::Mac;
use glacis_packet::whereabouts::station::{CONFIRMED, CURRENT, IDENTIFIES, SHARED};
use serde::Serialize;

use crate::{kernel::tables::Tables, sync::whereabouts::record::Learnt};

#[derive(Debug, Serialize)]
pub struct LearntView {
    /// Where the routes and neighbours have the lease now.
    pub macs: Vec<LearntMac>,
    /// Where the lease was before, and may still send from.
    pub earlier_macs: Vec<Mac>,
    /// A VLAN that the machine has to itself.
    pub own_vlan: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct LearntMac {
    pub mac: Mac,
    /// Whether frames from it count as this machine's on the strength of what was learnt.
    pub identifies: bool,
    /// It is a gateway that is not known to be the machine, or other leases are there too.
    pub shared: bool,
}

impl LearntView {
    pub(crate) fn of(tables: &Tables, slot: u32) -> Self {
        let Learnt { stations, vlan, own_link } = Learnt::read(tables, slot);
        let mut view =
            Self { macs: Vec::new(), earlier_macs: Vec::new(), own_vlan: (own_link != 0).then_some(vlan) };
        for (station, mac) in
            stations.iter().filter_map(|station| Some((station, Mac::from_bits(station.mac())?)))
        {
            if station.has(CURRENT) {
                view.macs.push(LearntMac {
                    mac,
                    identifies: station.has(IDENTIFIES),
                    shared: station.has(SHARED),
                });
            } else if station.has(CONFIRMED) {
                view.earlier_macs.push(mac);
            }
        }
        view
    }
}

impl fmt::Display for LearntView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.macs.is_empty() {
            writeln!(f, "The router's routes and neighbours do not say where it is.")?;
        }
        for LearntMac { mac, identifies, shared } in &self.macs {
            let remark = match (identifies, shared) {
                (true, _) => ", and frames from there count as its machine's",
                (_, true) => ", which is a gateway or has other leases too",
                _ => "",
            };
            writeln!(f, "The router reaches it at {mac}{remark}.")?;
        }
        for mac in &self.earlier_macs {
            writeln!(f, "It was at {mac} before.")?;
        }
        self.own_vlan.map_or(Ok(()), |vlan| writeln!(f, "It has VLAN {vlan} to itself."))
    }
}
