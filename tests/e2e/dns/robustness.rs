//! Odd questions and bad manners.

use std::{
    fs,
    io::Write,
    net::{TcpStream, UdpSocket},
};

use anyhow::Result;
use glacis_lab::{DOMAIN, DnsLab, wait_until};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// Section 8 of the RFC: `dig`'s options, what it must print, and what it must not.
const RFC_8906: &[(&str, &[&str], &[&str])] = &[
    ("+noedns soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1"], &["EDNS"]),
    ("+noedns type1000", &["NOERROR", "flags: qr aa;", "ANSWER: 0"], &["EDNS"]),
    ("+noedns +cd soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1"], &["EDNS"]),
    ("+noedns +ad soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1"], &["EDNS"]),
    ("+noedns +zflag soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1"], &["MBZ"]),
    ("+noedns +rec soa", &["NOERROR", "flags: qr aa rd;", "ANSWER: 1"], &["EDNS"]),
    (
        "+noedns +opcode=15 +header-only",
        &["NOTIMP", "RESERVED15", "flags: qr;", "QUERY: 0, ANSWER: 0"],
        &["EDNS"],
    ),
    ("+noedns +tcp soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1"], &["EDNS"]),
    ("+edns=0 soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1", "version: 0, flags:; udp: 1232"], &[]),
    ("+edns=1 soa", &["BADVERS", "flags: qr;", "ANSWER: 0", "version: 0"], &[]),
    ("+ednsopt=100 soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1", "version: 0"], &["OPT=100"]),
    ("+ednsflags=0x40 soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1", "version: 0"], &["MBZ"]),
    ("+edns=1 +ednsflags=0x40 soa", &["BADVERS", "flags: qr;", "ANSWER: 0", "version: 0"], &["MBZ"]),
    ("+edns=1 +ednsopt=100 soa", &["BADVERS", "flags: qr;", "ANSWER: 0", "version: 0"], &["OPT=100"]),
    ("+dnssec +bufsize=512 +ignore dnskey", &["NOERROR", "flags: qr aa;", "version: 0, flags: do;"], &[]),
    ("+dnssec soa", &["NOERROR", "flags: qr aa;", "ANSWER: 1", "version: 0, flags: do;"], &[]),
    ("+edns=1 +dnssec soa", &["BADVERS", "flags: qr;", "ANSWER: 0", "version: 0, flags: do;"], &[]),
    ("+cookie +nsid +expire +subnet=0.0.0.0/0 soa", &["NOERROR", "ANSWER: 1", "(good)", "(\"ams-1\")"], &[]),
];

#[test]
#[ignore = "needs root"]
fn dig_gets_what_rfc_8906_expects() -> Result<()> {
    let lab = DnsLab::start("", "nsid = 'ams-1'", &[])?;
    lab.settle()?;
    for (options, present, absent) in RFC_8906 {
        let line =
            format!("dig -r +noad +norec +nocookie +noednsneg +nocmd @{} {DOMAIN} {options}", DnsLab::NS1);
        let output = lab.host.run(&line)?;
        let as_expected = present.iter().all(|text| output.contains(text))
            && !absent.iter().any(|text| output.contains(text));
        assert!(as_expected, "{options}:\n{output}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn garbage_and_idle_clients_cause_no_growth() -> Result<()> {
    let mut lab = DnsLab::start("", "tcp_connections = 50\ntcp_timeout_seconds = 2", &["203.0.113.0/24"])?;
    lab.settle()?;
    let open_files = |lab: &DnsLab| -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", lab.daemon.id()?))?.count())
    };
    let (mut random, mut sizes, files_at_rest) = (StdRng::seed_from_u64(53), Vec::new(), open_files(&lab)?);
    // The database's pool of connections comes and goes.
    let (files_at_rest, others_are_answered) = (files_at_rest + 20, |lab: &DnsLab| {
        let name = format!("203-0-113-9.{DOMAIN}");
        ["", "+tcp"]
            .iter()
            .try_for_each(|transport| lab.dig.wait_for(&format!("{name} {transport}"), &["203.0.113.9"]))
    });
    for _ in 0..4 {
        let crowd = lab.host.enter(|| {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            for _ in 0..10_000 {
                let mut message =
                    b"\0\x01\0\0\0\x01\0\0\0\0\0\x01\x01a\0\0\x01\0\x01\xc0\x15\xc0\x13".to_vec();
                message.extend((0..random.random_range(0..200)).map(|_| random.random::<u8>()));
                let at = random.random_range(0..message.len());
                message[at] = random.random();
                socket.send_to(&message, DnsLab::SERVER)?;
            }
            // Each announces the longest query that is read, and sends a part of it.
            let stall = |_| {
                TcpStream::connect(DnsLab::SERVER).inspect(|mut stream| drop(stream.write_all(b"\x10\0part")))
            };
            Ok((0..200).map(stall).collect::<Result<Vec<_>, _>>()?)
        })?;
        others_are_answered(&lab)?;
        assert!(open_files(&lab)? <= files_at_rest + 50);
        sizes.push(lab.daemon.memory("RssAnon")?);
        if sizes.len() == 4 {
            wait_until("stalled connections to be closed", || Ok(open_files(&lab)? <= files_at_rest))?;
        }
        drop(crowd);
    }
    assert!(sizes[3] < sizes[0] + 1_000_000, "the daemon grew: {sizes:?}");
    assert!(!lab.daemon.log().contains("panicked"));
    lab.daemon.check_running()
}
