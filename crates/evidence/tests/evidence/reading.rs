use glacis_evidence::{Matrix, Verdict, merge, render};
use glacis_model::catalogue::Catalogue;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::samples::{self, TOPO, all, csv, judged, nccl, nvlink, read, xml};

#[test]
fn pasted_text_reads_as_the_clean_text_does() {
    let prompt = "\x1b]0;me@n1: ~\x07\x1b[01;32mme@n1\x1b[00m:~$ nvidia-smi --query-gpu=index,name,uuid --format=csv\n";
    for clean in all() {
        for pasted in [
            clean.replace('\t', "    "),
            clean.replace('\t', "\u{a0}\u{a0}"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\n\n"),
            clean.replace('\n', "\n    "),
            clean.replace('\x1b', ""),
            clean.trim().to_owned(),
            clean.lines().map(|line| format!("0: {line}\n")).collect(),
            clean.lines().map(|line| format!("[1,0]<stdout>:{line}\n")).collect(),
            clean.lines().map(|line| format!("gpu-n1.ams: {line}\n")).collect(),
            format!("\u{feff}{prompt}{clean}me@n1:~$ "),
            format!("Here it is, as asked:\n```\n{clean}```\nThanks, Support\n"),
        ] {
            assert_eq!(read(&pasted), read(&clean), "{pasted}");
        }
        let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(glacis_evidence::read(&wide), Ok(read(&clean)));
    }
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = csv();
    let quoted: String = clean.lines().map(|line| format!("\"{}\"\n", line.replace(", ", "\",\""))).collect();
    let looped = format!("{clean}{clean}");
    for saved in [
        clean.replace(", ", ";"),
        clean.replace(", ", "\t"),
        clean.replace(" MiB,", ".0,"),
        clean.replace("memory.total [MiB]", "Memory Total"),
        quoted,
        looped,
    ] {
        assert_eq!(read(&saved), read(&clean), "{saved}");
    }
}

#[test]
fn a_whole_session_passes_and_no_single_part_does() {
    let session = all().join("me@n1:~$ nvidia-smi\n");
    assert_eq!(judged(&read(&session)).verdict, Verdict::Pass);
    for part in all() {
        assert_eq!(judged(&read(&part)).verdict, Verdict::Unknown, "{part}");
    }
    let saved = serde_json::to_string_pretty(&read(&session)).unwrap();
    assert_eq!(read(&format!("$ glacis-attest collect\n{saved}\n$ ")), read(&session));
}

#[test]
fn saved_evidence_does_not_hide_the_rest_of_a_session() {
    let saved = serde_json::to_string_pretty(&read(&[xml(), TOPO.to_owned(), nvlink()].join("$\n"))).unwrap();
    let slow = nccl(8 << 30, 20.0);
    assert_eq!(judged(&read(&saved)).verdict, Verdict::Pass);
    for session in [format!("{saved}\n{slow}"), format!("{slow}{saved}")] {
        assert_eq!(judged(&read(&session)).verdict, Verdict::Fail, "{session}");
    }
    let error = glacis_evidence::read(format!("{saved}\n{saved}").as_bytes()).unwrap_err().to_string();
    assert!(error.contains("more than one run"), "{error}");
}

#[test]
fn a_matrix_reads_with_headers_run_together_and_cells_left_empty() {
    let names: String = (0..12).map(|index| format!("GPU{index}")).collect();
    let row = |a| {
        format!(
            "GPU{a} {} SYS SYS\n",
            (0..12)
                .map(|b| if a == b {
                    "X "
                } else if a / 2 == b / 2 {
                    "NV4 "
                } else {
                    "PXB "
                })
                .collect::<String>()
        )
    };
    let evidence = read(&format!(
        "{names}NIC11NIC12 CPU Affinity NUMA Affinity\n{}",
        (0..12).map(row).collect::<String>()
    ));
    assert_eq!(Matrix(&evidence).groups().unwrap()[5], [10, 11]);
    assert_eq!((evidence.gpus[11].numa_node, read(TOPO).gpus[1].numa_node), (None, Some(1)));
}

#[test]
fn a_matrix_of_pcie_paths_alone_is_not_taken_for_a_missing_bridge() {
    let pcie_only = format!("{}\nLegend:\n  PIX  = One PCIe bridge\n", TOPO.replace("NV12", "SYS"));
    let error = glacis_evidence::read(pcie_only.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("topo -mp"), "{error}");
    assert_eq!(judged(&read(&format!("{pcie_only}  NV#  = NVLinks\n"))).verdict, Verdict::Fail);
    assert_eq!(read(&format!("{pcie_only}{TOPO}")), read(TOPO));
}

#[test]
fn output_for_some_of_the_gpus_does_not_say_how_many_there_are() {
    let second = read("index, name\n1, NVIDIA A100 80GB PCIe\n");
    assert_eq!((second.gpu_count, judged(&second).verdict), (None, Verdict::Unknown));
}

#[test]
fn what_cannot_be_used_is_refused_with_the_cause() {
    let deep = format!("<nvidia_smi_log>{}</nvidia_smi_log>", "<a>".repeat(100_000));
    for (text, cause) in [
        (xml()[..400].to_owned(), "cut off"),
        (xml().replace("</uuid>", ""), "not valid XML"),
        (xml().replace("81920 MiB", "80 GB"), "GPU 0's memory.total is \"80 GB\""),
        (xml().replace(">2<", ">1<"), "it counts 1 GPUs but describes GPU 1"),
        (xml().replace(">2<", ">4000000000<"), "limit of 64 GPUs"),
        (xml().replace("A100", "&#155;2J"), "control character"),
        (xml().repeat(2), "more than one run"),
        (deep, "nest more than"),
        (csv().replace(", [N/A]", "").replace('\n', "\n\n"), "line 3 has 4 values for 5 columns"),
        (csv().lines().skip(1).collect(), "noheader"),
        (TOPO.replace("GPU1\tNV12\t X ", ""), "the row of GPU1 is missing"),
        (TOPO.replace("NV12", "NVx"), "unknown cell \"NVx\""),
        (TOPO.replace("NV12", "OK"), "topo -p2p"),
        (nvlink().replace("11: 25 GB/s", "11: 2"), "line 13 has neither a speed"),
        (nvlink().replace("25 GB/s", "Replay Errors: 0"), "another `nvidia-smi nvlink` option"),
        (nccl(1 << 30, 9.0).replace("sum", "none"), "other than all-reduce"),
        // sendrecv_perf: eight ranks, yet busbw equals algbw.
        (nccl(1 << 30, 9.0).replace("Rank  1", "Rank  7"), "other than all-reduce"),
        (nccl(1 << 30, 9.0).replacen("n1", "n2", 1), "several hosts"),
        ("NVIDIA-SMI has failed because it couldn't communicate".into(), "an error from nvidia-smi"),
        ("==============NVSMI LOG==============".into(), "save `nvidia-smi -q -x`"),
        (r#"{"payload": "[\"glacis-certificate-1\", \"glacis-evidence-1\"]"}"#.into(), "a certificate"),
        ("{\"format\": \"glacis-evidence-2\"}".into(), "glacis-evidence-1"),
    ] {
        let error = glacis_evidence::read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn inputs_that_disagree_never_pass() {
    let join =
        |texts: &[String]| merge(&texts.iter().map(|text| ("f".to_owned(), read(text))).collect::<Vec<_>>());
    let error = join(&[nvlink(), nvlink().replace("3: 25 GB/s", "3: <inactive>")]).unwrap_err();
    assert!(error.to_string().contains("GPU 0's list of active NVLinks"), "{error}");
    let other_machine = nvlink().replace(&samples::uuid(1), &samples::uuid(9));
    let report = judged(&join(&[xml(), TOPO.to_owned(), other_machine]).unwrap());
    assert_eq!((report.verdict, report.checks[0].name.as_str()), (Verdict::Unknown, "consistency"));
    let pending = xml().replacen("pending>No", "pending>Yes", 1);
    assert_eq!(judged(&join(&[xml(), pending]).unwrap()).verdict, Verdict::Fail);
    let twins = xml().replace(&samples::uuid(1), &samples::uuid(0));
    assert_eq!(judged(&read(&twins)).checks[0].found, "2, but GPUs 0, 1 have one UUID");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 600, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_output_never_panics(kind in 0..6_usize, edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12_usize, "[0-9X ,:\n<>é-]{0,12}"), 1..4)) {
        let saved = || serde_json::to_string(&read(&all().join("$\n"))).unwrap();
        let mut bytes = all().get(kind).cloned().unwrap_or_else(saved).into_bytes();
        for (at, length, text) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + length).min(bytes.len()), text.bytes());
        }
        if let Ok(evidence) = glacis_evidence::read(&bytes) {
            let text = render::machine(&evidence, Catalogue::built_in(), None) + &render::report(&judged(&evidence));
            prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}
