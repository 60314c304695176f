use glacis_import::Hints;
use glacis_wire::api::import::{Remark, Row};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::{assert_faults, parse, rows, shown};

const CLEAN: &str = "\
site,machine,sku,port speed,vlan,macs,next hops,customer,lease start,address,ptr,port 25
ams,n1,1x-l40s,10,101,02:00:5e:10:00:01 02:00:5e:10:00:02,192.0.2.7 fe80::7,acme,2025-03-01,203.0.113.10,mail.example.org,open
ams,n1,,,,,,,,2001:db8:0:5::/64,,
";

#[test]
fn each_column_is_read() {
    let expected = json!([
        {
            "site": "ams", "machine": "n1", "sku": "1x-l40s", "port_gbps": 10, "vlan": 101,
            "macs": ["02:00:5e:10:00:01", "02:00:5e:10:00:02"], "next_hop4": "192.0.2.7", "next_hop6": "fe80::7",
            "customer": "acme", "lease_start": "2025-03-01T00:00:00Z",
            "address": "203.0.113.10", "ptr": "mail.example.org", "smtp": "open",
        },
        {"site": "ams", "machine": "n1", "address": "2001:db8:0:5::"},
    ]);
    assert_eq!(rows(&parse(CLEAN)), expected);
}

#[test]
fn a_file_as_people_save_it_reads_as_the_clean_one() {
    let (header, body) = CLEAN.split_once('\n').unwrap();
    let quoted: String = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    for saved in [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " | "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', ",,\n\n,,,\n"),
        CLEAN.replace(",,", ",—,"),
        CLEAN.replace(",10,101,", ",10 Gbit/s,101.0,").replace("2025-03-01", "2025/03/01 01:00:00+01:00"),
        CLEAN.replace("acme", "ACME").replace("open", "Yes").replace("mail.example.org", "Mail.Example.org."),
        quoted.replace("\",\"", "\", \""),
        quoted,
        format!("{}\n{body}", header.to_uppercase().replace(' ', "_")),
        format!("\u{feff}Site,,,\n\"Machine list, March\"\n\n{CLEAN}# the end\n"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("{header}\n{CLEAN}Total,,,10,101\n"),
        format!("```csv\n{CLEAN}#ams,n9\n```\n"),
        CLEAN.replace(",101,", ",1.01E+02,").replace("2025-03-01", "01.03.2025"),
        CLEAN.replace("2025-03-01", "1 Mar 2025"),
    ] {
        assert_eq!(rows(&parse(&saved)), rows(&parse(CLEAN)), "{saved}");
    }
    let wide: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(rows(&glacis_import::read("", &wide, &Hints::default())), rows(&parse(CLEAN)));
}

#[test]
fn a_row_can_hold_both_families_and_leave_its_site_to_a_hint() {
    let hints = Hints { site: "fra".parse().ok(), ..Hints::default() };
    let parsed = glacis_import::read(
        "",
        b"machine,sku,ipv4,ipv6,ptr,rack\nn1,1x-l4,192.0.2.1,2001:db8::/64,a.example,7",
        &hints,
    );
    let expected = json!([
        {"site": "fra", "machine": "n1", "sku": "1x-l4", "address": "192.0.2.1", "ptr": "a.example"},
        {"site": "fra", "machine": "n1", "sku": "1x-l4", "address": "2001:db8::"},
    ]);
    assert_eq!(rows(&parsed), expected);
    assert_eq!(shown(&parsed.notes), ["1:6 the column \"rack\" is not known, and is left out"]);
}

#[test]
fn a_fault_has_its_line_and_column() {
    assert_faults(&[
        ("Title\n\nmachine,note,vlan\n\nn1,\"a\nb\",1\n\n\nn2,,x\n", "9:3 vlan: \"x\" is not a number"),
        (
            "machine,lease start\nn1,01/02/2025",
            "2:2 lease_start: \"01/02/2025\" is not a date with the year first",
        ),
        ("machine,address\nn1,203.0.113.8/29", "2:2 address: 203.0.113.8/29 is a network"),
        ("machine,address\nn1,203.0.113.010", "2:2 address: \"203.0.113.010\" is not an IP address"),
        ("address,port 25\n192.0.2.1 192.0.2.2,open", "2:1 address: a PTR and port 25 belong to one address"),
        ("machine,next hops\nn1,192.0.2.1;192.0.2.2", "2:2 next_hops: a machine has one next hop"),
        ("machine,vlan\n#REF!,1", "2:1 machine: \"#REF!\" is not an id"),
        ("machine,vlan\nn1,1.000", "2:2 vlan: \"1.000\" is not a number"),
        ("machine,note\nn1,a, b", "2:3 the header has only 2 columns"),
        ("machine,note\nn1,\"a\nn2,b\n", "2:2 a quote opens here and is never closed"),
        ("machine,note\nn1,a\n# old,\"a\nn2,b\n", "3:2 a quote opens here and is never closed"),
        ("machine,ip,address\nn1,,", "1:3 column 2 gives the address already"),
    ]);
    assert_eq!(parse(&format!("machine,vlan\n{}", "n1,x\n".repeat(1000))).faults.len(), 50);
    let remark = Remark { row: 1, field: "address".into(), detail: "no".into() };
    assert_eq!(shown(&[parse(&format!("\n{CLEAN}")).locate(remark)]), ["4:10 address: no"]);
}

#[test]
fn a_columns_dates_settle_the_order_of_day_and_month() {
    let file = |dates: [&str; 2]| format!("machine,start\nn1,{}\nn2,{}\n", dates[0], dates[1]);
    let expected = rows(&parse(&file(["2025-04-02 14:30", "2025-03-14"])));
    for dates in [
        ["02/04/2025 14:30", "14/03/2025"],
        ["4/2/2025 2:30 PM", "3/14/2025"],
        ["02-04-2025 14:30:00", "14-03-2025"],
    ] {
        assert_eq!(rows(&parse(&file(dates))), expected, "{dates:?}");
    }
    for (dates, why) in [
        (["02/04/2025", "03/03/2025"], "no date in its column shows"),
        (["14/03/2025", "03/14/2025"], "has both"),
    ] {
        assert!(parse(&file(dates)).faults[0].detail.contains(why), "{dates:?}");
    }
}

#[test]
fn every_column_and_row_that_is_left_out_is_named() {
    let parsed = parse("Our machines\nmachine,vlan,rack,\nn1,7,,spare\n,,12,\n#n2,8\n#n3,9\nn4,,,spare\n");
    let notes = [
        "1:1 all above the header in line 2 is left out, from \"Our machines\" on",
        "2:3 the column \"rack\" is not known, and is left out",
        "3:4 this column has no header, and is left out",
        "4:1 this row has nothing in the columns that are read, and is left out",
        "5:1 the comment that starts here is left out",
    ];
    assert_eq!(shown(&parsed.notes), notes);
}

#[test]
fn a_row_cannot_multiply_its_addresses_by_its_names() {
    let addresses: String = (0..10_000).map(|n| format!("198.18.{}.{} ", n / 256, n % 256)).collect();
    let labels: String = (0..10_000).map(|n| format!("h{n} ")).collect();
    let parsed = parse(&format!("machine,address,records\nn1,{addresses},{labels}\n"));
    assert!(shown(&parsed.faults)[0].starts_with("2:2 address: repeating the other cells"));
    assert_eq!(parsed.rows.len(), 1);
    let parsed = parse(&format!("address,note\n{addresses},routers\n"));
    assert_eq!((parsed.rows.len(), parsed.faults.len()), (10_000, 0));
}

#[test]
fn the_export_of_an_empty_glacis_imports() {
    assert_eq!(rows(&parse(&glacis_import::write(&[]))), json!([]));
}

fn with_txt(txt: &str) -> Row {
    Row { customer: "acme".parse().ok(), txt: Some(txt.to_owned()), ..Row::default() }
}

#[test]
fn spaces_around_a_text_are_guarded() {
    for (txt, cell) in [(" ", "' '"), (" =1+1", "' =1+1"), ("\u{a0}@A1", "'\u{a0}@A1"), ("a ", "'a '")] {
        let text = glacis_import::write(&[with_txt(txt)]);
        assert!(text.contains(&format!(",{cell},")), "{text}");
        assert_eq!(parse(&text).rows, [with_txt(txt)]);
    }
}

fn with_note(note: &str) -> Row {
    Row {
        customer: "acme".parse().ok(),
        customer_name: note.parse().ok(),
        note: note.parse().ok(),
        ..Row::default()
    }
}

#[test]
fn a_formula_is_exported_as_text() {
    for (note, cell) in
        [("=1+1", "'=1+1"), ("@SUM(A1)", "'@SUM(A1)"), ("-2", "'-2"), ("+2", "'+2"), ("a;=1", "\"a;=1\"")]
    {
        let text = glacis_import::write(&[with_note(note)]);
        assert!(text.ends_with(&format!(",{cell}\n")), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 400, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_survives_an_export(note in "[-='\"#,;|@ \n\tan/é—]{0,6}") {
        let rows = [with_note(&note), with_note("last")];
        prop_assert_eq!(parse(&glacis_import::write(&rows)).rows, rows);
    }

    #[test]
    fn any_txt_survives_an_export(txt in "[-='\"#,; \u{a0}\u{200b}\u{feff}a]{1,5}") {
        let rows = [with_txt(&txt)];
        prop_assert_eq!(parse(&glacis_import::write(&rows)).rows, rows);
    }

    #[test]
    fn a_damaged_file_never_panics(kind in 0..3_usize, at: prop::sample::Index, length in 0..9_usize, text in "[0-9\",;(){}$\\\\. \né-]{0,6}") {
        let mut bytes = [CLEAN, crate::zone::ZONE, crate::ipam::PREFIXES][kind].as_bytes().to_vec();
        let at = at.index(bytes.len());
        bytes.splice(at..(at + length).min(bytes.len()), text.bytes());
        let parsed = glacis_import::read("", &bytes, &Hints::default());
        prop_assert!(!(parsed.rows.is_empty() && parsed.serials.is_empty() && parsed.faults.is_empty()));
    }
}

#[test]
fn a_label_that_stands_for_an_empty_cell_survives_an_export() {
    for labels in [json!(["null"]), json!(["null", "www"])] {
        let rows = [serde_json::from_value(json!({"address": "203.0.113.7", "records": labels})).unwrap()];
        assert_eq!(parse(&glacis_import::write(&rows)).rows, rows);
    }
}
