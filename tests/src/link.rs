//! A network interface of a lab host.

use std::fs;

use anyhow::{Context, Result};
use nix::{ifaddrs::getifaddrs, sys::socket::LinkAddr};
use serde_json::Value;

use crate::{Host, Mac, wait_until};

#[derive(Clone)]
pub struct Link {
    pub host: Host,
    pub name: String,
}

/// The driver's own count of frames, which owes nothing to the filter's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct XdpCounts {
    pub seen: u64,
    pub dropped: u64,
}

impl Link {
    pub(crate) fn new(host: Host, name: &str) -> Self {
        Self { host, name: name.to_owned() }
    }

    /// Creates this interface and `peer` as the ends of a veth pair, and brings them up.
    pub fn cable(&self, peer: &Self) -> Result<()> {
        peer.host.require_isolation()?;
        let (name, peer_name, peer_host) = (&self.name, &peer.name, peer.host.id());
        self.host.ip(&format!("link add name {name} type veth peer name {peer_name} netns {peer_host}"))?;
        for end in [self, peer] {
            // With VLAN offload, veth carries a tag beside the frame, where XDP cannot see it.
            end.features("rxvlan off txvlan off rx-vlan-stag-hw-parse off tx-vlan-stag-hw-insert off")?;
            end.set("up")?;
        }
        // The kernel notices the carrier in the background, and drops frames until it has.
        wait_until("the cable's carrier", || Ok(self.is_up()? && peer.is_up()?))
    }

    /// `ip link set`.
    pub fn set(&self, settings: &str) -> Result<()> {
        self.host.ip(&format!("link set dev {} {settings}", self.name))
    }

    /// `ethtool -K`.
    pub fn features(&self, settings: &str) -> Result<()> {
        self.host.require_isolation()?;
        self.host.run(&format!("ethtool -K {} {settings}", self.name)).map(drop)
    }

    /// Adds an address, written with its prefix length.
    pub fn add_address(&self, address: &str) -> Result<()> {
        self.host.ip(&format!("address replace {address} dev {}", self.name))
    }

    /// Switches segmentation and coalescing. With them off, the host sees each packet as it is on the wire.
    pub fn set_offloads(&self, on: bool) -> Result<()> {
        let (state, segments) = if on { ("on", 65535) } else { ("off", 1) };
        self.features(&format!("tso {state} gso {state} gro {state}"))?;
        // TCP builds large segments even without offloads, unless the device forbids it.
        self.set(&format!("gso_max_segs {segments}"))
    }

    /// Limits what the interface sends, with 10 ms of queue.
    pub fn shape(&self, megabits: u32) -> Result<()> {
        self.host.require_isolation()?;
        // The bucket holds 4 ms, a tick of a 250 Hz kernel, and at least one large segment.
        let burst = (u64::from(megabits) * 500).max(70_000);
        let tbf = format!("tbf rate {megabits}mbit burst {burst} latency 10ms");
        self.host.run(&format!("tc qdisc replace dev {} root {tbf}", self.name)).map(drop)
    }

    /// Drops the arriving frames that match an nftables expression, after XDP and before any [`Counter`](crate::Counter).
    pub fn shed(&self, expression: &str) -> Result<()> {
        self.host.require_isolation()?;
        let name = &self.name;
        let chain = format!("type filter hook ingress device {name:?} priority -500; {expression} drop;");
        let rules = format!("table netdev shed {{ chain {name} {{ {chain} }}; }}");
        self.host.output(["nft", &rules])?.success().map(drop)
    }

    /// Has one core do the work for all that arrives, whichever core sent it.
    pub fn steer_to(&self, core: usize) -> Result<()> {
        self.host.require_isolation()?;
        let mask = format!("{:x}{}", 1_u32 << (core % 32), ",0".repeat(core / 32));
        self.host.enter(|| {
            let queues = fs::read_dir(format!("/sys/class/net/{}/queues", self.name))?.flatten();
            let mut paths = queues
                .filter(|queue| queue.file_name().to_string_lossy().starts_with("rx-"))
                .map(|queue| queue.path().join("rps_cpus"));
            paths.try_for_each(|path| {
                fs::write(&path, &mask).with_context(|| format!("could not write {}", path.display()))
            })
        })
    }

    pub fn mac(&self) -> Result<Mac> {
        self.packet_address()?.addr().map(Mac).context("the interface has no MAC address")
    }

    /// The id of the program attached in native XDP mode.
    pub fn xdp_program(&self) -> Result<Option<u64>> {
        const NATIVE: u64 = 1;
        let xdp = &self.show()?["xdp"];
        Ok(xdp["prog"]["id"].as_u64().filter(|_| xdp["mode"] == NATIVE))
    }

    /// What veth or virtio-net has counted for the interface's XDP programs.
    pub fn xdp_counts(&self) -> Result<XdpCounts> {
        let statistics = self.host.run(&format!("ethtool -S {}", self.name))?;
        let sum = |name: &str| -> Result<u64> {
            // Each queue has a line, with its number. Newer virtio-net drivers add one with the total.
            let queues = statistics.lines().filter(|line| !line.trim_start().starts_with("rx_xdp"));
            let values = queues.filter_map(|line| line.split_once(name));
            let sum = values.map(|(_, value)| value.trim().parse::<u64>()).reduce(|a, b| Ok(a? + b?));
            Ok(sum.with_context(|| format!("ethtool printed no {name}\n{statistics}"))??)
        };
        Ok(XdpCounts { seen: sum("_xdp_packets:")?, dropped: sum("_xdp_drops:")? })
    }

    /// How many frames the XDP program of this veth has sent back out, by the driver's count.
    pub fn xdp_sent_back(&self) -> Result<u64> {
        let statistics = self.host.run(&format!("ethtool -S {}", self.name))?;
        let values = statistics.lines().filter_map(|line| line.split_once("_xdp_tx:"));
        values.map(|(_, value)| Ok(value.trim().parse::<u64>()?)).sum()
    }

    pub(crate) fn packet_address(&self) -> Result<LinkAddr> {
        self.host.enter(|| {
            getifaddrs()?
                .filter(|entry| entry.interface_name == self.name)
                .find_map(|entry| entry.address?.as_link_addr().copied())
                .with_context(|| format!("{} has no interface {}", self.host.name(), self.name))
        })
    }

    fn is_up(&self) -> Result<bool> {
        Ok(self.show()?["operstate"] == "UP")
    }

    fn show(&self) -> Result<Value> {
        let json = self.host.run(&format!("ip -json link show dev {}", self.name))?;
        Ok(serde_json::from_str::<Value>(&json)?[0].take())
    }
}
