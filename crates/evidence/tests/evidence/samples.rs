//! One healthy machine, two bridged A100s, in each kind of output.

use glacis_evidence::{Evidence, Report, Scope, judge};
use glacis_model::catalogue::Catalogue;

pub(crate) const TOPO: &str = "\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m
GPU0\t X \tNV12\tSYS\t0-23\t0\t\tN/A
GPU1\tNV12\t X \tPIX\t24-47\t1\t\tN/A
NIC0\tSYS\tPIX\t X \t\t\t
";

pub(crate) fn uuid(index: u32) -> String {
    format!("GPU-11111111-2222-3333-4444-{index:012}")
}

pub(crate) fn xml() -> String {
    let gpu = |index| {
        format!(
            "<gpu id=\"x\">\n\t<product_name>NVIDIA A100 80GB PCIe</product_name><uuid>{}</uuid>
            <mig_mode><current_mig>Disabled</current_mig></mig_mode>
            <gpu_virtualization_mode><virtualization_mode>None</virtualization_mode></gpu_virtualization_mode>
            <pci><pci_device_id>20B510DE</pci_device_id><pci_gpu_link_info>
            <pcie_gen><max_link_gen>4</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
            <link_widths><current_link_width>16x</current_link_width></link_widths></pci_gpu_link_info></pci>
            <fb_memory_usage><total>81920 MiB</total></fb_memory_usage>
            <remapped_rows><remapped_row_pending>No</remapped_row_pending>
            <remapped_row_failure>No</remapped_row_failure></remapped_rows></gpu>\n",
            uuid(index)
        )
    };
    let head = "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">";
    format!(
        "{head}\n<nvidia_smi_log><attached_gpus>2</attached_gpus>\n{}{}</nvidia_smi_log>\n",
        gpu(0),
        gpu(1)
    )
}

pub(crate) fn csv() -> String {
    let row = |index| format!("{index}, NVIDIA A100 80GB PCIe, {}, 81920 MiB, [N/A]\n", uuid(index));
    format!("index, name, uuid, memory.total [MiB], serial\n{}{}", row(0), row(1))
}

pub(crate) fn nvlink() -> String {
    let links: String = (0..12).map(|link| format!("\t Link {link}: 25 GB/s\n")).collect();
    (0..2)
        .map(|index| format!("GPU {index}: NVIDIA A100 80GB PCIe (UUID: {})\n{links}", uuid(index)))
        .collect()
}

/// A run over two GPUs, where busbw equals algbw.
pub(crate) fn nccl(bytes: u64, busbw: f64) -> String {
    format!(
        "# nThread 1 nGpus 2 minBytes 8
#  Rank  0 Group  0 Pid 7 on n1 device  0 [0x00] NVIDIA A100 80GB PCIe
#  Rank  1 Group  0 Pid 7 on n1 device  1 [0x00] NVIDIA A100 80GB PCIe
#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
      8      2  float   sum    -1  10.0   0.00   0.00      0  10.0   0.00   0.00      0
{bytes}      2  float   sum    -1  10.0 {busbw} {busbw}    0  10.0 {busbw} {busbw}    0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 1.5
"
    )
}

pub(crate) fn all() -> [String; 5] {
    [xml(), csv(), TOPO.to_owned(), nvlink(), nccl(8 << 30, 210.5)]
}

pub(crate) fn read(text: &str) -> Evidence {
    glacis_evidence::read(text.as_bytes()).unwrap_or_else(|error| panic!("{error}:\n{text}"))
}

pub(crate) fn judged(evidence: &Evidence) -> Report {
    let catalogue = Catalogue::built_in();
    judge(evidence, catalogue.sku("2x-a100-pcie-80-nvlink").unwrap(), catalogue, Scope::Gpus)
}
