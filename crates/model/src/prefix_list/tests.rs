use super::*;

/// The prefixes of all the lines, or the first refusal.
fn read(text: &str) -> Result<String, BadLine> {
    let (mut reader, mut entries) = (Reader::default(), Vec::new());
    for line in text.lines() {
        match reader.line(line)? {
            Line::Entry(entry, _) => entries.push(entry),
            Line::Entries(more) => entries.extend(more),
            _ => {}
        }
    }
    Ok(entries.into_iter().flat_map(Entry::prefixes).map(|net| net.to_string()).collect::<Vec<_>>().join(" "))
}

#[test]
fn every_spelling_of_a_range_gives_the_same_prefix() {
    for text in [
        "192.0.2.8/29",
        "192.000.002.008/29 ; padded",
        "192.0.2.8-192.0.2.15",
        "192.0.2.8 – 192.0.2.15 # typed",
        "192.000.002.008 - 192.000.002.015 , 000 , Some Net",
        "::ffff:192.0.2.8/125",
        "192.0.2.8 to 192.0.2.15",
        "192.0.2.8 -> 192.0.2.15",
        "192.0.2.8 /29",
        "192.0.2.8 / 29 // spaced",
        "network,mask\n192.0.2.8,29",
        "ip;name;cidr\n192.0.2.8;Some Net;29",
        "Some Net, Inc: east:192.0.2.8-192.0.2.15",
        "3rd Street:192.0.2.8 - 192.0.2.15",
        "Start\tEnd\tName\n192.0.2.8\t192.0.2.15\tSome Net",
        "End,Name,Start\n192.0.2.15,Some Net,192.0.2.8",
        "prefix,start,end\n192.0.2.8/29,2026-01-01,2026-02-01",
        "Listed from May to June\n192.0.2.8/29",
        "id;ip_from;ip_to\n7;192.0.2.8;192.0.2.15",
        "# First IP,Last IP\n\"192.0.2.8\",\"192.0.2.15\"",
        "192.0.2.8\t192.0.2.15\t29\t300",
    ] {
        assert_eq!(read(text).as_deref(), Ok("192.0.2.8/29"), "{text}");
    }
    assert_eq!(read("192.0.2.1-192.0.2.3").as_deref(), Ok("192.0.2.1/32 192.0.2.2/31"));
}

#[test]
fn a_named_range_keeps_its_name() {
    let line = Reader::default().line("Some Net:192.0.2.8-192.0.2.15");
    assert!(matches!(line, Ok(Line::Entry(_, "Some Net"))), "{line:?}");
}

#[test]
fn a_line_with_an_address_is_never_taken_for_words() {
    for text in [
        "Some Net:192.0.2.8-192.0.2",
        "Some Net:192.0.2.15-192.0.2.8",
        "deny from 192.0.2.8",
        "http://192.0.2.8/payload",
        "block [2001:db8::1]",
        "192.0.2.8 - 192.0.2",
        "192.0.2.8 - 15",
        "192.0.2.8 /33",
        "192.0.2.15 - 192.0.2.8",
        "192.0.2.8 192.0.2.300",
        "192.0.2.300,192.0.2.8",
        "start,end\n192.0.2.15,192.0.2.8",
        "start,end\n192.0.2.8,192.0",
    ] {
        assert!(matches!(read(text), Err(BadLine::Damaged(_))), "{text}: {:?}", read(text));
    }
    assert_eq!(read("7,192.0.2.8,192.0.2.15,Some Net"), Err(BadLine::Ambiguous));
}
