//! The values that nvidia-smi prints, the same in its XML and its CSV.

use std::{cell::RefCell, str::FromStr};

use glacis_model::catalogue::PciDeviceId;

use crate::{
    driver_error::{DriverError, ErrorKind},
    facts::{Gpu, Virtualization, identifier},
    signals::{
        self, Reading, Signal,
        table::{FABRIC_STATE, FABRIC_STATUS},
    },
    words,
};

/// Which form of nvidia-smi's output is read. The XML names a value by a path, and the CSV by a column.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Xml,
    Csv,
}

/// Describes a GPU from whatever `lookup` can find of it.
pub(super) fn gpu<'a>(
    index: u32,
    form: Form,
    lookup: impl Fn(&str) -> Option<&'a str>,
) -> Result<Gpu, String> {
    let fields = Fields { index, form, lookup, errors: RefCell::default() };
    let text = |path, column| fields.text(path, column);
    let flag = |path, column| fields.parsed(path, column, flag);
    let link = |path, column| fields.parsed(&format!("pci/pci_gpu_link_info/{path}"), column, number::<u32>);
    let mut gpu = Gpu {
        name: text("product_name", "name").map(str::to_owned),
        uuid: text("uuid", "uuid").and_then(identifier),
        serial: text("serial", "serial").and_then(identifier),
        vbios_version: text("vbios_version", "vbios_version").map(str::to_owned),
        bus_id: text("pci/pci_bus_id", "pci.bus_id").map(str::to_uppercase),
        pci_device_id: fields.parsed("pci/pci_device_id", "pci.device_id", device_id)?,
        memory_mib: fields.parsed("fb_memory_usage/total", "memory.total", mebibytes)?,
        virtualization: fields.state("gpu_virtualization_mode/virtualization_mode", "", virtualization),
        // A card that cannot do MIG says that it is not supported.
        mig: match fields.raw("mig_mode/current_mig", "mig.mode.current").and_then(ErrorKind::recognise) {
            Some(ErrorKind::NotSupported) => Some(false),
            _ => flag("mig_mode/current_mig", "mig.mode.current")?,
        },
        pcie_max_generation: link("pcie_gen/max_link_gen", "pcie.link.gen.max")?,
        pcie_card_generation: link("pcie_gen/max_device_link_gen", "pcie.link.gen.gpumax")?,
        pcie_current_generation: link("pcie_gen/current_link_gen", "pcie.link.gen.current")?,
        pcie_current_width: link("link_widths/current_link_width", "pcie.link.width.current")?,
        pcie_max_width: link("link_widths/max_link_width", "pcie.link.width.max")?,
        idle: flag("clocks_event_reasons/clocks_event_reason_gpu_idle", "clocks_event_reasons.gpu_idle")?.or(
            flag(
                "clocks_throttle_reasons/clocks_throttle_reason_gpu_idle",
                "clocks_throttle_reasons.gpu_idle",
            )?,
        ),
        ecc: flag("ecc_mode/current_ecc", "ecc.mode.current")?,
        ..Gpu::new(index)
    };
    gpu.record(signals::all().filter_map(|signal| Some((*signal, fields.reading(signal)?))));
    // Once a GPU has registered with the fabric, its status is NVML's code for how that went.
    let status = fields.raw("fabric/status", "fabric.status").filter(|text| text.contains("Not Supported"));
    if let Some(status) =
        status.filter(|_| gpu.reading(&FABRIC_STATE) == Some(Reading::Word("completed".to_owned())))
    {
        gpu.record([(FABRIC_STATUS, Reading::Error(words::clip(status)))]);
    }
    fields.errors.take().into_iter().for_each(|error| gpu.record_error(error));
    Ok(gpu)
}

/// One GPU's fields. An error that stands in place of a value is collected as the value is read.
struct Fields<F> {
    index: u32,
    form: Form,
    lookup: F,
    errors: RefCell<Vec<DriverError>>,
}

impl<'a, F: Fn(&str) -> Option<&'a str>> Fields<F> {
    fn raw(&self, path: &str, column: &str) -> Option<&'a str> {
        let name = match self.form {
            Form::Xml => path,
            Form::Csv => column,
        };
        (self.lookup)(name).map(str::trim)
    }

    fn note(&self, path: &str, column: &str, message: &str) {
        self.errors.borrow_mut().push(DriverError::new(label(path, column), message));
    }

    fn text(&self, path: &str, column: &str) -> Option<&'a str> {
        let text = self.raw(path, column)?;
        if ErrorKind::recognise(text).is_some() {
            self.note(path, column, text.trim_matches(['[', ']']));
        }
        (!is_missing(text)).then_some(text)
    }

    /// A value of a fixed form. Anything else means that the file is damaged.
    fn parsed<T>(&self, path: &str, column: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>, String> {
        let Some(text) = self.text(path, column) else { return Ok(None) };
        let damaged = || format!("GPU {}'s {} is {}", self.index, label(path, column), words::quote(text));
        parse(text).map(Some).ok_or_else(damaged)
    }

    /// One of a list of states, to which a later driver may add.
    fn state<T>(&self, path: &str, column: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text(path, column)?;
        let state = parse(text);
        if state.is_none() {
            self.note(path, column, text);
        }
        state
    }

    fn reading(&self, signal: &Signal) -> Option<Reading> {
        let names = match self.form {
            Form::Xml => signal.xml,
            Form::Csv => signal.csv,
        };
        names.iter().filter_map(|name| Reading::parse((self.lookup)(name)?.trim())).reduce(Reading::plus)
    }
}

/// The name of a field in messages. The column is the shorter one, where the CSV has the field.
fn label<'a>(path: &'a str, column: &'a str) -> &'a str {
    if column.is_empty() { path } else { column }
}

/// Whether there is no value, either because the text is empty or because it is the driver's error.
pub(super) fn is_missing(text: &str) -> bool {
    text.is_empty() || ErrorKind::recognise(text).is_some()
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
        "yes" | "active" | "enabled" | "true" | "1" => Some(true),
        "no" | "not active" | "disabled" | "false" | "0" => Some(false),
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
