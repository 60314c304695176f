//! The cards: how many there are, which model they are, and whether each is whole and well seated.

use glacis_model::catalogue::{Catalogue, Sku};

use super::{Check, Finding, check, each_gpu, not_seen, pass_if, unknown};
use crate::{
    facts::{Evidence, Gpu, Virtualization, same_card},
    words,
};

pub(super) fn checks(evidence: &Evidence, sku: &Sku, catalogue: &Catalogue) -> Vec<Check> {
    let each = |name, expected: String, judge: &dyn Fn(&Gpu) -> Option<Finding>| {
        check(name, expected, each_gpu(evidence, judge))
    };
    let ids = || [&sku.pci_device_id].into_iter().chain(&sku.other_pci_device_ids);
    vec![
        check("gpu_count", sku.chassis.gpus.to_string(), count(evidence, sku)),
        each("gpu_model", sku.gpu_name.clone(), &|gpu| model(gpu, sku, catalogue)),
        each("pci_device_id", words::join(ids(), " or "), &|gpu| {
            gpu.pci_device_id.map(|id| pass_if(ids().any(|sold| *sold == id), id.to_string()))
        }),
        each("gpu_memory", format!("{} MiB", sku.memory_mib), &|gpu| memory(gpu, sku)),
        each("virtualization", "a whole card".into(), &virtualization),
        each("mig", "off".into(), &|gpu| {
            let on =
                || unknown("on, which hides the links and part of the card's state; turn it off to check");
            gpu.mig.map(|mig| if mig { on() } else { pass_if(true, "off") })
        }),
        each("pcie_generation", format!("Gen{}", sku.pcie_generation), &|gpu| generation(gpu, sku)),
        each("pcie_width", format!("x{}", sku.pcie_width), &|gpu| width(gpu, sku)),
    ]
}

fn count(evidence: &Evidence, sku: &Sku) -> Finding {
    let sold = sku.chassis.gpus;
    let lost: Vec<u32> = evidence.gpus.iter().filter(|gpu| gpu.lost).map(|gpu| gpu.index).collect();
    if !lost.is_empty() {
        let count = evidence.gpu_count.map(|count| format!("{count}, with ")).unwrap_or_default();
        return pass_if(false, format!("{count}{} lost from the bus", words::numbered("GPU", &lost)));
    }
    let Some(count) = evidence.gpu_count else {
        return match evidence.gpus.last() {
            Some(last) if last.index >= sold => pass_if(false, format!("at least {}", last.index + 1)),
            _ => not_seen(),
        };
    };
    let by_uuid = words::gather(evidence.gpus.iter().filter_map(|gpu| Some((gpu.uuid.as_ref()?, gpu.index))));
    if let Some((_, twins)) = by_uuid.iter().find(|(_, gpus)| gpus.len() > 1) {
        return pass_if(false, format!("{count}, but {} have one UUID", words::numbered("GPU", twins)));
    }
    pass_if(
        count == sold,
        if count < sold { format!("{count}: {} missing", sold - count) } else { count.to_string() },
    )
}

fn model(gpu: &Gpu, sku: &Sku, catalogue: &Catalogue) -> Option<Finding> {
    let name = gpu.name.as_deref()?;
    if same_card(name, &sku.gpu_name) {
        return Some(pass_if(true, name));
    }
    let look_alike = catalogue.look_alikes().iter().find(|card| {
        same_card(name, &card.name)
            || (card.pci_device_id.is_some() && card.pci_device_id == gpu.pci_device_id)
    });
    let sold_as = catalogue.skus().iter().find(|other| same_card(name, &other.gpu_name));
    Some(pass_if(
        false,
        match (look_alike, sold_as) {
            (Some(card), _) => format!("{name}, {}", card.note),
            (None, Some(other)) => format!("{name}, which is the {} and not the {}", other.card, sku.card),
            (None, None) => name.to_owned(),
        },
    ))
}

fn memory(gpu: &Gpu, sku: &Sku) -> Option<Finding> {
    let mib = gpu.memory_mib?;
    // Older drivers leave out up to 2% that they reserve, and turning ECC off frees a fifteenth.
    let share = mib as f64 / sku.memory_mib as f64;
    let ecc = if gpu.ecc == Some(false) { " with ECC off" } else { "" };
    Some(pass_if((0.98..1.08).contains(&share), format!("{mib} MiB{ecc}")))
}

fn virtualization(gpu: &Gpu) -> Option<Finding> {
    Some(match gpu.virtualization? {
        Virtualization::BareMetal => pass_if(true, "bare metal"),
        Virtualization::PassThrough => pass_if(true, "passed through whole"),
        Virtualization::Vgpu => pass_if(false, "a vGPU slice"),
        Virtualization::VgpuHost => pass_if(false, "shared out as vGPUs"),
    })
}

/// An idle card drops to Gen1, so this judges the best that card and host can agree on.
fn generation(gpu: &Gpu, sku: &Sku) -> Option<Finding> {
    let best = gpu.pcie_max_generation?;
    Some(match gpu.pcie_card_generation {
        Some(card) if best < sku.pcie_generation && best < card => {
            pass_if(false, format!("Gen{best}: the host holds back a Gen{card} card"))
        }
        _ => pass_if(best >= sku.pcie_generation, format!("Gen{best}")),
    })
}

/// The maximum width is the card's own whatever the slot, so this judges the width in use.
fn width(gpu: &Gpu, sku: &Sku) -> Option<Finding> {
    let width = gpu.pcie_current_width?;
    let slowed =
        gpu.pcie_current_generation.zip(gpu.pcie_max_generation).is_some_and(|(now, best)| now < best);
    // NVIDIA says that an idle card may narrow its link. Badly seated cards look the same, so it still fails.
    let excusable = width < sku.pcie_width && (gpu.idle == Some(true) || slowed);
    let advice = if excusable { " while idle, so retry under load before you reseat it" } else { "" };
    Some(pass_if(width >= sku.pcie_width, format!("x{width}{advice}")))
}
