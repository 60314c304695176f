//! Reads what each uplink has carried: arrivals from the filter's own count, and departures from the interfaces'
//! statistics, since XDP sees nothing that is sent.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use glacis_wire::counters::Volume;

use crate::{
    error::{Doing, Error},
    interface::{Roles, Uplink},
    kernel::{arrivals::ArrivalsPin, devices::Device},
};

/// Listing thousands of VLAN devices holds the kernel's lock on the interfaces, so it is done only this often.
const LIST_VLANS_EVERY_MS: u64 = 10_000;

/// The kernel's cumulative counts for one uplink, as far as they could be read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub arrived: Option<Volume>,
    /// The index of the device that has counted what was sent, and that count.
    pub sent: Option<(u32, Volume)>,
    /// The speed of the whole interface, in bits a second.
    pub link_bps: Option<u64>,
}

#[derive(Default)]
pub(super) struct Counters {
    devices: Vec<Device>,
    listed_at: Option<u64>,
}

impl Counters {
    /// `folder` holds the maps that are in use.
    pub(super) fn read(
        &mut self,
        folder: &Path,
        interfaces: &BTreeMap<String, Roles>,
        now: u64,
    ) -> Result<BTreeMap<Uplink, Reading>, Error> {
        let statistics = fs::read_to_string("/proc/net/dev").doing(|| "read /proc/net/dev".to_owned())?;
        let sent = sent_by_device(&statistics);
        let mut readings = BTreeMap::new();
        for (name, roles) in interfaces {
            let Some(pin) = ArrivalsPin::of(folder, name, roles) else { continue };
            if matches!(roles, Roles::ByVlan(_))
                && self.listed_at.is_none_or(|at| now - at > LIST_VLANS_EVERY_MS)
            {
                (self.devices, self.listed_at) = (Device::all()?, Some(now));
            }
            // An interface can be missing, and its map with it. The attachments' status says so.
            let (arrivals, index) = (pin.open().ok(), attribute(name, "ifindex"));
            let link_bps = attribute::<u32>(name, "speed").filter(|mbps| *mbps > 0);
            for uplink in roles.uplinks(name) {
                let reading = Reading {
                    arrived: arrivals.as_ref().and_then(|arrivals| arrivals.read(uplink.vlan).ok()),
                    sent: index.and_then(|index| sent_on(&uplink, index, &self.devices, &sent)),
                    link_bps: link_bps.map(|mbps| u64::from(mbps) * 1_000_000),
                };
                readings.insert(uplink, reading);
            }
        }
        Ok(readings)
    }
}

/// A link that is down has no speed, and some virtual ones have -1.
fn attribute<T: std::str::FromStr>(interface: &str, name: &str) -> Option<T> {
    fs::read_to_string(format!("/sys/class/net/{interface}/{name}")).ok()?.trim().parse().ok()
}

/// After a device's name, `/proc/net/dev` has eight columns for what it received, and then the bytes and packets sent.
fn sent_by_device(statistics: &str) -> HashMap<&str, Volume> {
    let devices = statistics.lines().filter_map(|line| {
        let (name, columns) = line.split_once(':')?;
        let mut numbers = columns.split_whitespace().skip(8).map(|number| number.parse().ok());
        Some((name.trim(), Volume { bytes: numbers.next()??, packets: numbers.next()?? }))
    });
    devices.collect()
}

/// `index` is that of the uplink's interface.
fn sent_on(
    uplink: &Uplink,
    index: u32,
    devices: &[Device],
    sent: &HashMap<&str, Volume>,
) -> Option<(u32, Volume)> {
    let mut vlans = devices.iter().filter(|device| device.vlan.is_some() && device.parent == Some(index));
    match uplink.vlan {
        None => Some((index, *sent.get(uplink.interface.as_str())?)),
        // No device counts the untagged frames alone, and what the VLANs' devices leave over is too inexact.
        Some(0) if vlans.next().is_some() => None,
        Some(0) => Some((index, *sent.get(uplink.interface.as_str())?)),
        vlan => {
            let device = vlans.find(|device| device.vlan == vlan)?;
            Some((device.index, *sent.get(device.name.as_str())?))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_vlan_has_sent_is_read_from_its_device() {
        let sent = sent_by_device(
            "Inter-|   Receive                                                |  Transmit
              face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
              bond0: 1 2 0 0 0 0 0 0 9000 9 0 0 0 0 0 0
            transit:123456789012 2 0 0 0 0 0 0 5000 5 0 0 0 0 0 0
              other: 1 2 0 0 0 0 0 0 7000 7 0 0 0 0 0 0",
        );
        let devices = [("other", 8, 3), ("transit", 7, 2)].map(|(name, index, parent)| Device {
            name: name.to_owned(),
            index,
            vlan: Some(10),
            parent: Some(parent),
            ..Device::default()
        });
        let read = |vlan, devices| {
            let uplink = Uplink { interface: "bond0".to_owned(), vlan };
            sent_on(&uplink, 2, devices, &sent).map(|(index, volume)| (index, volume.bytes, volume.packets))
        };
        assert_eq!(read(Some(10), &devices), Some((7, 5000, 5)));
        assert_eq!(read(None, &devices), Some((2, 9000, 9)));
        assert_eq!([read(Some(20), &devices), read(Some(0), &devices)], [None, None]);
        assert_eq!(read(Some(0), &devices[..1]), Some((2, 9000, 9)));
    }
}
