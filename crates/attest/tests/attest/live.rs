//! The real NVML code, against the fake library.

use serde_json::json;

use crate::{
    in_directory, on,
    rig::{H100_SXM, Machine},
};

const A100_SXM: &str =
    "NAME=NVIDIA A100-SXM4-80GB,PCI_ID=0x20B2,MEMORY=81920,GENERATION=4,LINKS=12,SPEED=25000,FABRIC=0";
const H100_PCIE: &str = "NAME=NVIDIA H100 PCIe,PCI_ID=0x2331,SPARE=1,WIRING=direct,GROUP=2,FABRIC=0";
const H200_NVL: &str = "NAME=NVIDIA H200 NVL,PCI_ID=0x233B,MEMORY=143771,WIRING=direct,GROUP=4,FABRIC=0";
const B200: &str = "NAME=NVIDIA B200,PCI_ID=0x2901,MEMORY=183359,SPEED=53125";
const L40S: &str = "NAME=NVIDIA L40S,PCI_ID=0x26B9,MEMORY=46068,GENERATION=4,LINKS=0,WIRING=,FABRIC=0";

/// Checks the H100 board, changed by `settings`.
fn check(machine: &Machine, sku: &str, settings: &str) -> crate::Run {
    on(machine, &format!("{H100_SXM},{settings}"), &format!("check --json --sku {sku}"))
}

#[test]
fn healthy_machines_pass() {
    let machine = Machine::new();
    for (sku, settings) in [
        ("8x-h100-sxm5", ""),
        ("8x-h100-sxm5", "OLD_DRIVER=1,VIRTUALIZATION=1,BAD_ROWS=512"),
        ("8x-h100-sxm5", "WAKING=1,FABRIC_V2=1,POWER_LIMIT=630,TEMPERATURE=88,MARGIN=-1"),
        ("8x-h100-sxm5", "SWITCH_SIGNAL=type"),
        ("8x-h100-sxm5", "SWITCH_SIGNAL=bus_id"),
        ("8x-h100-sxm5", "SWITCH_SIGNAL=count"),
        ("4x-h100-sxm5", "COUNT=4"),
        ("4x-h100-sxm5", "COUNT=4,WIRING=direct,FABRIC=0"),
        ("8x-a100-sxm4-80", A100_SXM),
        ("8x-b200", &format!("{B200},ASLEEP=2:3")),
        ("8x-h100-pcie-nvlink", H100_PCIE),
        ("8x-h100-pcie", H100_PCIE),
        ("8x-h100-pcie", &format!("{H100_PCIE},WIRING=")),
        ("8x-h200-nvl-nvlink", H200_NVL),
        ("10x-l40s", &format!("{L40S},COUNT=10")),
        ("1x-l40s", &format!("{L40S},COUNT=1,ECC_OFF=1,MEMORY=49140")),
    ] {
        let run = check(&machine, sku, settings);
        assert_eq!(run.status, 0, "{sku} {settings}: {:?} {:?}", run.checks("fail"), run.checks("unknown"));
    }
}

#[test]
fn each_fault_of_a_switched_board_fails_with_its_cause() {
    let machine = Machine::new();
    let others = "GPUs 0, 1, 2, 4, 5, 6, 7";
    for (settings, causes) in [
        ("COUNT=7", &["gpu_count: 7: 1 missing"][..]),
        ("LOST=2", &["gpu_count: 8, with GPU 2 lost from the bus"]),
        (
            "DEAD=3:7",
            &[
                &format!("nvlink_topology: NV17 between GPU 3 and {others}"),
                "nvlink_count: GPU 3: 17 up, link 7 inactive",
            ],
        ),
        ("SLOW=6:11", &["nvlink_speed: GPU 6: link 11 at 13.281 GB/s"]),
        (
            "CUT=3",
            &[
                "nvlink_topology: GPU 3 cut off from the others; the groups are [0, 1, 2, 4, 5, 6, 7], [3]",
                "nvlink_count: GPU 3: 0 up",
            ],
        ),
        (
            "NO_P2P=3",
            &["nvlink_topology: GPU 3 cut off from the others; the groups are [0, 1, 2, 4, 5, 6, 7], [3]"],
        ),
        ("WIRING=direct,GROUP=2", &["nvlink_topology: only pairs: [0, 1], [2, 3], [4, 5], [6, 7]"]),
        ("ERRORS=1:4", &["nvlink_errors: GPU 1: 21474836480 on link 4 since the driver was loaded"]),
        ("X8=5,BUSY=1", &["pcie_width: GPU 5: x8"]),
        ("X8=5", &["pcie_width: GPU 5: x8 while idle, so retry under load before you reseat it"]),
        (
            "HOST_GENERATION=4",
            &["pcie_generation: GPUs 0, 1, 2, 3, 4, 5, 6, 7: Gen4: the host holds back a Gen5 card"],
        ),
        ("REMAP_PENDING=4", &["remapped_rows: GPU 4: a remap is pending until the GPU is reset"]),
        ("REMAP_FAILED=0", &["remapped_rows: GPU 0: a remap has failed"]),
        ("BAD_ROWS=513", &["remapped_rows: GPUs 0, 1, 2, 3, 4, 5, 6, 7: 513 uncorrectable remaps"]),
        ("ECC_ERROR=7", &["ecc_errors: GPU 7: 1 uncorrected since the driver was loaded"]),
        ("FABRIC_HEALTH=2", &["fabric: GPUs 0, 1, 2, 3, 4, 5, 6, 7: unhealthy or of limited capacity"]),
        (
            "OLD_DRIVER=1,FABRIC_STATUS=999",
            &["fabric: GPUs 0, 1, 2, 3, 4, 5, 6, 7: the driver answered \"Unknown Error\" for fabric_status"],
        ),
    ] {
        let run = check(&machine, "8x-h100-sxm5", settings);
        assert_eq!(run.checks("fail"), causes, "{settings}");
        assert_eq!((run.status, &run.json()["verdict"]), (1, &json!("fail")), "{settings}");
    }
}

#[test]
fn the_wrong_card_or_bridge_fails_with_its_cause() {
    let machine = Machine::new();
    for (sku, settings, cause) in [
        ("8x-h100-sxm5", H100_PCIE, "NVIDIA H100 PCIe, which is the h100-pcie and not the h100-sxm5"),
        (
            "8x-h100-sxm5",
            "NAME=NVIDIA H800,PCI_ID=0x2324,LINKS=8",
            "NVIDIA H800, an export model of the H100",
        ),
        ("8x-h100-sxm5", "NAME=NVIDIA H20,PCI_ID=0x2329,MEMORY=97871", "NVIDIA H20, an export model"),
        ("8x-h200-sxm", "NAME=NVIDIA H20,PCI_ID=0x2329,MEMORY=97871", "NVIDIA H20, an export model"),
        ("8x-h100-sxm5", "PCI_ID=0x2324", "pci_device_id: GPUs 0, 1, 2, 3, 4, 5, 6, 7: 2324"),
        (
            "8x-a100-sxm4-80",
            &format!("{A100_SXM},NAME=NVIDIA A800-SXM4-80GB,PCI_ID=0x20F3,LINKS=8"),
            "an export model of the A100",
        ),
        (
            "1x-rtx-4090",
            &format!("{L40S},COUNT=1,NAME=NVIDIA GeForce RTX 4090 D,PCI_ID=0x2685,MEMORY=24564"),
            "a cut-down export model of the RTX 4090",
        ),
        ("1x-l40", &format!("{L40S},COUNT=1"), "NVIDIA L40S, which is the l40s and not the l40"),
        ("1x-l40s", &format!("{L40S},COUNT=1,VIRTUALIZATION=2"), "virtualization: GPU 0: a vGPU slice"),
        (
            "2x-h100-pcie-nvlink",
            &format!("{H100_PCIE},COUNT=2,WIRING="),
            "no NVLink between any GPUs: no bridge",
        ),
        ("4x-h100-pcie-nvlink", &format!("{H100_PCIE},COUNT=4,CUT=2"), "GPUs 2, 3 without a bridge"),
        (
            "2x-h100-pcie-nvlink",
            &format!("{H100_PCIE},COUNT=2,NO_P2P=1"),
            "p2p: refused between GPU 0 and GPU 1",
        ),
        ("4x-h200-nvl-nvlink", &format!("{H200_NVL},COUNT=4,GROUP=2"), "only pairs: [0, 1], [2, 3]"),
        ("8x-b200", &format!("{B200},ERRORS=0:17"), "on link 17"),
        ("8x-b200", &format!("{B200},SYMBOL_ERRORS=3:2"), "nvlink_errors: GPU 3: 1 on link 2"),
    ] {
        let run = check(&machine, sku, settings);
        assert!(
            run.checks("fail").iter().any(|line| line.contains(cause)),
            "{cause}: {:?}",
            run.checks("fail")
        );
        assert_eq!(run.status, 1, "{cause}");
    }
}

#[test]
fn what_the_driver_does_not_say_is_unknown() {
    let machine = Machine::new();
    for (settings, unknown) in [
        ("MIG=1", "nvlink_count: GPU 1: not seen"),
        ("LINK_ERROR=6", "nvlink_count: GPU 6: not read, and the driver gave \"Unknown Error\""),
        ("LINK_ERROR=6", "driver_errors: GPU 6: \"Unknown Error\" for nvmlDeviceGetNvLinkState"),
        ("SWITCH_SIGNAL=none", "nvlink_topology: not seen"),
    ] {
        let run = check(&machine, "8x-h100-sxm5", settings);
        assert_eq!(run.status, 3, "{settings}: {:?}", run.checks("fail"));
        assert!(
            run.checks("unknown").contains(&unknown.to_owned()),
            "{settings}: {:?}",
            run.checks("unknown")
        );
    }
}

#[test]
fn a_call_that_hangs_costs_only_its_own_answer() {
    let run =
        on(&Machine::new(), &format!("{H100_SXM},HANG=5"), "check --json --sku 8x-h100-sxm5 --timeout 3");
    assert_eq!(run.status, 3);
    assert_eq!(
        run.checks("unknown"),
        ["nvlink_topology: not seen", "nvlink_count: GPU 5: not seen", "nvlink_speed: GPU 5: not seen"]
    );
    assert!(run.stdout.contains("GPU 5 did not tell the state of its NVLinks within 3 s"), "{}", run.stdout);
}

#[test]
fn a_driver_that_is_missing_or_broken_is_named() {
    let machine = Machine::new();
    for (settings, cause) in [
        ("INIT_ERROR=9", "its kernel module is not loaded"),
        ("INIT_ERROR=18", "differ in version"),
        ("HANG_INIT=1", "NVML did not start within 2 s"),
    ] {
        let run = on(&machine, settings, "check --sku 1x-l4 --timeout 2");
        assert!(run.status == 3 && run.stderr.contains(cause), "{} {}", run.status, run.stderr);
    }
    // A library that cannot be loaded stands in for none, since the host may have a real one.
    machine.write("libnvidia-ml.so.1", "");
    let run = on(&machine, "", "check --json --sku 1x-l4");
    assert!(run.stderr.contains("the NVIDIA driver is not installed here"), "{}", run.stderr);
    assert_eq!((run.status, run.checks("pass"), run.checks("fail")), (3, vec![], vec![]));
}

#[test]
fn saved_evidence_is_judged_the_same_elsewhere() {
    let (machine, settings) = (Machine::new(), format!("{H100_SXM},DEAD=3:7"));
    machine.write("evidence.json", &on(&machine, &settings, "collect").stdout);
    let elsewhere = in_directory(&machine.path(""), "check --sku 8x-h100-sxm5 evidence.json");
    assert_eq!(
        (elsewhere.status, elsewhere.stdout),
        (1, on(&machine, &settings, "check --sku 8x-h100-sxm5").stdout)
    );
}

#[test]
fn the_report_draws_links_bandwidth_and_parallel_sizes() {
    let (machine, settings) = (Machine::new(), format!("{H100_SXM},{H100_PCIE},COUNT=4"));
    let text = on(&machine, &settings, "check --sku 4x-h100-pcie-nvlink").stdout;
    let expected = "\
Links
          GPU0  GPU1  GPU2  GPU3
  GPU0       X  NV12  NODE  NODE
  GPU1    NV12     X  NODE  NODE
  GPU2    NODE  NODE     X  NV12
  GPU3    NODE  NODE  NV12     X

Bandwidth between GPUs, both directions together
  NV12  600 GB/s        0-1 2-3
  PCIe  128 GB/s        0-2 0-3 1-2 1-3

NVLink groups: [0, 1], [2, 3]
Parallel sizes that keep tensor traffic on NVLink
  tensor 2 × pipeline 2
  tensor 1 × pipeline 4
";
    assert!(text.contains(expected) && text.ends_with("PASS: this matches 4x-h100-pcie-nvlink.\n"), "{text}");
    let shown = on(&machine, &settings, "show --json").json();
    assert_eq!(shown["nvlink_groups"], json!([[0, 1], [2, 3]]));
    let gpu = &shown["gpus"][3];
    assert_eq!(
        [&gpu["index"], &gpu["name"], &gpu["memory_mib"]],
        [&json!(3), &json!("NVIDIA H100 PCIe"), &json!(81559)]
    );
}
