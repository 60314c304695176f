//! Writes what nvidia-smi would print on a healthy machine, with chosen fields changed.

use std::collections::BTreeSet;

use crate::cards::Healthy;

/// The fields that are the same on every healthy card, by their paths in `nvidia-smi -q -x`.
const COMMON: &str = "mig_mode/current_mig=N/A
gpu_virtualization_mode/virtualization_mode=None
gpu_recovery_action=None
pci/pci_gpu_link_info/link_widths/current_link_width=16x
pci/replay_counter=0
pci/replay_rollover_counter=0
clocks_event_reasons/clocks_event_reason_hw_slowdown=Not Active
temperature/gpu_temp=35 C
temperature/gpu_temp_slow_threshold=89 C
temperature/gpu_temp_slow_tlimit_threshold=-2 C
temperature/gpu_temp_max_mem_threshold=95 C
gpu_power_readings/current_power_limit=700.00 W
gpu_power_readings/default_power_limit=700.00 W";
const ROWS: &str = "remapped_rows/remapped_row_pending=No
remapped_rows/remapped_row_failure=No
retired_pages/pending_retirement=N/A
ecc_errors/volatile/dram_uncorrectable=0";
const PAGES: &str = "remapped_rows=N/A
retired_pages/pending_retirement=No
retired_pages/multiple_single_bit_retirement/retired_count=2
ecc_errors/volatile/double_bit/total=0";
const NO_REPAIRS: &str = "remapped_rows=N/A
retired_pages/pending_retirement=N/A
ecc_mode/current_ecc=N/A
ecc_errors/volatile/dram_uncorrectable=N/A";

/// `nvidia-smi -q -x`. Each of `changes` is `path=text`, and applies to GPU 1.
pub(crate) fn xml(machine: &Healthy, changes: &[&str]) -> String {
    let Healthy { name, pci_id, memory_mib, generation, count, .. } = machine;
    let memory = match machine.repairs {
        "rows" => ROWS,
        "pages" => PAGES,
        _ => NO_REPAIRS,
    };
    let (state, status) = if machine.has_fabric() { ("Completed", "Success") } else { ("N/A", "N/A") };
    let gpu = |index| {
        let own = format!(
            "product_name={name}\nuuid={}\npci/pci_device_id={pci_id}10DE\nfb_memory_usage/total={memory_mib} MiB\n\
             pci/pci_gpu_link_info/pcie_gen/max_link_gen={generation}\nfabric/state={state}\nfabric/status={status}",
            uuid(index)
        );
        let changes = changes.iter().copied().filter(|_| index == 1);
        let lines = [&own, COMMON, memory].into_iter().flat_map(str::lines).chain(changes);
        let fields: Vec<(&str, &str)> = lines.map(|line| line.split_once('=').unwrap()).collect();
        format!("<gpu>\n{}</gpu>\n", elements(&fields))
    };
    let gpus: String = (0..*count).map(gpu).collect();
    format!("<nvidia_smi_log><attached_gpus>{count}</attached_gpus>\n{gpus}</nvidia_smi_log>\n")
}

/// Nests the fields by their paths. Of two fields with one path, the later one stands.
fn elements(fields: &[(&str, &str)]) -> String {
    let names: BTreeSet<&str> = fields.iter().map(|(path, _)| path.split('/').next().unwrap()).collect();
    let element = |name: &str| {
        let inside = fields
            .iter()
            .filter_map(|(path, text)| Some((path.strip_prefix(name)?.strip_prefix('/')?, *text)));
        let own = fields.iter().rfind(|(path, _)| *path == name).map(|(_, text)| text.to_string());
        format!("<{name}>{}</{name}>\n", own.unwrap_or_else(|| elements(&inside.collect::<Vec<_>>())))
    };
    names.into_iter().map(element).collect()
}

/// `nvidia-smi topo -m` and `nvidia-smi nvlink -s`, where the GPUs are joined.
pub(crate) fn links(machine: &Healthy) -> String {
    let Healthy { name, count, group, links, wiring, .. } = *machine;
    if wiring.is_empty() {
        return String::new();
    }
    let cell = |a: u32, b: u32| match (wiring, a ^ b) {
        (_, 0) => "\t X ".to_owned(),
        ("switch", _) => format!("\tNV{links}"),
        ("cube", apart @ 1..=4) => format!("\tNV{}", apart.div_ceil(2)),
        ("direct", _) if a / group == b / group => format!("\tNV{}", links / (group - 1)),
        _ => "\tSYS".to_owned(),
    };
    let mut text: String = (0..count).map(|gpu| format!("\tGPU{gpu}")).collect();
    for a in 0..count {
        text += &format!("\nGPU{a}{}", (0..count).map(|b| cell(a, b)).collect::<String>());
    }
    for gpu in 0..count {
        text += &format!("\nGPU {gpu}: {name} (UUID: {})", uuid(gpu));
        let speed = f64::from(machine.link_speed) / 1000.0;
        text.extend((0..links).map(|link| format!("\n\t Link {link}: {speed} GB/s")));
    }
    text
}

/// The UUID that the fake NVML gives the same GPU.
fn uuid(index: u32) -> String {
    format!("GPU-00000001-0000-4000-8000-{index:012x}")
}
