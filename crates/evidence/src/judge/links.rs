//! Each GPU's NVLinks: how many, how fast, how clean, and whether the driver lets peers use them.

use glacis_model::catalogue::{Nvlink, Sku, Topology};

use super::{Check, Finding, check, each_gpu, not_seen, pass_if, unknown};
use crate::{
    Matrix,
    facts::{Evidence, Gpu},
    words,
};

/// A link is slow below this share of its rated speed, or of the machine's fastest link.
const SLOW: f64 = 0.97;

pub(super) fn checks(evidence: &Evidence, sku: &Sku, nvlink: &Nvlink) -> Vec<Check> {
    let rated = nvlink.gbs / 2.0 / f64::from(nvlink.links);
    let links = evidence.gpus.iter().filter_map(Gpu::active_links).flatten();
    let fastest = links.filter_map(|link| link.megabytes_per_second).max().unwrap_or(0);
    let floor = SLOW * (rated * 1000.0).max(fastest.into());
    vec![
        check(
            "nvlink_count",
            format!("{} links up on each GPU", nvlink.links),
            each_gpu(evidence, |gpu| count(evidence, gpu, sku.topology, nvlink.links)),
        ),
        check(
            "nvlink_speed",
            format!("at least {rated:.0} GB/s, the same on every link"),
            each_gpu(evidence, |gpu| speed(gpu, floor)),
        ),
        check("nvlink_errors", "none that a link could not repair", each_gpu(evidence, errors)).optional(),
        check("p2p", "allowed over every NVLink", p2p(evidence)).optional(),
    ]
}

fn count(evidence: &Evidence, gpu: &Gpu, topology: Topology, sold: u32) -> Option<Finding> {
    let Some(links) = &gpu.nvlinks else {
        let row = Matrix(evidence).row(gpu).filter(|_| evidence.is_complete())?;
        // Through a switch the same links serve every peer; otherwise each peer has its own.
        let (most, sum) = (*row.iter().max()?, row.iter().sum::<u32>());
        let up = if topology == Topology::Switch || sum > sold { most } else { sum };
        return Some(pass_if(up >= sold, format!("{up} up")));
    };
    let down: Vec<u32> = links.iter().filter(|link| !link.active).map(|link| link.index).collect();
    let up = links.len() - down.len();
    // A bridged H100 PCIe lists 18 links and uses 12, so an inactive link alone is no fault.
    let good = up >= sold as usize;
    Some(if good || down.is_empty() || up == 0 {
        pass_if(good, format!("{up} up"))
    } else {
        pass_if(false, format!("{up} up, {} inactive", words::numbered("link", &down)))
    })
}

fn speed(gpu: &Gpu, floor: f64) -> Option<Finding> {
    let links = gpu.active_links()?;
    let gbs = |speed: u32| format!("{} GB/s", f64::from(speed) / 1000.0);
    let known = links.clone().filter_map(|link| Some((link.megabytes_per_second?, link.index)));
    let slow = words::gather(known.filter(|(speed, _)| f64::from(*speed) < floor));
    if !slow.is_empty() {
        let each = slow
            .iter()
            .map(|(speed, links)| format!("{} at {}", words::numbered("link", links), gbs(*speed)));
        return Some(pass_if(false, words::join(each, ", ")));
    }
    // An idle link of a Blackwell card may sleep, and then shows no speed.
    Some(match links.clone().filter_map(|link| link.megabytes_per_second).min() {
        Some(slowest) => pass_if(true, gbs(slowest)),
        None if links.count() == 0 => unknown("no link is up"),
        None => unknown("no link shows its speed; idle links may sleep, so try again under load"),
    })
}

fn errors(gpu: &Gpu) -> Option<Finding> {
    let links = gpu.nvlinks.as_ref()?;
    let bad: Vec<String> = links
        .iter()
        .filter_map(|link| {
            Some(format!("{} on link {}", link.serious_errors.filter(|&n| n > 0)?, link.index))
        })
        .collect();
    if !bad.is_empty() {
        return Some(pass_if(false, format!("{} since the driver was loaded", bad.join(", "))));
    }
    gpu.active_links()?.map(|link| link.serious_errors).min()??;
    Some(pass_if(true, "none"))
}

fn p2p(evidence: &Evidence) -> Finding {
    let matrix = Matrix(evidence);
    let joined = matrix.pairs().filter(|(a, b)| matrix.links(a, b) != Some(0));
    let states: Vec<(String, Option<bool>)> = joined
        .map(|(a, b)| {
            let pair = evidence.pair(a.index, b.index);
            let allowed = pair.and_then(|pair| Some(pair.p2p_nvlink? && pair.p2p_read != Some(false)));
            (format!("GPU {} and GPU {}", a.index, b.index), allowed)
        })
        .collect();
    let refused: Vec<String> =
        states.iter().filter(|(_, ok)| *ok == Some(false)).map(|(pair, _)| pair.clone()).collect();
    if !refused.is_empty() {
        pass_if(false, format!("refused between {}", words::some(&refused, "; ")))
    } else if states.is_empty() || !evidence.is_complete() || states.iter().any(|(_, ok)| ok.is_none()) {
        not_seen()
    } else {
        pass_if(true, format!("allowed for {}", words::count(states.len(), "pair")))
    }
}
