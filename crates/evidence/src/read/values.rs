//! The values that nvidia-smi prints, the same in its XML and its CSV.

use std::str::FromStr;

use glacis_model::catalogue::PciDeviceId;

use crate::{
    facts::{Fabric, Gpu, Virtualization, identifier},
    words,
};

/// A fact's path in the XML and its column in the CSV. Either is empty where that form lacks it.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) path: &'static str,
    pub(super) column: &'static str,
}

/// Describes a GPU from whatever `lookup` can find of it.
pub(super) fn gpu<'a>(index: u32, lookup: impl Fn(Field) -> Option<&'a str>) -> Result<Gpu, String> {
    let source = Source { index, lookup };
    let text = |path, column| source.text(path, column);
    let flag = |path, column| source.parsed(path, column, flag);
    let small = |path, column| source.parsed(path, column, number::<u32>);
    let large = |path, column| source.parsed(path, column, number::<u64>);
    let uncorrected = [
        large("ecc_errors/volatile/dram_uncorrectable", "ecc.errors.uncorrected.volatile.total")?,
        large("ecc_errors/volatile/sram_uncorrectable", "")?,
        large("ecc_errors/volatile/sram_uncorrectable_parity", "")?,
        large("ecc_errors/volatile/sram_uncorrectable_secded", "")?,
        large("ecc_errors/volatile/double_bit/total", "")?,
    ];
    let retirement = flag("retired_pages/pending_retirement", "retired_pages.pending")?;
    let name = source.raw("product_name", "name");
    Ok(Gpu {
        lost: name.is_some_and(|name| name.to_lowercase().contains("gpu is lost")),
        name: text("product_name", "name").map(str::to_owned),
        uuid: text("uuid", "uuid").and_then(identifier),
        serial: text("serial", "serial").and_then(identifier),
        vbios_version: text("vbios_version", "vbios_version").map(str::to_owned),
        bus_id: text("pci/pci_bus_id", "pci.bus_id").map(str::to_uppercase),
        pci_device_id: source.parsed("pci/pci_device_id", "pci.device_id", device_id)?,
        memory_mib: source.parsed("fb_memory_usage/total", "memory.total", mebibytes)?,
        virtualization: text("gpu_virtualization_mode/virtualization_mode", "").and_then(virtualization),
        // A card that cannot do MIG says N/A.
        mig: match source.raw("mig_mode/current_mig", "mig.mode.current") {
            Some("N/A" | "[N/A]") => Some(false),
            _ => flag("mig_mode/current_mig", "mig.mode.current")?,
        },
        pcie_max_generation: small("pci/pci_gpu_link_info/pcie_gen/max_link_gen", "pcie.link.gen.max")?,
        pcie_card_generation: small(
            "pci/pci_gpu_link_info/pcie_gen/max_device_link_gen",
            "pcie.link.gen.gpumax",
        )?,
        pcie_current_generation: small(
            "pci/pci_gpu_link_info/pcie_gen/current_link_gen",
            "pcie.link.gen.current",
        )?,
        pcie_current_width: small(
            "pci/pci_gpu_link_info/link_widths/current_link_width",
            "pcie.link.width.current",
        )?,
        pcie_max_width: small("pci/pci_gpu_link_info/link_widths/max_link_width", "pcie.link.width.max")?,
        fabric: source.fabric(),
        ecc: flag("ecc_mode/current_ecc", "ecc.mode.current")?,
        uncorrected_ecc_errors: uncorrected.into_iter().flatten().reduce(u64::saturating_add),
        correctable_remaps: large("remapped_rows/remapped_row_corr", "remapped_rows.correctable")?,
        uncorrectable_remaps: large("remapped_rows/remapped_row_unc", "remapped_rows.uncorrectable")?,
        remap_pending: flag("remapped_rows/remapped_row_pending", "remapped_rows.pending")?.max(retirement),
        // A card that retires pages has no remapping to fail.
        remap_failed: flag("remapped_rows/remapped_row_failure", "remapped_rows.failure")?
            .or(retirement.map(|_| false)),
        ..Gpu::new(index)
    })
}

struct Source<F> {
    index: u32,
    lookup: F,
}

impl<'a, F: Fn(Field) -> Option<&'a str>> Source<F> {
    fn raw(&self, path: &'static str, column: &'static str) -> Option<&'a str> {
        (self.lookup)(Field { path, column }).map(str::trim)
    }

    fn text(&self, path: &'static str, column: &'static str) -> Option<&'a str> {
        self.raw(path, column).filter(|text| !is_missing(text))
    }

    fn parsed<T>(
        &self,
        path: &'static str,
        column: &'static str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.text(path, column) else { return Ok(None) };
        let what = if column.is_empty() { path } else { column };
        parse(text).map(Some).ok_or_else(|| format!("GPU {}'s {what} is {}", self.index, words::quote(text)))
    }

    fn fabric(&self) -> Option<Fabric> {
        let health = self.text("fabric/health/summary", "fabric.health.summary").map(str::to_lowercase);
        let status = self.text("fabric/status", "fabric.status");
        Some(match self.raw("fabric/state", "fabric.state")?.to_lowercase().trim_matches(['[', ']']) {
            "n/a" | "not supported" => Fabric::NotSupported,
            "not started" => Fabric::NotStarted,
            "in progress" => Fabric::InProgress,
            "completed" if !status?.eq_ignore_ascii_case("success") => Fabric::Failed,
            "completed" if matches!(health.as_deref(), Some("unhealthy" | "limited capacity")) => {
                Fabric::Degraded
            }
            "completed" => Fabric::Completed,
            _ => return None,
        })
    }
}

/// nvidia-smi puts NVML's error where the value would be, in brackets in the CSV.
pub(super) fn is_missing(text: &str) -> bool {
    const ERRORS: [&str; 8] = [
        "n/a",
        "not supported",
        "unknown",
        "insufficient permissions",
        "gpu is lost",
        "gpu requires reset",
        "err!",
        "deprecated",
    ];
    let lower = text.to_lowercase();
    text.is_empty() || text.starts_with('[') || ERRORS.iter().any(|error| lower.contains(error))
}

/// A whole number. nvidia-smi prints a width as `16x`, and a data frame saves it as `16.0`.
pub(super) fn number<T: FromStr>(text: &str) -> Option<T> {
    text.strip_suffix('x').or(text.strip_suffix(".0")).unwrap_or(text).parse().ok()
}

fn mebibytes(text: &str) -> Option<u64> {
    number(text.trim_end_matches("MiB").trim_end())
}

fn flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "yes" | "enabled" | "true" | "1" => Some(true),
        "no" | "disabled" | "false" | "0" => Some(false),
        _ => None,
    }
}

/// `233010DE` or `0x233010DE`: the device, then the vendor.
fn device_id(text: &str) -> Option<PciDeviceId> {
    let digits = text.strip_prefix("0x").unwrap_or(text);
    digits.to_uppercase().strip_suffix("10DE")?.parse().ok()
}

fn virtualization(text: &str) -> Option<Virtualization> {
    match text.to_lowercase().as_str() {
        "none" => Some(Virtualization::BareMetal),
        "pass-through" => Some(Virtualization::PassThrough),
        "vgpu" => Some(Virtualization::Vgpu),
        "host vgpu" | "host vsga" => Some(Virtualization::VgpuHost),
        _ => None,
    }
}
