//! Changing packets: a template, and a program that writes a new machine and flow into it before each run.
//!
//! The program computes every field from a counter in the frame's padding, so it takes no room in the caches.
//! It leaves the checksums stale, which neither filter reads.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    ops::Range,
};

use aya::programs::Xdp;
use glacis_lab::Packet;

use crate::{
    bpf::{Assembler, Caller, Op, Register, Width},
    site::{frame, machine, stranger},
};

/// More flows than a benchmark sends packets, so that each packet has a new source.
pub(crate) const ENDLESS: Range<u32> = 1 << 30..1 << 31;

const MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];
/// Remote hosts are scattered over 32.0.0.0/3, or over 4,096 /32s of 2a00::/12. No frame leaves the test run.
const REMOTE_V4: u64 = 0x2000_0000;
const REMOTE_V6: u64 = 0x2a00 << 48;
const REMOTE_V6_BITS: u64 = 0x000f_00ff_ffff_ffff;

const STEP: Register = Register(4);
const POSITION: Register = Register(5);
const HASH: Register = Register(6);
const FIELD: Register = Register(7);

/// The remote host of a flow, as the program computes it.
pub(crate) fn remote(flow: u32, v6: bool) -> IpAddr {
    let product = u64::from(flow).wrapping_mul(MULTIPLIERS[0]);
    let hash = (product ^ product >> 32).wrapping_mul(MULTIPLIERS[1]);
    if v6 {
        Ipv6Addr::from_bits(u128::from(REMOTE_V6 | hash & REMOTE_V6_BITS) << 64 | u128::from(hash)).into()
    } else {
        Ipv4Addr::from_bits((REMOTE_V4 | hash >> 35) as u32).into()
    }
}

/// One end of a flow.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    Machine,
    Remote,
}

#[derive(Clone)]
pub(crate) struct Traffic {
    pub v6: bool,
    /// Makes the template from its source and destination. It may replace the server's port.
    pub packet: fn(SocketAddr, SocketAddr) -> Packet,
    pub source: End,
    /// The end whose port differs from flow to flow. The other has port 443.
    pub client: End,
    pub machines: Range<u32>,
    /// A flow's number decides its remote host and its port. The machines share the flows out evenly.
    pub flows: Range<u32>,
    /// The flows take turns in a scattered order, or else by number.
    pub scattered: bool,
    /// TCP's sequence and acknowledgement numbers differ from packet to packet.
    pub advances: bool,
    /// Takes the place of every flow's remote host.
    pub only_remote: Option<IpAddr>,
    /// All headers are written anew for each packet, for a path that turns the frame round.
    pub restores: bool,
}

impl Traffic {
    /// The same path, with one packet over and over.
    pub(crate) fn hot(&self) -> Self {
        let first = |range: &Range<u32>| range.start..range.start + 1;
        Self { machines: first(&self.machines), flows: first(&self.flows), advances: false, ..self.clone() }
    }

    /// After this many packets, a power of two, every flow has had one.
    pub(crate) fn period(&self) -> u32 {
        (self.flows.len() as u32).next_power_of_two()
    }

    /// Loads the stepping program in front of `program`.
    pub(crate) fn feeding(&self, program: &Xdp, frags: bool) -> Feed {
        let near = (machine(0, self.v6), 443).into();
        let far = (self.only_remote.unwrap_or(stranger(0, self.v6)), 443).into();
        let (from, to) = if self.source == End::Machine { (near, far) } else { (far, near) };
        let mut template = frame(&(self.packet)(from, to));
        template.resize(template.len().next_multiple_of(8), 0);

        let mut code = Assembler::new(template.len() + 4);
        if self.restores {
            for (index, word) in template.as_chunks().0.iter().enumerate() {
                code.constant(Op::Move, FIELD, u64::from_ne_bytes(*word)).store(
                    Width::Eight,
                    index * 8,
                    FIELD,
                );
            }
        }
        code.load(Width::Four, STEP, template.len());
        code.register(Op::Move, FIELD, STEP).constant(Op::Add, FIELD, 1);
        code.store(Width::Four, template.len(), FIELD);
        self.choose_flow(&mut code);
        self.write_addresses(&mut code);
        self.write_transport(&mut code, &template);
        Feed { caller: code.calling(program, frags), template }
    }

    /// From `STEP`, computes its `POSITION` in the period and the flow's `HASH`.
    fn choose_flow(&self, code: &mut Assembler) {
        let (mask, bits) = (u64::from(self.period() - 1), u64::from(self.period().ilog2()));
        code.register(Op::Move, POSITION, STEP).constant(Op::And, POSITION, mask);
        if self.scattered {
            // Each step is a permutation of the period, and together they leave no stride to prefetch by.
            for multiplier in MULTIPLIERS {
                code.constant(Op::Multiply, POSITION, multiplier & mask).constant(Op::And, POSITION, mask);
                fold(code, POSITION, bits / 2 + 1);
            }
        }
        self.scale(code, HASH, &self.flows);
        code.constant(Op::Multiply, HASH, MULTIPLIERS[0]);
        fold(code, HASH, 32);
        code.constant(Op::Multiply, HASH, MULTIPLIERS[1]);
    }

    /// Sets `to` as far into `range` as `POSITION` is into the period.
    fn scale(&self, code: &mut Assembler, to: Register, range: &Range<u32>) {
        code.register(Op::Move, to, POSITION).constant(Op::Multiply, to, range.len() as u64);
        code.constant(Op::ShiftRight, to, self.period().ilog2().into()).constant(
            Op::Add,
            to,
            range.start.into(),
        );
    }

    fn write_addresses(&self, code: &mut Assembler) {
        let (source, destination) = if self.v6 { (22, 38) } else { (26, 30) };
        let (near, far) =
            if self.source == End::Machine { (source, destination) } else { (destination, source) };
        self.scale(code, FIELD, &self.machines);
        // The machines' addresses, or their /64s, are consecutive.
        let (first, width) = match machine(0, self.v6) {
            IpAddr::V4(address) => (address.to_bits().into(), Width::Four),
            IpAddr::V6(address) => ((address.to_bits() >> 64) as u64, Width::Eight),
        };
        code.constant(Op::Add, FIELD, first).store_big_endian(width, near, FIELD);
        if self.only_remote.is_some() {
            return;
        }
        code.register(Op::Move, FIELD, HASH);
        if self.v6 {
            code.store_big_endian(width, far + 8, FIELD).register(Op::Move, FIELD, HASH);
            code.constant(Op::And, FIELD, REMOTE_V6_BITS).constant(Op::Or, FIELD, REMOTE_V6);
        } else {
            code.constant(Op::ShiftRight, FIELD, 35).constant(Op::Or, FIELD, REMOTE_V4);
        }
        code.store_big_endian(width, far, FIELD);
    }

    fn write_transport(&self, code: &mut Assembler, template: &[u8]) {
        let start = if self.v6 { 54 } else { 34 };
        let ports = u64::from(u32::from_be_bytes(std::array::from_fn(|at| template[start + at])));
        let shift = if self.client == self.source { 16 } else { 0 };
        // The client's port is one of the upper 32,768.
        code.register(Op::Move, FIELD, HASH).constant(Op::ShiftRight, FIELD, 20).constant(
            Op::And,
            FIELD,
            0x7fff,
        );
        code.constant(Op::ShiftLeft, FIELD, shift);
        code.constant(Op::Or, FIELD, ports & !(0xffff << shift) | 0x8000 << shift);
        code.store_big_endian(Width::Four, start, FIELD);
        if self.advances {
            code.register(Op::Move, FIELD, STEP).constant(Op::Multiply, FIELD, 0x0001_0001_0000_0001);
            code.register(Op::Add, FIELD, HASH).store_big_endian(Width::Eight, start + 4, FIELD);
        }
    }
}

/// `value ^= value >> shift`.
fn fold(code: &mut Assembler, value: Register, shift: u64) {
    code.register(Op::Move, FIELD, value).constant(Op::ShiftRight, FIELD, shift).register(
        Op::Xor,
        value,
        FIELD,
    );
}

/// One kind of traffic, on its way into one program.
pub(crate) struct Feed {
    caller: Caller,
    template: Vec<u8>,
}

impl Feed {
    /// Sends the packets with these numbers, and returns the nanoseconds that each took.
    pub(crate) fn send(&self, steps: Range<u32>) -> u32 {
        self.caller.run(&[&self.template[..], &steps.start.to_ne_bytes()].concat(), steps.len() as u32)
    }
}
