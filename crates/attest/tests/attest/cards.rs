//! A healthy machine of every SKU passes, through the fake NVML and through saved output.

use glacis_model::catalogue::{Catalogue, Sku, Topology};

use crate::{in_directory, on, rig::Machine, saved};

/// What each card reports, written out here so that a mistake in the catalogue shows: its id in the
/// catalogue, name, PCI ids, MiB, PCIe generation, NVLinks, MB/s of a link, and how it repairs its memory.
const CARDS: &str = "
a100-sxm4-80 | NVIDIA A100-SXM4-80GB | 20B2 | 81920 | 4 | 12 | 25000 | rows
a100-sxm4-40 | NVIDIA A100-SXM4-40GB | 20B0 | 40960 | 4 | 12 | 25000 | rows
a100-pcie-80 | NVIDIA A100 80GB PCIe | 20B5 | 81920 | 4 | 12 | 25000 | rows
a100-pcie-40 | NVIDIA A100-PCIE-40GB | 20F1 | 40960 | 4 | 12 | 25000 | rows
h100-sxm5 | NVIDIA H100 80GB HBM3 | 2330 | 81559 | 5 | 18 | 26562 | rows
h100-pcie | NVIDIA H100 PCIe | 2331 | 81559 | 5 | 12 | 26562 | rows
h100-nvl | NVIDIA H100 NVL | 2321 | 95830 | 5 | 12 | 26562 | rows
h200-sxm | NVIDIA H200 | 2335 | 143771 | 5 | 18 | 26562 | rows
h200-nvl | NVIDIA H200 NVL | 233B | 143771 | 5 | 18 | 26562 | rows
b200 | NVIDIA B200 | 2901 2909 | 183359 | 5 | 18 | 53125 | rows
b300 | NVIDIA B300 SXM6 AC | 3182 | 275040 | 5 | 18 | 53125 | rows
gb200 | NVIDIA GB200 | 2941 | 189471 | 6 | 18 | 53125 | rows
gb300 | NVIDIA GB300 | 31C2 31C3 | 284208 | 6 | 18 | 53125 | rows
v100-sxm2-16 | Tesla V100-SXM2-16GB | 1DB1 | 16384 | 3 | 6 | 25781 | pages
v100-sxm2-32 | Tesla V100-SXM2-32GB | 1DB5 | 32768 | 3 | 6 | 25781 | pages
l4 | NVIDIA L4 | 27B8 | 23034 | 4 | 0 | 0 | rows
l40 | NVIDIA L40 | 26B5 | 46068 | 4 | 0 | 0 | rows
l40s | NVIDIA L40S | 26B9 | 46068 | 4 | 0 | 0 | rows
rtx-4090 | NVIDIA GeForce RTX 4090 | 2684 | 24564 | 4 | 0 | 0 | none
rtx-5090 | NVIDIA GeForce RTX 5090 | 2B85 | 32607 | 5 | 0 | 0 | none
rtx-a6000 | NVIDIA RTX A6000 | 2230 | 49140 | 4 | 4 | 14062 | rows
rtx-6000-ada | NVIDIA RTX 6000 Ada Generation | 26B1 | 49140 | 4 | 0 | 0 | rows
rtx-pro-6000 | NVIDIA RTX PRO 6000 Blackwell Server Edition | 2BB5 | 97887 | 5 | 0 | 0 | rows
rtx-pro-6000-workstation | NVIDIA RTX PRO 6000 Blackwell Workstation Edition | 2BB1 | 97887 | 5 | 0 | 0 | rows
";

/// A healthy machine, in the terms that both the fake NVML and the saved output are made from.
pub(crate) struct Healthy {
    pub(crate) name: &'static str,
    pub(crate) pci_id: &'static str,
    pub(crate) memory_mib: &'static str,
    pub(crate) generation: &'static str,
    pub(crate) links: u32,
    pub(crate) link_speed: u32,
    pub(crate) repairs: &'static str,
    pub(crate) count: u32,
    pub(crate) group: u32,
    /// `switch`, `cube`, `direct`, or empty where the GPUs are not joined.
    pub(crate) wiring: &'static str,
}

impl Healthy {
    /// One machine for each of the card's PCI ids.
    pub(crate) fn all(sku: &Sku) -> Vec<Self> {
        let mut rows = CARDS.lines().map(|line| line.split(" | ").collect::<Vec<_>>());
        let row = rows.find(|row| row[0] == sku.card).unwrap_or_else(|| panic!("add {} to CARDS", sku.card));
        let [_, name, ids, memory_mib, generation, links, speed, repairs] = row[..] else {
            panic!("{row:?}")
        };
        let count = sku.chassis.gpus;
        let wiring = match sku.topology {
            Topology::Switch => "switch",
            Topology::CubeMesh if count == 8 => "cube",
            Topology::CubeMesh | Topology::SwitchOrMesh | Topology::Bridged => "direct",
            Topology::Pcie => "",
        };
        let (links, link_speed) = (links.parse().unwrap(), speed.parse().unwrap());
        let group = sku.nvlink.as_ref().map_or(count, |nvlink| nvlink.group);
        let machine = |pci_id| Self {
            name,
            pci_id,
            memory_mib,
            generation,
            links,
            link_speed,
            repairs,
            count,
            group,
            wiring,
        };
        ids.split(' ').map(machine).collect()
    }

    /// Switched boards register with a fabric from Hopper on.
    pub(crate) fn has_fabric(&self) -> bool {
        self.wiring == "switch" && self.links == 18
    }

    pub(crate) fn settings(&self) -> String {
        let Self { name, pci_id, memory_mib, generation, links, link_speed, count, group, wiring, .. } = self;
        format!(
            "NAME={name},PCI_ID=0x{pci_id},MEMORY={memory_mib},GENERATION={generation},COUNT={count},GROUP={group},\
             LINKS={links},SPEED={link_speed},WIRING={wiring},REPAIRS={},FABRIC={}",
            self.repairs.replace("rows", ""),
            if self.has_fabric() { 3 } else { 0 }
        )
    }
}

#[test]
fn a_healthy_machine_of_every_sku_passes_live_and_from_saved_output() {
    let machine = Machine::new();
    for sku in Catalogue::built_in().skus() {
        for healthy in Healthy::all(sku) {
            machine.write("session.txt", &(saved::xml(&healthy, &[]) + &saved::links(&healthy)));
            let check = format!("check --json --sku {}", sku.name);
            let live = on(&machine, &healthy.settings(), &check);
            for run in [live, in_directory(&machine.path(""), &format!("{check} --gpus-only session.txt"))] {
                assert_eq!(
                    run.status,
                    0,
                    "{}: {:?} {:?}",
                    sku.name,
                    run.checks("fail"),
                    run.checks("unknown")
                );
            }
        }
    }
}
