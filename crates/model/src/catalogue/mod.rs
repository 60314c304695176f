//! What is for sale: cards, chassis, and the SKUs that they make.

mod file;
mod sku;

use std::sync::LazyLock;

pub use file::BadCatalogue;
use file::File;
pub use sku::{Chassis, LookAlike, Nvlink, PciDeviceId, Sku, Topology, pcie_gbs};

static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(|| {
    Catalogue::extended("").expect("a unit test shows that the built-in catalogue is valid")
});

/// Every SKU, by card and then by size.
#[derive(Clone, Debug, PartialEq)]
pub struct Catalogue {
    skus: Vec<Sku>,
    look_alikes: Vec<LookAlike>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a SKU in the catalogue; the nearest are {}", nearest.join(", "))]
pub struct UnknownSku {
    name: String,
    nearest: Vec<String>,
}

impl Catalogue {
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    /// The built-in catalogue with the entries of an operator's TOML file added, or put in place of
    /// those that they name.
    pub fn extended(toml: &str) -> Result<Self, BadCatalogue> {
        let mut file = File::parse(include_str!("../../../../config/catalogue.toml"))?;
        file.extend(File::parse(toml)?);
        Ok(Self { skus: file.skus()?, look_alikes: file.look_alike })
    }

    pub fn skus(&self) -> &[Sku] {
        &self.skus
    }

    pub fn look_alikes(&self) -> &[LookAlike] {
        &self.look_alikes
    }

    /// The SKU of this name, whatever its case.
    pub fn sku(&self, name: &str) -> Result<&Sku, UnknownSku> {
        self.skus.iter().find(|sku| sku.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let name: String = name.chars().take(80).collect();
            let typed = name.to_ascii_lowercase();
            let mut names: Vec<&str> = self.skus.iter().map(|sku| sku.name.as_str()).collect();
            names
                .sort_by_cached_key(|known| (!known.starts_with(&typed), strsim::levenshtein(known, &typed)));
            UnknownSku { name, nearest: names.into_iter().take(3).map(str::to_owned).collect() }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARD: &str =
        "[[card]]\nid = 'x1'\nname = 'X'\npci_device_id = '1234'\nmemory_mib = 1\npcie_generation = 3\n";

    fn sku(name: &str) -> &'static Sku {
        Catalogue::built_in().sku(name).unwrap()
    }

    #[test]
    fn the_port_follows_the_chassis() {
        let ports = [1, 2, 4, 8, 10].map(|count| {
            let chassis = &sku(&format!("{count}x-l40s")).chassis;
            (chassis.port_gbps, chassis.upgrade_gbps)
        });
        assert_eq!(ports, [(1, Some(10)), (2, Some(10)), (10, None), (25, None), (25, None)]);
    }

    #[test]
    fn the_topology_follows_the_card_and_the_count() {
        for (name, topology, group) in [
            ("8x-h100-sxm5", Topology::Switch, Some(8)),
            ("4x-a100-sxm4-80", Topology::SwitchOrMesh, Some(4)),
            ("4x-b200", Topology::Switch, Some(4)),
            ("8x-v100-sxm2-32", Topology::CubeMesh, Some(8)),
            ("2x-h100-pcie", Topology::Pcie, None),
            ("2x-h100-pcie-nvlink", Topology::Bridged, Some(2)),
            ("8x-h200-nvl-nvlink", Topology::Bridged, Some(4)),
            ("8x-h200-nvl-nvlink-pairs", Topology::Bridged, Some(2)),
            ("10x-h200-nvl-nvlink", Topology::Bridged, Some(2)),
        ] {
            let sku = sku(name);
            assert_eq!(
                (sku.topology, sku.nvlink.as_ref().map(|nvlink| nvlink.group)),
                (topology, group),
                "{name}"
            );
        }
    }

    #[test]
    fn every_nvlink_sku_has_an_all_reduce_floor_with_its_source() {
        for sku in Catalogue::built_in().skus() {
            let Some(nvlink) = &sku.nvlink else { continue };
            let floor = nvlink.all_reduce_gbs.unwrap();
            assert!((0.5..0.8).contains(&(floor / (nvlink.gbs / 2.0))), "{}: {floor}", sku.name);
            assert!(nvlink.all_reduce_source.is_some(), "{}", sku.name);
        }
        let floors = ["8x-a100-sxm4-80", "8x-b200", "2x-h100-nvl-nvlink", "2x-rtx-a6000-nvlink"]
            .map(|name| sku(name).nvlink.as_ref().unwrap().all_reduce_gbs.unwrap());
        assert_eq!(floors, [228.0, 540.0, 150.0, 32.0]);
    }

    #[test]
    fn a_floor_in_an_operators_file_needs_no_source() {
        let links = "nvlink = { links = 2, gbs = 100, bridges = [2], all_reduce = [{ gpus = 2, gbs = 41 }] }";
        let catalogue = Catalogue::extended(&format!("{CARD}{links}")).unwrap();
        assert_eq!(
            catalogue.sku("2x-x1-nvlink").unwrap().nvlink.as_ref().unwrap().all_reduce_gbs,
            Some(41.0)
        );
    }

    #[test]
    fn what_is_not_sold_is_refused_with_the_nearest_names() {
        for name in ["1x-h100-sxm5", "1x-h100-pcie-nvlink", "2x-l40s-nvlink", "3x-l4", ""] {
            assert!(Catalogue::built_in().sku(name).is_err(), "{name}");
        }
        let error = Catalogue::built_in().sku("8x-h100-sxm").unwrap_err().to_string();
        assert!(error.contains("the nearest are 8x-h100-sxm5, "), "{error}");
    }

    #[test]
    fn a_file_adds_and_replaces() {
        let chassis = "[[chassis]]\ngpus = 1\nram_gb = 64\nnvme_drives = 1\nnvme_gb = 960\nport_gbps = 5\n";
        let catalogue = Catalogue::extended(&format!("{CARD}{chassis}")).unwrap();
        assert_eq!(catalogue.sku("10x-x1").unwrap().gpu_name, "X");
        assert_eq!(catalogue.sku("1x-l4").unwrap().chassis.port_gbps, 5);
    }

    #[test]
    fn a_bad_file_is_refused_with_the_cause() {
        for (text, cause) in [
            (format!("{CARD}colour = 1"), "colour"),
            (format!("{CARD}counts = [3]"), "no chassis for 3 GPUs"),
            (format!("{CARD}{CARD}"), "twice"),
            (format!("{CARD}nvlink = {{ links = 2, gbs = 1 }}"), "either `board` or `bridges`"),
            (format!("{CARD}nvlink = {{ links = 2, gbs = 1, bridges = [0] }}"), "two cards or more"),
            (format!("{CARD}nvlink = {{ links = 0, gbs = 1, bridges = [2] }}"), "above zero"),
            (CARD.replace("x1", "X 1"), "lower-case"),
            (CARD.replace("x1", "h100-pcie-nvlink"), "twice"),
            (CARD.replace("1234", "12345"), "four hexadecimal digits"),
        ] {
            let error = Catalogue::extended(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
