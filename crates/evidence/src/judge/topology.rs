//! Which GPUs the links join.

use glacis_model::catalogue::{Nvlink, Sku, Topology};

use super::{Check, Finding, not_seen, pass_if, unknown};
use crate::{Matrix, facts::Evidence, words};

pub(super) fn check(evidence: &Evidence, sku: &Sku, nvlink: &Nvlink) -> Check {
    let (links, group) = (nvlink.links, nvlink.group);
    let shared = links / group.saturating_sub(1).max(1);
    let (expected, least) = match sku.topology {
        Topology::Switch => {
            (format!("all {group} GPUs on a switch, NV{links} between each two"), Some(links))
        }
        Topology::SwitchOrMesh => {
            (format!("all {group} GPUs joined, NV{shared} or more between each two"), Some(shared))
        }
        Topology::Bridged if group == 2 => (format!("bridged pairs, NV{links}"), Some(links)),
        Topology::Bridged => {
            (format!("bridged groups of {group}, NV{shared} between each two"), Some(shared))
        }
        Topology::CubeMesh | Topology::Pcie => (format!("all {group} GPUs in a cube mesh"), None),
    };
    super::check("nvlink_topology", expected, find(evidence, sku, group as usize, least))
}

/// `least` is how many links each two GPUs of a group need; a cube mesh leaves some pairs out.
fn find(evidence: &Evidence, sku: &Sku, size: usize, least: Option<u32>) -> Finding {
    let matrix = Matrix(evidence);
    let Some(groups) = matrix.groups().filter(|groups| !groups.is_empty()) else { return not_seen() };
    let count = evidence.gpus.len();
    if count == 1 {
        return unknown("there is no second GPU");
    }
    let listed = words::groups(&groups);
    let alone: Vec<u32> = groups.iter().filter(|group| group.len() == 1).flatten().copied().collect();
    let bridged = sku.topology == Topology::Bridged;
    if alone.len() == count {
        return pass_if(
            false,
            format!("no NVLink between any GPUs{}", if bridged { ": no bridge" } else { "" }),
        );
    }
    if !alone.is_empty() {
        let cause = if bridged { "without a bridge" } else { "cut off from the others" };
        return pass_if(
            false,
            format!("{} {cause}; the groups are {listed}", words::numbered("GPU", &alone)),
        );
    }
    if groups.iter().any(|group| group.len() < size.min(count)) {
        let shape =
            if groups.iter().all(|group| group.len() == 2) { "only pairs" } else { "separate groups" };
        return pass_if(false, format!("{shape}: {listed}"));
    }
    let weak = least.map_or_else(|| short_of_neighbours(matrix), |least| weak_pairs(matrix, &groups, least));
    if weak.is_empty() { pass_if(true, listed) } else { pass_if(false, words::some(&weak, "; ")) }
}

fn weak_pairs(matrix: Matrix, groups: &[Vec<u32>], least: u32) -> Vec<String> {
    let together = |a, b| groups.iter().any(|group| group.contains(&a) && group.contains(&b));
    let pairs: Vec<(u32, [u32; 2])> = matrix
        .pairs()
        .filter(|(a, b)| together(a.index, b.index))
        .filter_map(|(a, b)| Some((matrix.links(a, b)?, [a.index, b.index])))
        .collect();
    let total = pairs.len();
    let weak = words::gather(pairs.into_iter().filter(|(links, _)| *links < least));
    weak.into_iter()
        .flat_map(|(links, pairs)| {
            let kind = if links == 0 { "no NVLink".to_owned() } else { format!("NV{links}") };
            let common = pairs[0].into_iter().find(|gpu| pairs.iter().all(|pair| pair.contains(gpu)));
            match common {
                _ if pairs.len() == total && total > 1 => vec![format!("{kind} between each two")],
                Some(gpu) if pairs.len() > 1 => {
                    let others: Vec<u32> =
                        pairs.into_iter().flatten().filter(|other| *other != gpu).collect();
                    vec![format!("{kind} between GPU {gpu} and {}", words::numbered("GPU", &others))]
                }
                _ => pairs.iter().map(|[a, b]| format!("{kind} between GPU {a} and GPU {b}")).collect(),
            }
        })
        .collect()
}

/// In a cube mesh each GPU reaches the three others of its four, and one of the other four.
fn short_of_neighbours(matrix: Matrix) -> Vec<String> {
    let wanted = (matrix.0.gpus.len() - 1).min(4);
    let short = matrix.0.gpus.iter().filter_map(|gpu| {
        let neighbours = matrix.row(gpu)?.into_iter().filter(|links| *links > 0).count();
        (neighbours < wanted).then(|| format!("GPU {} reaches {neighbours} GPUs, not {wanted}", gpu.index))
    });
    short.collect()
}
