//! Sites in network namespaces, for the end-to-end tests, the benchmarks and `make run`.
//!
//! The lab knows Glacis only as an outside program does: by its binary, its HTTP API and its packets.
//! [`Lab`] is one site with the daemon running; larger networks are put together from the same parts.

mod api;
mod cores;
mod corpus;
mod counter;
mod daemon;
mod delay;
mod dig;
mod dns;
mod drill;
mod fleet;
mod flood;
mod frame;
mod guest;
mod host;
mod iperf;
mod lab;
mod link;
mod process;
mod reflection;
mod site;
mod tcp;
mod wait;
mod wire;

pub use api::{Api, Lease, Reply, includes, text};
pub use corpus::{Recorded, captures};
pub use counter::{Count, Counter};
pub use daemon::{Daemon, Version, glacis_binary};
pub use delay::DelayLine;
pub use dig::{Answer, Dig};
pub use dns::{DnsLab, Peer};
pub use drill::{CALM, CASES, Calm, Case, Family, Outcome, PROMISE, Quiet, Setting};
pub use fleet::{Authority, Control, Drill, Fleet, Node, Operator, Postgres, Recovery, Summary};
pub use flood::{FLOODS, Flood};
pub use frame::{Ethernet, Extension, Mac, Packet, Segment};
pub use guest::{Cable, Debian, Driver, Guest, Kernel, in_guest, report};
pub use host::Host;
pub use iperf::{Download, Received};
pub use lab::{DOMAIN, Lab, Tenant, api_config, create_site};
pub use link::{Link, XdpCounts};
pub use process::{Output, Process};
pub use reflection::Reflection;
pub use site::{Internet, Machine, Router, Site};
pub use tcp::{Connection, Greeter, connect};
pub use wait::{DEADLINE, wait_for, wait_until, wait_within};
pub use wire::{Pace, Sent, Tap, Wire};
