//! The commands that act on this router's kernel, and need neither the daemon nor the API.

use std::{io::Write, net::IpAddr};

use anyhow::{Context, Result, ensure};
use glacis_wire::api::rule::LONGEST_LIFT;
use jiff::SignedDuration;

use crate::config::Config;

fn filter(config: &Config) -> Result<&glacis_filter::Config> {
    let filter = config.filter.as_ref().context("the config has no [filter]")?;
    glacis_filter::check_privileges()?;
    Ok(filter)
}

pub(crate) fn detach(config: &Config) -> Result<()> {
    match glacis_filter::detach(filter(config)?, &config.filter_folder(), &config.node_name)?.as_slice() {
        [] => println!("The filter was not attached."),
        interfaces => {
            println!("The filter is off {}. Port 25 is open to every machine.", interfaces.join(", "))
        }
    }
    Ok(())
}

pub(crate) fn explain(config: &Config, address: IpAddr, json: bool) -> Result<()> {
    let explanation = glacis_filter::explain(filter(config)?, address)?;
    let text =
        if json { serde_json::to_string_pretty(&explanation)? + "\n" } else { explanation.to_string() };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

pub(crate) fn lift(config: &Config, rule: &str, time: SignedDuration) -> Result<()> {
    ensure!(!time.is_negative() && time <= LONGEST_LIFT, "--for takes 0s to 24h");
    let until = glacis_filter::lift(filter(config)?, &config.filter_folder(), rule, time.unsigned_abs())?;
    println!("{rule} is lifted on this router until {until:.0}. The ceilings still apply.");
    Ok(())
}
