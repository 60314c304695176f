use glacis_evidence::Verdict;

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
