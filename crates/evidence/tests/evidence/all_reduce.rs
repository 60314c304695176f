use glacis_evidence::{Scope, Verdict, judge};
use glacis_model::catalogue::Catalogue;

use crate::samples::{judged, nccl, read};

fn verdict(text: &str) -> Verdict {
    judged(&read(text)).checks.into_iter().find(|check| check.name == "all_reduce").unwrap().verdict
}

#[test]
fn low_bandwidth_fails_only_where_the_message_size_cannot_explain_it() {
    for (bytes, busbw, expected) in [
        (8 << 30, 193.0, Verdict::Pass),
        (8 << 30, 190.0, Verdict::Fail),
        (1 << 30, 185.0, Verdict::Unknown),
        (1 << 30, 170.0, Verdict::Fail),
        (128 << 20, 170.0, Verdict::Unknown),
        (128 << 20, 21.0, Verdict::Fail),
        (1 << 20, 21.0, Verdict::Unknown),
    ] {
        assert_eq!(verdict(&nccl(bytes, busbw)), expected, "{busbw} GB/s at {bytes}");
    }
    assert_eq!(judged(&read(&nccl(8 << 30, 21.0))).verdict, Verdict::Fail);
}

#[test]
fn wrong_results_fail_at_any_speed() {
    assert_eq!(verdict(&nccl(8 << 30, 230.0).replace("0 OK", "4 FAILED")), Verdict::Fail);
}

#[test]
fn a_good_run_does_not_hide_a_bad_one() {
    assert_eq!(verdict(&(nccl(8 << 30, 20.0) + &nccl(8 << 30, 230.0))), Verdict::Fail);
}

#[test]
fn a_launcher_prefix_and_a_missing_device_list_do_no_harm() {
    let text = nccl(8 << 30, 230.0);
    let lines = text.lines().filter(|line| !line.contains("Rank"));
    assert_eq!(verdict(&lines.map(|line| format!("0: {line}\n")).collect::<String>()), Verdict::Pass);
}

#[test]
fn each_launchers_tags_are_passed_over_wherever_they_stand() {
    let clean = nccl(8 << 30, 230.0);
    for tag in
        ["[0]", "[0] ", "[1,0]<stdout>:", "[n1:42]<stdout>: ", " 0: ", "n1: ", "[rank0]:", "[pod/nccl/main] "]
    {
        // A row is printed in pieces, and a launcher tags each piece.
        let tagged =
            clean.lines().map(|line| format!("{tag}{}\n", line.replace("  10.0", &format!(" {tag} 10.0"))));
        assert_eq!(read(&tagged.collect::<String>()), read(&clean), "{tag}");
    }
    for tag in ["bench-1  | ", "(worker, rank=0, pid=7) ", "2026-01-05T10:00:00.1Z "] {
        assert_eq!(
            read(&clean.lines().map(|line| format!("{tag}{line}\n")).collect::<String>()),
            read(&clean),
            "{tag}"
        );
    }
    let by_rank = clean.lines().enumerate().map(|(at, line)| format!("[{}]{line}\n", at % 2));
    assert_eq!(read(&by_rank.collect::<String>()), read(&clean));
}

#[test]
fn a_ring_passes_with_a_hint_and_a_card_with_no_published_floor_can_fail() {
    let catalogue = Catalogue::built_in();
    for (sku, busbw, verdict, hint) in [
        ("8x-h100-sxm5", 480.0, Verdict::Pass, false),
        ("8x-h100-sxm5", 365.0, Verdict::Pass, true),
        ("8x-h200-sxm", 365.0, Verdict::Pass, true),
        ("8x-h100-sxm5", 300.0, Verdict::Fail, false),
        ("8x-b200", 680.0, Verdict::Pass, false),
        ("8x-b200", 450.0, Verdict::Fail, false),
    ] {
        let rates = format!("9 {} {busbw} 0", busbw / 1.75);
        let text = format!(
            "# size count type redop root time algbw busbw\n8589934592 2 float sum -1 {rates} {rates}\n"
        );
        let report = judge(&read(&text), catalogue.sku(sku).unwrap(), catalogue, Scope::Gpus);
        let check = report.checks.iter().find(|check| check.name == "all_reduce").unwrap();
        assert_eq!((check.verdict, check.found.contains("NVLink SHARP")), (verdict, hint), "{sku} {busbw}");
    }
}

#[test]
fn a_run_that_crashes_fails_and_one_that_cannot_start_is_refused_with_the_cause() {
    let crash = "node1: Test CUDA failure common.cu:1005 'uncorrectable NVLink error detected'\n";
    assert_eq!(verdict(&(nccl(8 << 30, 230.0) + crash)), Verdict::Fail);
    let refusal =
        glacis_evidence::read(b"node1: Test CUDA failure common.cu:61 'out of memory'\n").unwrap_err();
    assert!(refusal.to_string().contains("out of memory"), "{refusal}");
}
