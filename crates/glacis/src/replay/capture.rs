//! Reads pcap and pcapng files as Ethernet frames.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use glacis_packet::{
    Captured, Link,
    packet::{Packet, traits},
};
use pcap_file::{
    DataLink,
    pcap::{PcapReader, PcapTsResolution},
    pcapng::{PcapNgReader, blocks::Block},
};

const ETHERNET_HEADER: usize = 14;

pub(super) struct Frame {
    /// Since 1970.
    pub(super) time: Duration,
    pub(super) bytes: Vec<u8>,
    /// On the wire.
    pub(super) length: u32,
}

impl Frame {
    /// Gives a packet of any link type an Ethernet header.
    fn new(link: DataLink, time: Duration, data: &[u8], length: u32) -> Result<Self> {
        let missing = length.saturating_sub(data.len() as u32);
        let by_version = |header: usize| {
            (header, data.get(header).map(|first| if first >> 4 == 6 { [0x86, 0xdd] } else { [0x08, 0x00] }))
        };
        let cooked = |header, at: usize| (header, data.get(at..).and_then(<[u8]>::first_chunk).copied());
        // The upper bits can tell of a checksum at the end of each frame.
        let (header, ether_type) = match DataLink::from(u32::from(link) & 0xffff) {
            DataLink::ETHERNET => cooked(ETHERNET_HEADER, 12),
            DataLink::LINUX_SLL => cooked(16, 14),
            DataLink::LINUX_SLL2 => cooked(20, 0),
            // 12 and 14 are what some systems once wrote for raw IP.
            DataLink::RAW | DataLink::IPV4 | DataLink::IPV6 | DataLink::Unknown(12 | 14) => by_version(0),
            DataLink::NULL | DataLink::LOOP => by_version(4),
            other => bail!("its link type is {other:?}; replay reads Ethernet, Linux cooked and raw IP"),
        };
        let bytes = match (ether_type, data.get(header..)) {
            (Some(ether_type), Some(rest)) => {
                [&[2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2][..], &ether_type, rest].concat()
            }
            _ => Vec::new(),
        };
        Ok(Self { time, length: missing.saturating_add(bytes.len() as u32), bytes })
    }

    pub(super) fn captured(&mut self) -> Captured<'_> {
        Captured { bytes: &mut self.bytes, length: self.length }
    }

    /// `None` for a frame that is not IP.
    pub(super) fn packet(&mut self) -> Option<Packet> {
        let frame = self.captured();
        Packet::parse(&frame, &Link::parse(&frame)?)
    }

    /// Whether the snap length took away a header that the filter reads. If so, more bytes would read differently.
    pub(super) fn lacks_headers(&mut self) -> bool {
        let (held, length) = (self.bytes.len(), self.length as usize);
        if held >= length {
            return false;
        }
        let mut longer = Self { bytes: self.bytes.clone(), ..*self };
        longer.bytes.resize(length.min(held + 64), 0xff);
        let headers = |frame: &mut Self| {
            frame.packet().map(|mut packet| {
                (packet.payload, packet.frame_length) = (0, 0);
                packet.traits &= !traits::PAYLOAD;
                packet
            })
        };
        Link::parse(&self.captured()).is_none() || headers(self) != headers(&mut longer)
    }
}

type Source<'a> = Box<dyn Read + 'a>;

enum Format<'a> {
    Pcap(PcapReader<Source<'a>>),
    PcapNg(PcapNgReader<Source<'a>>),
}

pub(super) struct Capture<'a> {
    format: Format<'a>,
    count: u64,
}

impl<'a> Capture<'a> {
    pub(super) fn open(mut file: impl Read + 'a) -> Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(4).read_to_end(&mut magic)?;
        ensure!(!magic.is_empty(), "it is empty");
        let source: Source = Box::new(std::io::Cursor::new(magic.clone()).chain(file));
        let damaged = "its header is cut off or damaged";
        let format = match magic[..] {
            [0x0a, 0x0d, 0x0d, 0x0a] => Format::PcapNg(PcapNgReader::new(source).context(damaged)?),
            [0xa1, 0xb2, 0xc3, 0xd4]
            | [0xd4, 0xc3, 0xb2, 0xa1]
            | [0xa1, 0xb2, 0x3c, 0x4d]
            | [0x4d, 0x3c, 0xb2, 0xa1] => {
                let reader = PcapReader::new(source).context(damaged)?;
                Frame::new(reader.header().datalink, Duration::ZERO, &[], 0)?;
                Format::Pcap(reader)
            }
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd] | [0xfd, b'7', b'z', b'X'] | [b'P', b'K', 3, 4] => {
                bail!("it is compressed; unpack it first")
            }
            _ => bail!("it is not a pcap or pcapng file, as tcpdump -w and Wireshark write"),
        };
        Ok(Self { format, count: 0 })
    }

    pub(super) fn next_frame(&mut self) -> Result<Option<Frame>> {
        let count = self.count;
        let damaged = || format!("it is cut off or damaged after packet {count}");
        self.count += 1;
        match &mut self.format {
            Format::Pcap(reader) => {
                let header = reader.header();
                // Raw, since real files have packets longer than the snap length that they state.
                let Some(packet) = reader.next_raw_packet().transpose().with_context(damaged)? else {
                    return Ok(None);
                };
                let unit = if header.ts_resolution == PcapTsResolution::MicroSecond { 1000 } else { 1 };
                let time = Duration::from_secs(packet.ts_sec.into())
                    + Duration::from_nanos(u64::from(packet.ts_frac) * unit);
                Frame::new(header.datalink, time, &packet.data, packet.orig_len).map(Some)
            }
            Format::PcapNg(reader) => loop {
                let Some((block, state)) = reader.next_block().transpose().with_context(damaged)? else {
                    return Ok(None);
                };
                let (interface, time, data, length) = match block {
                    Block::EnhancedPacket(block) => {
                        (block.interface_id, block.timestamp, block.data, block.original_len)
                    }
                    Block::Packet(block) => {
                        (block.interface_id.into(), block.timestamp, block.data, block.original_len)
                    }
                    Block::SimplePacket(_) => {
                        bail!("its packets have no times, without which no rate can be judged")
                    }
                    _ => continue,
                };
                let interface = state.interfaces().get(interface as usize).with_context(damaged)?;
                return Frame::new(interface.linktype, time, &data, length).map(Some);
            },
        }
    }
}
