//! Capture files, through the reader and the judge of `glacis replay`.

#![allow(dead_code, reason = "the modules of `glacis replay` have parts that only its report uses")]

#[path = "../../crates/glacis/src/replay/capture.rs"]
mod capture;
#[path = "../../crates/glacis/src/replay/judge.rs"]
mod judge;
#[path = "../../crates/glacis/src/replay/machine.rs"]
mod machine;

use std::time::Duration;

use pcap_file::{
    DataLink, Endianness,
    pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriter},
    pcapng::{
        PcapNgWriter,
        blocks::{
            enhanced_packet::EnhancedPacketBlock,
            interface_description::{InterfaceDescriptionBlock, InterfaceDescriptionOption},
        },
    },
};

use self::{capture::Capture, judge::Judge, machine::SlotConfig};
use crate::{frames::conversations, site};

/// Setting a judge up takes a hundred times as long as reading a file, so only some lengths of input get one.
const JUDGED_LENGTHS: usize = 256;

pub(crate) fn run(input: &[u8]) -> usize {
    let Ok(capture) = Capture::open(input) else { return 0 };
    let addresses = machine::busiest(capture).iter().map(|unit| unit.prefix()).collect();
    let machine = SlotConfig { addresses, guessed: true, port_gbps: 1, smtp_open: false };
    let is_judged = cfg!(test) || (input.len() / 4).is_multiple_of(JUDGED_LENGTHS);
    let mut judge = is_judged.then(|| Judge::new(&machine).unwrap());

    let (mut capture, mut packets) = (Capture::open(input).unwrap(), 0);
    while let Ok(Some(mut frame)) = capture.next_frame() {
        assert!(frame.bytes.len() <= frame.length as usize, "more was captured than was on the wire");
        packets += usize::from(!frame.lacks_headers() && frame.packet().is_some());
        if let Some(judge) = &mut judge {
            serde_json::to_vec(&judge.judge(frame).unwrap()).unwrap();
        }
    }
    judge.inspect(|judge| drop(judge.attacks()));
    packets
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (v6, endianness) in [(false, Endianness::Little), (true, Endianness::Big)] {
        let packets = conversations(site::machine(0, v6), site::stranger(0, v6)).swap_remove(0);
        let ether_type: &[u8] = if v6 { &[0x86, 0xdd] } else { &[0x08, 0x00] };
        for (link, header) in [
            (DataLink::ETHERNET, [&[2; 12], ether_type].concat()),
            (DataLink::LINUX_SLL, [&[0; 14], ether_type].concat()),
            (DataLink::LINUX_SLL2, [ether_type, &[0; 18]].concat()),
            (DataLink::RAW, Vec::new()),
            (DataLink::NULL, vec![0; 4]),
        ] {
            let frames: Vec<_> =
                packets.iter().map(|(_, packet)| [&header[..], &packet.bytes()].concat()).collect();
            seeds.extend([pcap(link, endianness, &frames), pcapng(link, endianness, &frames)]);
        }
    }
    seeds
}

fn times() -> impl Iterator<Item = Duration> {
    (0..).map(|number| Duration::from_millis(1_800_000_000_000 + number * 70))
}

fn pcap(datalink: DataLink, endianness: Endianness, frames: &[Vec<u8>]) -> Vec<u8> {
    let ts_resolution = match endianness {
        Endianness::Little => PcapTsResolution::MicroSecond,
        Endianness::Big => PcapTsResolution::NanoSecond,
    };
    let header = PcapHeader { datalink, endianness, ts_resolution, ..PcapHeader::default() };
    let mut writer = PcapWriter::with_header(Vec::new(), header).unwrap();
    for (frame, time) in frames.iter().zip(times()) {
        writer.write_packet(&PcapPacket::new(time, frame.len() as u32, &frame[..]).unwrap()).unwrap();
    }
    writer.into_inner()
}

fn pcapng(link: DataLink, endianness: Endianness, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = PcapNgWriter::with_endianness(Vec::new(), endianness).unwrap();
    let mut interface = InterfaceDescriptionBlock::new(link, 65_535);
    interface.options.push(InterfaceDescriptionOption::IfName("eth0".into()));
    interface.options.push(InterfaceDescriptionOption::IfTsOffset(1));
    writer.write_pcapng_block(interface).unwrap();
    for (frame, timestamp) in frames.iter().zip(times()) {
        let (original_len, data) = (frame.len() as u32, frame.into());
        let block =
            EnhancedPacketBlock { interface_id: 0, timestamp, original_len, data, options: Vec::new() };
        writer.write_pcapng_block(block).unwrap();
    }
    writer.into_inner()
}
