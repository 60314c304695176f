//! `glacis check`: what `serve` would find, with nothing changed.

use anyhow::Result;
use tracing::warn;

use crate::{
    config::Config,
    serve::{Sockets, preflight},
    state_dir,
};

pub(crate) async fn run(config: &Config) -> Result<()> {
    preflight(config)?;
    if let Some(filter) = &config.filter {
        let findings = glacis_filter::check(filter)?;
        findings.warnings.iter().for_each(|warning| warn!("{warning}"));
        for (interface, instructions) in findings.verified {
            println!(
                "The filter loads for {interface}: the verifier went through {instructions} instructions."
            );
        }
    }
    if let Some(api) = &config.api {
        println!("{}", glacis_api::check(api, &config.state_dir).await?);
    }
    // The usual time to check a config is before a restart, while the old process still has the ports.
    if state_dir::is_in_use(&config.state_dir) {
        println!("Glacis is running on {}, so its ports were not tried.", config.state_dir.display());
    } else {
        Sockets::bind(config).await?;
    }
    println!("The config is ok, and this host can run it.");
    Ok(())
}
