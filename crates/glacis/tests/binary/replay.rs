//! `glacis replay`, on captures that are made here and on real ones.

use std::{env, fs, path::Path, process::Output, time::Duration};

use etherparse::PacketBuilder;
use pcap_file::{
    DataLink,
    pcap::{PcapHeader, PcapPacket, PcapWriter},
    pcapng::{
        PcapNgWriter,
        blocks::{enhanced_packet::EnhancedPacketBlock, interface_description::InterfaceDescriptionBlock},
    },
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::rig::{complaint, glacis};

const MACHINE: [u8; 4] = [203, 0, 113, 9];
const FAR: [u8; 4] = [198, 51, 100, 1];
const ETHERNET: &[u8] = b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02\x08\0";

/// Microseconds into the capture, and an IP packet.
type Timed = (u64, Vec<u8>);

fn udp(from: [u8; 4], from_port: u16, to: [u8; 4], to_port: u16) -> Vec<u8> {
    let mut bytes = Vec::new();
    PacketBuilder::ipv4(from, to, 60).udp(from_port, to_port).write(&mut bytes, &[0xd7; 200]).unwrap();
    bytes
}

/// Mail from the machine, impossible flags to it, and two ordinary packets.
fn mixed() -> Vec<Timed> {
    let (mut mail, mut odd) = (Vec::new(), Vec::new());
    PacketBuilder::ipv4(MACHINE, FAR, 64).tcp(40_000, 25, 1, 1000).syn().write(&mut mail, &[]).unwrap();
    PacketBuilder::ipv4(FAR, MACHINE, 64).tcp(40_000, 80, 1, 1000).syn().fin().write(&mut odd, &[]).unwrap();
    vec![
        (0, mail),
        (10, odd),
        (20, udp([192, 0, 2, 1], 5000, MACHINE, 53)),
        (15, udp(MACHINE, 53, [192, 0, 2, 1], 5000)),
    ]
}

fn time(microseconds: u64) -> Duration {
    Duration::from_secs(1_767_225_600) + Duration::from_micros(microseconds)
}

fn pcap(datalink: DataLink, header: &[u8], snap: usize, packets: &[Timed]) -> Vec<u8> {
    let mut writer =
        PcapWriter::with_header(Vec::new(), PcapHeader { datalink, ..PcapHeader::default() }).unwrap();
    for (at, packet) in packets {
        let frame = [header, packet].concat();
        let packet = PcapPacket::new(time(*at), frame.len() as u32, &frame[..snap.min(frame.len())]).unwrap();
        writer.write_packet(&packet).unwrap();
    }
    writer.into_inner()
}

fn ethernet(packets: &[Timed]) -> Vec<u8> {
    pcap(DataLink::ETHERNET, ETHERNET, 1500, packets)
}

fn pcapng(packets: &[Timed]) -> Vec<u8> {
    let mut writer = PcapNgWriter::new(Vec::new()).unwrap();
    for link in [DataLink::ETHERNET, DataLink::RAW] {
        writer.write_pcapng_block(InterfaceDescriptionBlock::new(link, 0)).unwrap();
    }
    for ((at, packet), interface_id) in packets.iter().zip([0, 1].into_iter().cycle()) {
        let data = [if interface_id == 0 { ETHERNET } else { &[] }, packet].concat();
        let (timestamp, original_len) = (time(*at), data.len() as u32);
        let block = EnhancedPacketBlock {
            interface_id,
            timestamp,
            original_len,
            data: data.into(),
            options: Vec::new(),
        };
        writer.write_pcapng_block(block).unwrap();
    }
    writer.into_inner()
}

fn replay(capture: &[u8], options: &str) -> Output {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, capture).unwrap();
    glacis().arg("replay").arg(file.path()).args(options.split_whitespace()).output().unwrap()
}

fn text(capture: &[u8], options: &str) -> String {
    let output = replay(capture, options);
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn parsed(capture: &[u8], options: &str) -> Value {
    serde_json::from_str(&text(capture, &format!("--json {options}"))).unwrap()
}

fn verdicts(replayed: &Value) -> Vec<String> {
    let words = |packet: &Value| {
        ["direction", "verdict", "reason"].map(|field| packet[field].as_str().unwrap()).join(" ")
    };
    replayed["packets"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn each_packet_gets_a_verdict_and_a_reason() {
    let capture = ethernet(&mixed());
    assert_eq!(
        verdicts(&parsed(&capture, "")),
        [
            "outbound reset smtp",
            "inbound drop tcp_flags",
            "inbound pass no_objection",
            "outbound pass no_objection"
        ]
    );
    assert_eq!(verdicts(&parsed(&capture, "--smtp-open --drops")), ["inbound drop tcp_flags"]);
    let as_the_other = verdicts(&parsed(&capture, "--address 198.51.100.1,2001:db8::1"));
    assert_eq!(
        as_the_other[..3],
        ["inbound pass no_objection", "outbound drop tcp_flags", "other pass other_host"]
    );
    let shown = text(&capture, "");
    for words in [
        "The machine is 203.0.113.9/32, on a 1 Gbit/s port, with port 25 closed.\nThat is a guess",
        "tcp 203.0.113.9:40000 > 198.51.100.1:25, 54 bytes",
        "Packets: 4 read, 2 passed, 2 dropped.",
        "No alarm",
    ] {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn every_format_and_link_type_gives_the_same_result() {
    let (packets, mut cooked, mut cooked2) = (mixed(), [0; 16], [0; 20]);
    (cooked[14], cooked2[0]) = (8, 8);
    let expected = parsed(&ethernet(&packets), "");
    for capture in [
        pcapng(&packets),
        pcap(DataLink::LINUX_SLL, &cooked, 1500, &packets),
        pcap(DataLink::LINUX_SLL2, &cooked2, 1500, &packets),
        pcap(DataLink::RAW, &[], 1500, &packets),
        pcap(DataLink::NULL, &[2, 0, 0, 0], 1500, &packets),
        pcap(DataLink::ETHERNET, ETHERNET, 54, &packets),
    ] {
        assert_eq!(parsed(&capture, ""), expected);
    }
}

#[test]
fn a_packet_whose_headers_were_cut_off_is_not_judged() {
    for (snap, unknown) in [(1, 4), (14, 4), (33, 4), (41, 4), (42, 2), (53, 2)] {
        let summary = &parsed(&pcap(DataLink::ETHERNET, ETHERNET, snap, &mixed()), "")["summary"];
        assert_eq!((&summary["unknown"], &summary["dropped"]), (&json!(unknown), &json!(0)), "{snap}");
    }
}

#[test]
fn a_flood_raises_an_alarm_by_the_captures_own_times() {
    let flood = |spacing: u64| {
        let reply =
            |number: u64| udp([100, 64, (number % 61) as u8, (number % 251) as u8], 123, MACHINE, 4444);
        let years_later = (100_000_000_000_000, reply(0));
        ethernet(
            &(0..20_000)
                .map(|number| (number * spacing, reply(number)))
                .chain([years_later])
                .collect::<Vec<_>>(),
        )
    };
    let fast = flood(50);
    let replayed = parsed(&fast, "--summary");
    let [attack] = &replayed["attacks"].as_array().unwrap()[..] else { panic!("{replayed}") };
    assert_eq!(attack["vectors"], json!(["ntp_reflection"]));
    assert!(attack["rules"][0]["text"].as_str().unwrap().contains("port 123"), "{attack}");
    assert!(attack["ended_at"].as_str().unwrap().starts_with("2026-01-01T00:00:0"), "{attack}");
    assert!(replayed["summary"]["reasons"]["fingerprint"].as_u64().unwrap() > 10_000, "{replayed}");
    assert!(text(&fast, "--summary").contains("Alarm: a flood at the machine (ntp_reflection)"));

    for calm in [parsed(&fast, "--summary --port-gbps 25"), parsed(&flood(1000), "--summary")] {
        assert_eq!((&calm["attacks"], &calm["summary"]["dropped"]), (&json!([]), &json!(0)));
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_cause() {
    let whole = ethernet(&mixed());
    for (file, cause) in [
        (&b""[..], "it is empty"),
        (b"12:00:00 IP 1.2.3.4 > 5.6.7.8", "not a pcap or pcapng file"),
        (b"\x1f\x8b\x08\0", "compressed"),
        (&whole[..10], "its header is cut off"),
        (&pcap(DataLink::IEEE802_11, &[], 1500, &mixed()), "its link type is IEEE802_11"),
    ] {
        let said = complaint(replay(file, ""));
        assert!(said.contains(cause), "{said}");
    }
    for whole in [whole, pcapng(&mixed())] {
        let output = replay(&whole[..whole.len() - 9], "--json");
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["summary"]["packets"], 3);
        assert!(complaint(output).contains("cut off or damaged after packet 3"));
    }
    assert_eq!(parsed(&ethernet(&[]), "")["summary"]["packets"], 0);
}

#[test]
#[ignore = "needs GLACIS_CORPUS"]
fn the_corpus_of_real_captures_passes_with_no_alarm() {
    let mut count = 0;
    for entry in fs::read_dir(Path::new(&env::var_os("GLACIS_CORPUS").unwrap()).join("captures")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "pcap") {
            let replayed = parsed(&fs::read(&path).unwrap(), "--smtp-open --drops");
            assert_eq!(
                (&replayed["packets"], &replayed["attacks"]),
                (&json!([]), &json!([])),
                "{}",
                path.display()
            );
            count += replayed["summary"]["passed"].as_u64().unwrap();
        }
    }
    assert!(count > 1000);
}
