//! `glacis zone`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Subcommand;
use glacis_client::{Call, Client, Method};
use glacis_dns::{DnsReplica, FEED_PATH};
use glacis_wire::api::zone::{Zone, ZoneKind};
use serde_json::{Value, json};

use super::{
    Options, Plan,
    plan::{pages, print},
    table::printable,
};

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis zone list
  glacis zone domain
  glacis zone delegations
  glacis zone export 113.0.203.in-addr.arpa > 113.zone
  glacis zone export --dir zones")]
pub(crate) enum Verb {
    /// Show the domain of the forward names, and its name servers
    Domain,
    /// List the zones that the name servers serve
    List,
    /// Print the records to ask of the registry, or of whoever has each zone's parent
    Delegations,
    /// Print a zone as a zone file, or write all of them to a folder
    Export {
        #[arg(required_unless_present = "dir")]
        zone: Option<String>,
        /// Write ZONE.zone here, for that zone or for each; a / in a name becomes %2F
        #[arg(long)]
        dir: Option<PathBuf>,
    },
}

pub(super) async fn run(verb: Verb, options: &Options) -> Result<()> {
    let (text, value) = match verb {
        Verb::Domain => return Plan::get(&["domain"]).carry_out(options).await,
        Verb::List => {
            return Plan::list(&["zones"], &["name", "kind", "prefix", "serial"]).carry_out(options).await;
        }
        Verb::Delegations => delegations(zones(&options.client()?).await?),
        Verb::Export { zone, dir } => export(&options.client()?, zone, dir).await?,
    };
    print(&if options.json { format!("{value:#}\n") } else { text }).map(drop)
}

async fn zones(client: &Client) -> Result<Vec<Zone>> {
    let all = pages(client, &Call::new(Method::GET, &["zones"]), None).await?;
    Ok(serde_json::from_value(all.items.into())?)
}

fn delegations(mut zones: Vec<Zone>) -> (String, Value) {
    zones.retain(|zone| !zone.delegation.is_empty());
    zones.sort_by_key(|zone| zone.prefix);
    let mut text = String::new();
    for zone in &zones {
        let heading = match (zone.kind, zone.prefix) {
            (ZoneKind::Classless, Some(prefix)) => {
                format!("; {prefix}: ask whoever has the reverse zone of its /24")
            }
            (_, Some(prefix)) => format!("; {prefix}: ask your registry, or whoever assigned it to you"),
            (_, None) => format!("; {}: add these to its parent zone", zone.name),
        };
        text.extend([&heading].into_iter().chain(&zone.delegation).map(|line| printable(line) + "\n"));
        text.push('\n');
    }
    (text, json!({"items": zones, "next_cursor": null}))
}

/// The files are written by the name server's own code, from the state that it follows.
async fn export(client: &Client, zone: Option<String>, dir: Option<PathBuf>) -> Result<(String, Value)> {
    let names = match zone {
        Some(name) => vec![name.trim_end_matches('.').to_ascii_lowercase()],
        None => zones(client).await?.into_iter().map(|zone| zone.name).collect(),
    };
    let mut replica = DnsReplica::detached();
    glacis_node::load_snapshot(client, FEED_PATH, &mut replica).await.map_err(|error| anyhow!(error))?;
    let mut written = Vec::new();
    for name in names {
        let missing = || format!("there is no zone {}; `glacis zone list` shows them all", printable(&name));
        let text = replica.zone_file(&name).with_context(missing)?.to_string();
        let Some(dir) = &dir else {
            let value = json!({"name": name, "text": text});
            return Ok((text, value));
        };
        let path = dir.join(format!("{}.zone", name.replace('/', "%2F")));
        fs::create_dir_all(dir)
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("could not write {}", path.display()))?;
        written.push(path.display().to_string());
    }
    Ok((written.iter().map(|path| printable(path) + "\n").collect(), json!({"files": written})))
}
