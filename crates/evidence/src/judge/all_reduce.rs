//! Measured all-reduce bandwidth.

use glacis_model::catalogue::{Nvlink, Sku, pcie_gbs};

use super::{Check, Finding, pass_if, unknown};
use crate::facts::{AllReduce, Evidence};

/// Floors are for large messages. From each size on, a run below this share of the floor is a fault;
/// healthy A100 and H100 boards reach 96% of it at 1 GiB and 86% at 128 MiB.
const SURELY_LOW: [(u64, f64); 3] = [(4 << 30, 1.0), (1 << 30, 0.92), (128 << 20, 0.75)];

pub(super) fn check(evidence: &Evidence, sku: &Sku) -> Check {
    let expected = match &sku.nvlink {
        Some(nvlink) => format!("busbw of {} GB/s or more over {} GPUs", floor(sku, nvlink), nvlink.group),
        None => "correct results; PCIe has no floor".to_owned(),
    };
    let findings = evidence.all_reduce.iter().map(|run| find(run, sku));
    // A run that cannot be judged takes nothing from one that can.
    let telling = findings.max_by_key(|(verdict, _)| (*verdict != super::Verdict::Unknown, *verdict));
    super::check("all_reduce", expected, telling.unwrap_or_else(|| unknown("not measured"))).optional()
}

/// The SKU in a certificate from the first release may have no floor. Its group only has to beat PCIe.
fn floor(sku: &Sku, nvlink: &Nvlink) -> f64 {
    nvlink.all_reduce_gbs.unwrap_or_else(|| pcie_gbs(sku.pcie_generation, sku.pcie_width) / 2.0)
}

fn find(run: &AllReduce, sku: &Sku) -> Finding {
    let ranks = run.ranks.map_or_else(|| "an unknown number of".to_owned(), |ranks| ranks.to_string());
    let found = format!("{} GB/s at {} MiB over {ranks} GPUs", run.busbw_gbs, run.bytes >> 20);
    if run.wrong_results {
        return pass_if(false, format!("{found}, with wrong results"));
    }
    if let Some(crash) = &run.crash {
        return pass_if(false, format!("{found}, and then: {crash}"));
    }
    let Some(nvlink) = &sku.nvlink else { return unknown(found) };
    if run.ranks != Some(nvlink.group) {
        return unknown(format!("{found}; run it over the {} GPUs of one NVLink group", nvlink.group));
    }
    let floor = floor(sku, nvlink);
    if run.busbw_gbs >= floor {
        return pass_if(true, found + &sharp_hint(run, nvlink).unwrap_or_default());
    }
    if SURELY_LOW.iter().any(|&(bytes, share)| run.bytes >= bytes && run.busbw_gbs < floor * share) {
        return pass_if(false, found);
    }
    unknown(format!("{found}; too small a message to judge, so run it with -e 8G"))
}

/// A run between the two figures shows sound links, with the switches not helping to add up the data.
fn sharp_hint(run: &AllReduce, nvlink: &Nvlink) -> Option<String> {
    let sharp = nvlink.all_reduce_sharp_gbs.filter(|sharp| run.busbw_gbs < *sharp)?;
    Some(format!(
        "; NVLink SHARP should give {sharp} GB/s with -e 8G, so check that NCCL_ALGO and NCCL_NVLS_ENABLE \
         do not turn it off"
    ))
}
