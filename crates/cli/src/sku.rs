//! `glacis sku`.

use clap::Subcommand;

use super::{Plan, table::Columns};

const COLUMNS: Columns = &[
    "name",
    "topology",
    "nvlink.gbs",
    "chassis.ram_gb",
    "chassis.nvme_drives",
    "chassis.nvme_gb",
    "chassis.port_gbps",
    "gpu_name",
];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis sku list
  glacis sku show 8x-h100-sxm5")]
pub(crate) enum Verb {
    /// List what is sold
    List,
    /// Show what a SKU promises
    Show { name: String },
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::List => Self::list(&["skus"], COLUMNS),
            Verb::Show { name } => Self::get(&["skus", &name]),
        }
    }
}
