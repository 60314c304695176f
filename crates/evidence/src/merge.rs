//! Joins the evidence of several inputs, and finds where they disagree.

use std::fmt::Debug;

use crate::{
    facts::{Evidence, Fabric, Gpu, Link, Pair, same_card},
    words,
};

/// The inputs describe different hardware, so no verdict on them could be trusted.
#[derive(Debug, thiserror::Error)]
#[error("{first} and {second} contradict each other: {}", words::some(differences, "; "))]
pub struct Contradiction {
    first: String,
    second: String,
    differences: Vec<String>,
}

/// All that the named inputs say together. Those that show the same hardware under other UUIDs, serial
/// numbers or bus ids are joined too, with a doubt that keeps the result from passing.
pub fn merge(inputs: &[(String, Evidence)]) -> Result<Evidence, Contradiction> {
    let mut all = Evidence::default();
    for (at, (second, later)) in inputs.iter().enumerate() {
        for (first, earlier) in &inputs[..at] {
            let Differences { hardware, identity, .. } = absorb(&mut earlier.clone(), later);
            if !hardware.is_empty() {
                return Err(Contradiction {
                    first: first.clone(),
                    second: second.clone(),
                    differences: hardware,
                });
            }
            if let Some(example) = identity.first() {
                all.doubts.push(format!("{first} and {second} contradict each other: {example}"));
            }
        }
        absorb(&mut all, later);
    }
    Ok(all)
}

#[derive(Default)]
struct Differences {
    subject: String,
    hardware: Vec<String>,
    identity: Vec<String>,
}

impl Differences {
    fn compare<T: Clone + PartialEq + Debug>(
        &self,
        what: &str,
        old: &mut Option<T>,
        new: &Option<T>,
    ) -> Option<String> {
        let new = new.as_ref()?;
        let old = old.get_or_insert_with(|| new.clone());
        (old != new).then(|| format!("{}{what} is {old:?} in one and {new:?} in the other", self.subject))
    }

    fn same<T: Clone + PartialEq + Debug>(&mut self, what: &str, old: &mut Option<T>, new: &Option<T>) {
        self.hardware.extend(self.compare(what, old, new));
    }

    fn same_identity(&mut self, what: &str, old: &mut Option<String>, new: &Option<String>) {
        self.identity.extend(self.compare(what, old, new));
    }
}

/// Keeps the first reading of something that may change between two readings of one machine.
fn fill<T: Clone>(old: &mut Option<T>, new: &Option<T>) {
    if old.is_none() {
        old.clone_from(new);
    }
}

/// Keeps the higher of two readings of an error counter.
fn worse<T: Copy + Ord>(old: &mut Option<T>, new: Option<T>) {
    *old = (*old).max(new);
}

fn absorb(all: &mut Evidence, new: &Evidence) -> Differences {
    let mut seen = Differences::default();
    seen.same("the number of GPUs", &mut all.gpu_count, &new.gpu_count);
    fill(&mut all.driver_version, &new.driver_version);
    seen.same("the RAM in MiB", &mut all.host.ram_mib, &new.host.ram_mib);
    fill(&mut all.host.nvme, &new.host.nvme);
    fill(&mut all.host.nics, &new.host.nics);
    fill(&mut all.host.uplink, &new.host.uplink);
    all.errors.extend_from_slice(&new.errors);
    all.all_reduce.extend_from_slice(&new.all_reduce);
    all.notes.extend_from_slice(&new.notes);
    all.doubts.extend_from_slice(&new.doubts);
    for gpu in &new.gpus {
        seen.subject = format!("GPU {}'s ", gpu.index);
        match all.gpus.binary_search_by_key(&gpu.index, |known| known.index) {
            Ok(at) => absorb_gpu(&mut all.gpus[at], gpu, &mut seen),
            Err(at) => all.gpus.insert(at, gpu.clone()),
        }
    }
    for pair in &new.pairs {
        match all.pairs.iter_mut().find(|known| known.gpus == pair.gpus) {
            Some(known) => absorb_pair(known, pair, &mut seen),
            None => all.pairs.push(pair.clone()),
        }
    }
    if let Some((count, last)) = all.gpu_count.zip(all.gpus.last())
        && last.index >= count
        && seen.hardware.is_empty()
    {
        let count = words::count(count as usize, "GPU");
        seen.hardware.push(format!("one has {count} and the other has a GPU {}", last.index));
    }
    seen
}

fn absorb_gpu(old: &mut Gpu, new: &Gpu, seen: &mut Differences) {
    if !old.name.as_ref().zip(new.name.as_ref()).is_some_and(|(a, b)| same_card(a, b)) {
        seen.same("name", &mut old.name, &new.name);
    }
    let [mut old_id, new_id] = [old.pci_device_id, new.pci_device_id].map(|id| id.map(|id| id.to_string()));
    seen.same("PCI device id", &mut old_id, &new_id);
    fill(&mut old.pci_device_id, &new.pci_device_id);
    seen.same("memory in MiB", &mut old.memory_mib, &new.memory_mib);
    seen.same("virtualisation", &mut old.virtualization, &new.virtualization);
    seen.same("highest PCIe generation", &mut old.pcie_max_generation, &new.pcie_max_generation);
    seen.same("PCIe width", &mut old.pcie_current_width, &new.pcie_current_width);
    let [mut old_fabric, new_fabric] =
        [old.fabric, new.fabric].map(|state| Some(state? != Fabric::NotSupported));
    seen.same("membership of a fabric", &mut old_fabric, &new_fabric);
    seen.same_identity("UUID", &mut old.uuid, &new.uuid);
    seen.same_identity("serial number", &mut old.serial, &new.serial);
    seen.same_identity("bus id", &mut old.bus_id, &new.bus_id);
    let [mut old_links, new_links] = [&*old, new]
        .map(|gpu| gpu.active_links().map(|links| links.map(|link| link.index).collect::<Vec<_>>()));
    seen.same("list of active NVLinks", &mut old_links, &new_links);
    match (&mut old.nvlinks, &new.nvlinks) {
        (Some(known), Some(links)) => absorb_links(known, links, seen),
        (known, links) => fill(known, links),
    }
    fill(&mut old.vbios_version, &new.vbios_version);
    fill(&mut old.numa_node, &new.numa_node);
    fill(&mut old.pcie_card_generation, &new.pcie_card_generation);
    fill(&mut old.pcie_current_generation, &new.pcie_current_generation);
    fill(&mut old.pcie_max_width, &new.pcie_max_width);
    fill(&mut old.switch_links, &new.switch_links);
    fill(&mut old.ecc, &new.ecc);
    fill(&mut old.idle, &new.idle);
    seen.same("MIG mode", &mut old.mig, &new.mig);
    old.absorb_health(new);
}

fn absorb_links(known: &mut [Link], links: &[Link], seen: &mut Differences) {
    for old in known {
        let Some(new) = links.iter().find(|new| new.index == old.index) else { continue };
        let what = format!("link {} speed in MB/s", old.index);
        seen.same(&what, &mut old.megabytes_per_second, &new.megabytes_per_second);
        fill(&mut old.far_end, &new.far_end);
        fill(&mut old.version, &new.version);
        worse(&mut old.corrected_errors, new.corrected_errors);
        worse(&mut old.serious_errors, new.serious_errors);
    }
}

fn absorb_pair(old: &mut Pair, new: &Pair, seen: &mut Differences) {
    seen.subject = format!("between GPU {} and GPU {}, ", old.gpus[0], old.gpus[1]);
    seen.same("the number of NVLinks", &mut old.nvlinks, &new.nvlinks);
    seen.same("P2P over NVLink", &mut old.p2p_nvlink, &new.p2p_nvlink);
    fill(&mut old.pcie_path, &new.pcie_path);
    fill(&mut old.p2p_read, &new.p2p_read);
}
