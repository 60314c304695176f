//! The commands of docs/deploying.md, taken from the page and run.

mod bgp;
mod flowspec;
mod one_box;

use std::fs;

use anyhow::{Context, Result};

use crate::deploy::deploy;

/// The code blocks of a section, with those of its subsections. There must be `N`, so that a test runs them all.
fn blocks<const N: usize>(heading: &str) -> Result<[String; N]> {
    let page = fs::read_to_string(deploy("../docs/deploying.md"))?;
    let section = page.split("\n## ").find_map(|section| section.strip_prefix(heading)?.strip_prefix('\n'));
    let fenced = section.with_context(|| format!("the guide has no section {heading}"))?.split("```");
    let blocks: Vec<_> =
        fenced.skip(1).step_by(2).map(|block| block.trim_start_matches("sh\n").to_owned()).collect();
    blocks
        .try_into()
        .ok()
        .with_context(|| format!("the section {heading} does not have {N} blocks of commands"))
}
