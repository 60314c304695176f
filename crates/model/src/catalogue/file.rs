//! The catalogue's TOML form, and the SKUs that it makes.

use serde::Deserialize;

use super::{Chassis, LookAlike, Nvlink, PciDeviceId, Sku, Topology, pcie_gbs};

#[derive(Debug, thiserror::Error)]
pub enum BadCatalogue {
    #[error(transparent)]
    Syntax(#[from] toml::de::Error),
    #[error("{0} is given twice")]
    Twice(String),
    #[error("card {id:?}: {reason}")]
    Card { id: String, reason: String },
    #[error(
        "the chassis for {0} GPUs: `gpus` and `port_gbps` must be above zero, and `upgrade_gbps` above the port"
    )]
    Chassis(u32),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    chassis: Vec<ChassisEntry>,
    card: Vec<Card>,
    pub(super) look_alike: Vec<LookAlike>,
}

/// Unlike [`Chassis`] on the wire, this refuses a key that it does not know.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct ChassisEntry {
    gpus: u32,
    ram_gb: u64,
    nvme_drives: u32,
    nvme_gb: u64,
    port_gbps: u32,
    upgrade_gbps: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Card {
    id: String,
    name: String,
    pci_device_id: PciDeviceId,
    #[serde(default)]
    other_pci_device_ids: Vec<PciDeviceId>,
    memory_mib: u64,
    pcie_generation: u32,
    pcie_width: Option<u32>,
    counts: Option<Vec<u32>>,
    nvlink: Option<Links>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Links {
    links: u32,
    gbs: f64,
    board: Option<Board>,
    #[serde(default)]
    bridges: Vec<u32>,
    #[serde(default)]
    all_reduce: Vec<Floor>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Board {
    Switch,
    SwitchOrMesh,
    CubeMesh,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Floor {
    gpus: u32,
    gbs: f64,
    sharp_gbs: Option<f64>,
    source: Option<String>,
}

impl File {
    pub(super) fn parse(text: &str) -> Result<Self, BadCatalogue> {
        let file: Self = toml::from_str(text)?;
        unique(file.chassis.iter().map(|chassis| format!("the chassis for {} GPUs", chassis.gpus)))?;
        unique(file.card.iter().map(|card| format!("card {:?}", card.id)))?;
        Ok(file)
    }

    pub(super) fn extend(&mut self, other: Self) {
        overlay(&mut self.chassis, other.chassis, |chassis| &chassis.gpus);
        overlay(&mut self.card, other.card, |card| &card.id);
        overlay(&mut self.look_alike, other.look_alike, |card| &card.name);
        self.chassis.sort_by_key(|chassis| chassis.gpus);
    }

    pub(super) fn skus(&self) -> Result<Vec<Sku>, BadCatalogue> {
        let sizes = self.chassis.iter().map(|entry| entry.checked()).collect::<Result<Vec<_>, _>>()?;
        let mut skus = Vec::new();
        for card in &self.card {
            card.check(&sizes).map_err(|reason| BadCatalogue::Card { id: card.id.clone(), reason })?;
            let sold =
                |chassis: &&Chassis| card.counts.as_ref().is_none_or(|all| all.contains(&chassis.gpus));
            skus.extend(sizes.iter().filter(sold).flat_map(|chassis| card.skus(chassis)));
        }
        unique(skus.iter().map(|sku| format!("SKU {}", sku.name)))?;
        Ok(skus)
    }
}

impl ChassisEntry {
    fn checked(self) -> Result<Chassis, BadCatalogue> {
        let Self { gpus, ram_gb, nvme_drives, nvme_gb, port_gbps, upgrade_gbps } = self;
        if gpus == 0 || port_gbps == 0 || upgrade_gbps.is_some_and(|upgrade| upgrade <= port_gbps) {
            return Err(BadCatalogue::Chassis(gpus));
        }
        Ok(Chassis { gpus, ram_gb, nvme_drives, nvme_gb, port_gbps, upgrade_gbps })
    }
}

impl Card {
    fn check(&self, sizes: &[Chassis]) -> Result<(), String> {
        let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if !(1..=48).contains(&self.id.len()) || !self.id.bytes().all(plain) {
            return Err("an id is 1 to 48 lower-case letters, digits and hyphens".into());
        }
        if let Some(count) = self.counts.iter().flatten().find(|&&n| sizes.iter().all(|size| size.gpus != n))
        {
            return Err(format!("there is no chassis for {count} GPUs"));
        }
        let Some(links) = &self.nvlink else { return Ok(()) };
        if links.links == 0 || !links.gbs.is_normal() || links.gbs < 0.0 {
            return Err("`links` and `gbs` must be above zero".into());
        }
        if links.board.is_some() != links.bridges.is_empty() {
            return Err("`nvlink` takes either `board` or `bridges`".into());
        }
        if links.bridges.iter().any(|&cards| cards < 2) {
            return Err("a bridge joins two cards or more".into());
        }
        Ok(())
    }

    fn skus(&self, chassis: &Chassis) -> Vec<Sku> {
        let (count, pcie_width) = (chassis.gpus, self.pcie_width.unwrap_or(16));
        let pcie = pcie_gbs(self.pcie_generation, pcie_width);
        let sku = |suffix: &str, topology, nvlink| Sku {
            name: format!("{count}x-{}{suffix}", self.id),
            card: self.id.clone(),
            gpu_name: self.name.clone(),
            pci_device_id: self.pci_device_id,
            other_pci_device_ids: self.other_pci_device_ids.clone(),
            memory_mib: self.memory_mib,
            pcie_generation: self.pcie_generation,
            pcie_width,
            topology,
            nvlink,
            chassis: chassis.clone(),
        };
        let plain = sku("", Topology::Pcie, None);
        let Some(links) = self.nvlink.as_ref().filter(|_| count > 1) else { return vec![plain] };
        if let Some(board) = links.board {
            let topology = match board {
                Board::SwitchOrMesh if count <= 4 => Topology::SwitchOrMesh,
                Board::Switch | Board::SwitchOrMesh => Topology::Switch,
                Board::CubeMesh => Topology::CubeMesh,
            };
            return vec![sku("", topology, Some(links.joining(count, pcie)))];
        }
        let mut skus = vec![plain];
        if let Some(&largest) = links.bridges.iter().filter(|&&cards| count.is_multiple_of(cards)).max() {
            skus.push(sku("-nvlink", Topology::Bridged, Some(links.joining(largest, pcie))));
            if largest > 2 && links.bridges.contains(&2) && count.is_multiple_of(2) {
                skus.push(sku("-nvlink-pairs", Topology::Bridged, Some(links.joining(2, pcie))));
            }
        }
        skus
    }
}

impl Links {
    /// The links of a group of this many GPUs, whose PCIe links carry `pcie_gbs` in both directions together.
    fn joining(&self, group: u32, pcie_gbs: f64) -> Nvlink {
        let given = self.all_reduce.iter().find(|floor| floor.gpus == group).cloned();
        let floor = given.unwrap_or_else(|| self.derived_floor(group, pcie_gbs));
        Nvlink {
            links: self.links,
            gbs: self.gbs,
            group,
            all_reduce_gbs: Some(floor.gbs),
            all_reduce_sharp_gbs: floor.sharp_gbs,
            all_reduce_source: floor.source,
        }
    }

    /// `config/catalogue.toml` gives the measurements that these shares rest on.
    fn derived_floor(&self, gpus: u32, pcie_gbs: f64) -> Floor {
        let percent = if gpus == 2 { 50.0 } else { 60.0 };
        let (one_way, pcie) = (self.gbs / 2.0, pcie_gbs / 2.0);
        let (gbs, source) = match (one_way * percent / 100.0).floor() {
            share if share > pcie => (
                share,
                format!("derived: {percent}% of the {one_way} GB/s that the links carry in one direction"),
            ),
            _ => (pcie, "derived: what the card's PCIe link carries in one direction".to_owned()),
        };
        Floor { gpus, gbs, sharp_gbs: None, source: Some(source) }
    }
}

fn unique(mut names: impl Iterator<Item = String>) -> Result<(), BadCatalogue> {
    let mut seen = std::collections::HashSet::new();
    names.find(|name| !seen.insert(name.clone())).map_or(Ok(()), |name| Err(BadCatalogue::Twice(name)))
}

fn overlay<T, K: PartialEq>(base: &mut Vec<T>, entries: Vec<T>, key: impl Fn(&T) -> &K) {
    for entry in entries {
        match base.iter_mut().find(|old| key(old) == key(&entry)) {
            Some(old) => *old = entry,
            None => base.push(entry),
        }
    }
}
