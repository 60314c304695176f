use glacis_model::net::Unit;

use super::*;

const DROP_TEXT: &str = "; Spamhaus DROP List 2026/01/02 - (c) 2026 The Spamhaus Project
; Last-Modified: Fri, 2 Jan 2026 03:04:05 GMT
198.51.100.0/24 ; SBL1
203.0.113.16/28 ; SBL22
";
const DROP_JSON: &str = r#"{"cidr":"198.51.100.0/24","sblid":"SBL1","rir":"arin"}
{"cidr":"203.0.113.16/28","sblid":"SBL22","rir":"apnic"}
{"cidr":"203.0.113.16/28","sblid":"SBL23","rir":"apnic"}
{"type":"metadata","timestamp":1767323045,"size":170,"records":3}
"#;
const FIREHOL: &str = "#
# Source File Date: Fri Jan  2 03:04:05 UTC 2026
# Entries         : 2 subnets, 257 unique IPs
#
198.51.100.0/24
203.0.113.17
";
const TOR: &str = "ExitNode 0011BD2485AD45D984EC4159C88FC066E5E3300E
Published 2026-01-01 20:00:00
ExitAddress 198.51.100.9 2026-01-01 21:00:00
ExitNode 0091174DE56EADD2DBFD61D6B34F2C5FC5B1B2A1
LastStatus 2026-01-02 03:00:00
ExitAddress 203.0.113.17 2026-01-02 03:04:05
";

fn reason(text: &str, address: &str) -> Option<String> {
    parse(text).unwrap().list.reason(Unit::of(address.parse().unwrap()))
}

fn fault(text: &str) -> String {
    parse(text).err().unwrap_or_else(|| panic!("{text:?} was accepted")).0
}

#[test]
fn each_format_gives_its_reason_and_no_expiry_from_its_date() {
    for (text, expected) in
        [(DROP_TEXT, "SBL22"), (DROP_JSON, "SBL22"), (FIREHOL, "line 6 of the list"), (TOR, "a Tor exit")]
    {
        assert_eq!(reason(text, "203.0.113.17").as_deref(), Some(expected));
        assert_eq!(reason(text, "203.0.113.32"), None);
        let parsed = parse(text).unwrap();
        assert!(parsed.expires_at.is_none() && parsed.unread.is_none(), "{text}");
    }
    let expiring = DROP_TEXT.replace("Last-Modified", "Expires");
    assert_eq!(parse(&expiring).unwrap().expires_at, "2026-01-02T03:04:05Z".parse().ok());
}

#[test]
fn no_line_is_skipped_in_silence() {
    assert_eq!(
        reason("192.0.2.1\nSome Net:203.0.113.16-203.0.113.31", "203.0.113.31").as_deref(),
        Some("Some Net")
    );
    assert!(fault("192.0.2.1\ndeny 203.0.113.17").contains("damaged at line 2"));
    assert!(fault(&format!("{{\"ip\":\"203.0.113.17\"}}\n{DROP_JSON}")).contains("damaged at line 1"));
    let unread = parse("192.0.2.1\nbad.example\n\nworse.example").unwrap().unread.unwrap();
    assert_eq!(unread.to_string(), "2 in all, the first being line 2: \"bad.example\"");
}

#[test]
fn a_plain_list_is_read_as_people_write_it() {
    for text in [
        "203.0.113.17",
        "2026 abuse list\n\nIP address;Why\n 203.0.113.17;spam\n;;\nTotal: 1\n",
        "\"ip\",\"why\"\n\"203.0.113.17/32\",\"spam\"\n",
        "id\tip\n1\t192.0.2.1\n2\t203.0.113.17\n",
        "203.000.113.017#spam",
        "203.0.113.17/31 // host bits",
        "203.0.113.10-203.0.113.17",
        "203.0.113.10 - 203.0.113.17",
        "Start\tEnd\tNetmask\n203.0.113.16\t203.0.113.17\t31",
        "::ffff:203.0.113.17",
        "::ffff:0:0/96\n::ffff:203.0.113.16/127",
        "203.0.113.17 # 203.0.113.18 reported it",
    ] {
        assert!(reason(text, "203.0.113.17").is_some(), "{text}");
        assert!(reason(text, "203.0.113.18").is_none(), "{text}");
    }
}

#[test]
fn a_second_address_on_a_line_is_not_taken_for_a_note() {
    for line in ["203.0.113.0 255.255.255.0", "203.0.113.0\t203.0.113.255\t300", "203.0.113.1, 203.0.113.17"]
    {
        assert!(fault(&format!("192.0.2.1\n{line}\n")).starts_with("line 2 has two addresses"), "{line}");
    }
}

#[test]
fn one_ipv6_address_lists_its_64() {
    let text = "2001:db8:0:5::25 spam\u{1b}[2J\n2001:db8:1::/48\n";
    assert_eq!(reason(text, "2001:db8:0:5::").as_deref(), Some("spam [2J"));
    assert!(reason(text, "2001:db8:1:ffff::").is_some());
    assert!(reason(text, "2001:db8:0:6::").is_none());
}

#[test]
fn a_feed_that_cannot_be_trusted_is_refused_whole() {
    for text in [
        "",
        "# retired\n",
        "127.0.0.1\n",
        "0.0.0.0\n::1",
        "<html><h1>Not found</h1></html>",
        r#"{"type":"metadata","records":0}"#,
    ] {
        assert!(fault(text).contains("empty"), "{text}");
    }
    for text in ["0.0.0.0/0", "0.0.0.0/1\n128.0.0.0/2", "::/0", "2000::/4\n3000::/4"] {
        assert_eq!(fault(text), "it lists everything");
    }
    let until = |text: &'static str, end: &str| &text[..text.find(end).unwrap()];
    for text in [
        until(DROP_JSON, r#"{"type""#),
        until(DROP_JSON, "SBL23"),
        until(DROP_TEXT, "8 ; SBL22"),
        until(FIREHOL, "203.0.113.17"),
        until(TOR, "LastStatus"),
        until(TOR, "7 2026-01-02 03:04"),
        "192.0.2.1\n203.0.11",
        "192.0.2.1\n203.0.113.0/",
        "192.0.2.300\n203.0.113.1",
    ] {
        assert!(fault(text).contains("cut off"), "{text}");
    }
}
