//! Output that people published from real machines.

use std::{collections::BTreeSet, env, fs, path::PathBuf};

use serde_json::json;

use crate::{in_directory, rig::Run};

/// A file, the SKU that it is held against, and what must come of it: `+` before the start of a check that
/// passes, `?` one that is unknown, `-` each one that fails, and `!` before part of a refusal.
const CASES: &str = "
csv-1xh100-idle-1.csv | 4x-h100-sxm5 | -gpu_count: 1: 3 missing | +gpu_model | +gpu_memory | +pcie_generation | +fabric
csv-1xh100-mig-idle-1.csv | 4x-h100-sxm5 | -gpu_count | ?mig: on | ?remapped_rows
csv-1xh200-idle-1.csv | 4x-h200-sxm | -gpu_count | +gpu_model | +pci_device_id | +gpu_memory
csv-1xl40s-idle-1.csv | 1x-l40s | +pcie_generation: Gen4 | +pcie_width | ?virtualization
csv-1xl40s-load-1.csv | 1x-l40s | +pcie_generation: Gen4 | +remapped_rows
nccl-8xa100-allreduce-1.txt | 8x-a100-sxm4-40 | +all_reduce: 235.26 GB/s at 8192 MiB over 8 GPUs
nccl-8xa100-allreduce-1.txt | 8x-h100-sxm5 | -gpu_model | -all_reduce: 235.26
nccl-8xa100-allreduce-2.txt | 8x-a100-sxm4-80 | +all_reduce: 231.72 GB/s at 1024 MiB
nccl-8xa100-alltoall-1.txt | 8x-a100-sxm4-40 | !nccl-tests, for a collective other than all-reduce
nccl-h100-mpi-prefix-1.txt | 8x-h100-sxm5 | +all_reduce: 483.05 GB/s at 16384 MiB over 8 GPUs | ?gpu_count
nvlink-1xh100-1.txt | 4x-h100-sxm5 | -gpu_count | +nvlink_count: 18 up | +nvlink_speed: 26.562
nvlink-1xh100-mig-1.txt | 4x-h100-sxm5 | -gpu_count | ?nvlink_count | ?mig: on
nvlink-1xh200-1.txt | 4x-h200-sxm | -gpu_count | +gpu_model | +nvlink_count: 18 up
nvlink-1xl40s-1.txt | 1x-l40s | +gpu_count | +gpu_model
nvlink-1xrtx2080s-no-bridge-1.txt | 2x-rtx-a6000-nvlink | -gpu_count | -gpu_model | -nvlink_count: GPU 0: 0 up
nvlink-7xv100-inactive-fault-1.txt | 8x-v100-sxm2-32 | -gpu_count: 7 | -nvlink_count: GPU 3: 4 up, links 3, 5 inactive; GPUs 4, 6
nvlink-8xa100-nvswitch-1.txt | 8x-a100-sxm4-80 | +nvlink_count: 12 up | +nvlink_speed: 25 GB/s | ?nvlink_topology
p2p-8xh100-1.txt | 8x-h100-sxm5 | !it is the output of `nvidia-smi topo -p2p`
qx-0gpu-no-devices-1.txt | 2x-l4 | -gpu_count: 0: 2 missing
qx-1xh100-nvl-1.xml | 1x-h100-nvl | PASS
qx-1xl4-vgpu-1.xml | 1x-l4 | -gpu_model | -gpu_memory | -virtualization: GPU 0: a vGPU slice | +pci_device_id | ?pcie_width
qx-2xb200-vm-1.xml | 4x-b200 | -gpu_count: 2 | +gpu_memory | +pcie_generation | +fabric
qx-2xh100-pcie-1.xml | 2x-h100-pcie | PASS
qx-2xh100-pcie-1.xml | 2x-h100-pcie-nvlink | ?nvlink_topology | ?nvlink_count
qx-2xl40s-ecc-off-1.xml | 2x-l40s | PASS
qx-4xa100-pcie-80gb-1.xml | 4x-a100-pcie-80 | PASS
qx-4xa100-pcie-80gb-1.xml | 4x-a100-sxm4-80 | -gpu_model | -pci_device_id
qx-4xgb300-1.xml | 4x-gb300 | +pcie_generation: Gen6 | +fabric
qx-4xh100-vm-1.xml | 4x-h100-sxm5 | +virtualization | +fabric
qx-4xl40s-x16-1.xml | 4x-l40s | PASS
qx-4xl40s-x8-1.xml | 4x-l40s | -pcie_width: GPUs 0, 1, 2, 3: x8
qx-4xrtxpro6000-1.xml | 4x-rtx-pro-6000 | PASS
qx-4xv100s-one-x8-fault-1.xml | 4x-v100s | -pcie_width: GPU 2: x8
qx-8xa100-sxm4-40gb-1.xml | 8x-a100-sxm4-40 | +gpu_memory | ?nvlink_count
qx-8xa100-sxm4-40gb-1.xml | 8x-a100-sxm4-80 | -gpu_model | -pci_device_id | -gpu_memory
qx-8xa100-sxm4-80gb-1.xml | 8x-a100-sxm4-80 | +gpu_model | +remapped_rows
qx-8xb200-nvswitch-1.xml | 8x-b200 | +gpu_memory | +fabric
qx-8xh100-gen4host-1.xml | 8x-h100-sxm5 | -pcie_generation: GPUs 0, 1, 2, 3, 4, 5, 6, 7: Gen4: the host holds back a Gen5 card
qx-8xh100-nvswitch-1.xml | 8x-h100-sxm5 | +pcie_generation | +fabric
qx-8xh200-nvswitch-1.xml | 8x-h200-sxm | +gpu_model | +fabric
qx-8xl4-gen3host-1.xml | 8x-l4 | -pcie_generation: GPUs 0, 1, 2, 3, 4, 5, 6, 7: Gen3
qx-8xv100-sxm2-32gb-1.xml | 8x-v100-sxm2-32 | +remapped_rows | +ecc_errors
qx-a100-sxm4-mig-1.xml | 4x-a100-sxm4-80 | +gpu_count: 4 | ?gpu_memory: GPUs 1, 2, 3: not seen | ?mig: GPU 0: on
topo-1xh100-ansi-1.txt | 1x-h100-pcie | +gpu_count | ?gpu_model
topo-2gpu-nv2-bridge-1.txt | 2x-rtx-a6000-nvlink | -nvlink_topology: NV2 between GPU 0 and GPU 1 | -nvlink_count
topo-2xrtx6000ada-pcie-1.txt | 2x-rtx-6000-ada | +gpu_count
topo-2xrtx6000ada-pcie-1.txt | 2x-rtx-a6000-nvlink | -nvlink_topology: no NVLink between any GPUs: no bridge | -nvlink_count
topo-4xa100-pcie-pairs-1.txt | 4x-a100-pcie-80-nvlink | +nvlink_topology: [0, 1], [2, 3] | +nvlink_count
topo-4xa100-pcie-pairs-1.txt | 4x-a100-sxm4-80 | -nvlink_topology: only pairs: [0, 1], [2, 3]
topo-4xrtx6000ada-pcie-1.txt | 4x-rtx-6000-ada | +gpu_count
topo-8xa100-nvswitch-1.txt | 8x-a100-sxm4-80 | +nvlink_topology | +nvlink_count: 12 up
topo-8xa800-nvswitch-1.txt | 8x-a100-sxm4-80 | -nvlink_topology: NV8 between each two | -nvlink_count
topo-8xh100-nvswitch-1.txt | 8x-h100-sxm5 | +nvlink_topology | +nvlink_count: 18 up
topo-8xh100-nvswitch-2.txt | 8x-h100-sxm5 | +nvlink_topology
topo-8xh20-nvswitch-1.txt | 8x-h100-sxm5 | +nvlink_topology | ?gpu_model
topo-8xv100-cubemesh-1.txt | 8x-v100-sxm2-16 | +nvlink_topology | +nvlink_count: 6 up
topo-8xv100-cubemesh-2.txt | 8x-v100-sxm2-16 | +nvlink_topology | +nvlink_count: 6 up
";

const V100S: &str = "[[card]]\nid = 'v100s'\nname = 'Tesla V100S-PCIE-32GB'\npci_device_id = '1DF6'\n\
    memory_mib = 32768\npcie_generation = 3\n";

fn directory() -> PathBuf {
    PathBuf::from(env::var_os("GLACIS_CORPUS").expect("GLACIS_CORPUS is not set")).join("gpu")
}

fn run(arguments: &str) -> Run {
    in_directory(&directory(), arguments)
}

#[test]
#[ignore = "needs GLACIS_CORPUS"]
fn corpus_files_give_the_results_of_their_machines() {
    let catalogue = tempfile::NamedTempFile::new().unwrap();
    fs::write(&catalogue, V100S).unwrap();
    let mut untested: BTreeSet<String> = fs::read_dir(directory())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    for case in CASES.trim().lines() {
        let [file, sku, wanted @ ..] = &case.split(" | ").collect::<Vec<_>>()[..] else { panic!("{case}") };
        untested.remove(*file);
        let run = run(&format!(
            "check --json --gpus-only --catalogue {} --sku {sku} {file}",
            catalogue.path().display()
        ));
        let marked = |mark| wanted.iter().filter_map(move |item| item.strip_prefix(mark));
        if let Some(refusal) = marked('!').next() {
            assert!(run.status == 2 && run.stderr.contains(refusal), "{case}: {}", run.stderr);
            continue;
        }
        for (mark, verdict) in [('+', "pass"), ('?', "unknown"), ('-', "fail")] {
            let found = run.checks(verdict);
            assert!(
                marked(mark).all(|start| found.iter().any(|line| line.starts_with(start))),
                "{case}: {found:?}"
            );
        }
        let failures = run.checks("fail");
        assert_eq!(failures.len(), marked('-').count(), "{case}: {failures:?}");
        let status = if wanted == ["PASS"] {
            0
        } else if failures.is_empty() {
            3
        } else {
            1
        };
        assert_eq!(run.status, status, "{case}: {:?}", run.checks("unknown"));
    }
    assert_eq!(untested, ["SOURCES.tsv".to_owned(), "cards.tsv".to_owned()].into());
}

#[test]
#[ignore = "needs GLACIS_CORPUS"]
fn corpus_files_join_unless_they_contradict_each_other() {
    let bridged = "qx-4xa100-pcie-80gb-1.xml topo-4xa100-pcie-pairs-1.txt";
    let joined = run(&format!("check --json --gpus-only --sku 4x-a100-pcie-80-nvlink {bridged}"));
    assert_eq!((joined.status, joined.checks("unknown")), (3, vec!["nvlink_speed: not seen".to_owned()]));
    assert_eq!(run(&format!("show --json {bridged}")).json()["nvlink_groups"], json!([[0, 1], [2, 3]]));
    assert_eq!(run("show --json qx-4xa100-pcie-80gb-1.xml").json()["nvlink_groups"], json!(null));
    assert_eq!(run("show --json qx-a100-sxm4-mig-1.xml").json()["gpus"][0]["memory_mib"], 81920);

    let two_machines = "qx-8xa100-sxm4-80gb-1.xml nvlink-8xa100-nvswitch-1.txt topo-8xa100-nvswitch-1.txt";
    let doubted = run(&format!(
        "check --json --gpus-only --sku 8x-a100-sxm4-80 {two_machines} nccl-8xa100-allreduce-2.txt"
    ));
    let unknown = doubted.checks("unknown");
    assert!(doubted.status == 3 && unknown.len() == 1 && unknown[0].contains("GPU 0's UUID"), "{unknown:?}");

    let refused = run("show qx-8xh100-nvswitch-1.xml topo-4xa100-pcie-pairs-1.txt");
    assert!(
        refused.status == 2 && refused.stderr.contains("the number of GPUs is 8 in one and 4"),
        "{}",
        refused.stderr
    );
}

/// The made-up inputs that the first release judged wrongly lie beside the corpus.
#[test]
#[ignore = "needs GLACIS_CORPUS"]
fn corpus_cases_give_their_right_results() {
    let cases = directory().join("../../cases/gpu");
    for (file, sku, status, verdict, start) in [
        ("gpu-needs-reset.xml", "2x-l40s", 1, "fail", "recovery: GPU 1: "),
        ("fabric-unknown-error.xml", "8x-h100-sxm5", 1, "fail", "fabric: GPUs 2, 5: "),
        (
            "gpu-off-the-bus-list.txt",
            "4x-l40s",
            1,
            "fail",
            "driver_errors: \"Unknown Error\" for opening GPU",
        ),
        ("nccl-b200-at-a-tenth.txt", "8x-b200", 1, "fail", "all_reduce: 84 GB/s"),
        (
            "nccl-h100-ring-370.txt",
            "8x-h100-sxm5",
            3,
            "pass",
            "all_reduce: 368 GB/s at 8192 MiB over 8 GPUs; NVLink SHARP",
        ),
        ("nccl-mpich-tags.txt", "8x-h100-sxm5", 3, "pass", "all_reduce: 480 GB/s"),
        ("rtx-5090-healthy.xml", "1x-rtx-5090", 0, "pass", "remapped_rows: not applicable"),
    ] {
        let run = in_directory(&cases, &format!("check --json --gpus-only --sku {sku} {file}"));
        let found = run.checks(verdict);
        assert!(
            run.status == status && found.iter().any(|line| line.starts_with(start)),
            "{file}: {found:?}"
        );
    }
}
