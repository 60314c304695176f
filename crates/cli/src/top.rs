//! `glacis top`: what is going on at every site, redrawn as it changes.

use std::{
    cmp::Reverse,
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use glacis_client::{Call, Client, Method};
use glacis_wire::api::{attack::Attack, node::Node, site::Site, traffic::SiteTraffic};
use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Options,
    chart::scaled,
    plan::{pages, print, send},
    table::{aligned, printable},
};

/// Rates are means over at least this long, which makes the counters' delay of a few seconds matter little.
const SHORTEST_MEAN: SignedDuration = SignedDuration::from_mins(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
#[command(after_help = "Examples:
  glacis top
  glacis top --site ams --rows 20 --once")]
pub(crate) struct Top {
    /// Only this site
    #[arg(long)]
    site: Option<String>,
    /// The most attacks, ports and nodes to show
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=20))]
    rows: u8,
    /// Seconds between updates
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    /// Print once and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Picture {
    at: Timestamp,
    sites: Vec<SiteTraffic>,
    /// Those under way, the largest first.
    attacks: Vec<Attack>,
    nodes: Vec<Node>,
}

impl Top {
    pub(super) async fn run(self) -> Result<()> {
        let client = self.options.client()?;
        let mut text = self.text(&client).await?;
        if self.once || !io::stdout().is_terminal() {
            return print(&text).map(drop);
        }
        while print(&format!("{CLEAR_SCREEN}{text}"))? {
            tokio::time::sleep(Duration::from_secs(self.interval)).await;
            // An API that is away for a moment is just when this is being watched.
            let trouble = |error| format!("{}\nTrying again.\n", printable(&format!("{error:#}")));
            text = self.text(&client).await.unwrap_or_else(trouble);
        }
        Ok(())
    }

    async fn text(&self, client: &Client) -> Result<String> {
        let picture = Picture::take(client, self.site.as_deref()).await?;
        Ok(if self.options.json {
            serde_json::to_string_pretty(&picture)? + "\n"
        } else {
            picture.draw(self.rows.into())
        })
    }
}

async fn list<T: DeserializeOwned>(client: &Client, call: Call) -> Result<Vec<T>> {
    Ok(serde_json::from_value(pages(client, &call, None).await?.items.into())?)
}

impl Picture {
    async fn take(client: &Client, only: Option<&str>) -> Result<Self> {
        let (at, get) = (Timestamp::now(), |path: &[&str]| Call::new(Method::GET, path));
        let ids = match only {
            Some(id) => vec![id.to_owned()],
            None => list::<Site>(client, get(&["sites"])).await?.into_iter().map(|site| site.id).collect(),
        };
        let mut sites = Vec::new();
        for id in ids {
            let call = get(&["sites", &id, "traffic"]).query("from", Some(at - SHORTEST_MEAN));
            sites.push(send(client, &call).await?);
        }
        let mut attacks: Vec<Attack> =
            list(client, get(&["attacks"]).query("ongoing", Some(true)).query("site", only)).await?;
        attacks.sort_by_key(|attack| Reverse(attack.figures.peak_bits_per_second));
        let mut nodes: Vec<Node> = list(client, get(&["nodes"])).await?;
        nodes.retain(|node| only.is_none() || node.site.is_none() || node.site.as_deref() == only);
        Ok(Self { at, sites, attacks, nodes })
    }

    fn seconds_since(&self, time: Timestamp) -> u64 {
        self.at.duration_since(time).as_secs().try_into().unwrap_or(0)
    }

    fn rate(&self, site: &SiteTraffic, bytes: u64) -> String {
        scaled((bytes / self.seconds_since(site.report.from).max(1)).saturating_mul(8), "bit/s")
    }

    fn draw(&self, rows: usize) -> String {
        let since = self.sites.first().map_or(self.at, |site| site.report.from);
        let heading = format!(
            "Glacis at {} UTC. Attacks under way: {}. Rates are means since {}.\n",
            self.at.strftime("%T"),
            self.attacks.len(),
            since.strftime("%R")
        );
        let tables = [self.site_rows(), self.attack_rows(rows), self.port_rows(rows), self.node_rows(rows)];
        [heading].into_iter().chain(tables.into_iter().flatten()).collect::<Vec<_>>().join("\n")
    }

    fn site_rows(&self) -> Option<String> {
        let rows = self.sites.iter().map(|site| {
            let totals = site.report.totals;
            // Routers of an earlier release count no uplinks, and the sum of the ports then stands in for them.
            let (inbound, outbound) = match &site.uplinks {
                Some(uplinks) => (uplinks.usage.totals.in_bytes, uplinks.usage.totals.out_bytes),
                None => (totals.in_bytes, totals.out_bytes),
            };
            let [inbound, outbound, filtered] =
                [inbound, outbound, totals.filtered_bytes].map(|bytes| self.rate(site, bytes));
            let routers = self.nodes.iter().filter(|node| node.site.as_ref() == Some(&site.site));
            [site.site.clone(), inbound, outbound, filtered, routers.count().to_string()]
        });
        table(["SITE", "IN", "OUT", "FILTERED", "ROUTERS"], rows)
    }

    fn attack_rows(&self, most: usize) -> Option<String> {
        let rows = self.attacks.iter().take(most).map(|attack| {
            let (figures, pool) = (&attack.figures, attack.pool.map(|pool| pool.to_string()));
            let vectors = Vec::from_iter(figures.vectors.iter().take(3).map(String::as_str)).join(", ");
            [
                attack.id.clone(),
                attack.site.clone(),
                attack.customer.clone().or(pool).unwrap_or_default(),
                format!("{:?}", attack.direction).to_lowercase(),
                format!("{} s", self.seconds_since(attack.started_at)),
                scaled(figures.peak_bits_per_second, "bit/s"),
                vectors,
            ]
        });
        table(["ATTACK", "SITE", "HOLDER", "WAY", "FOR", "PEAK", "VECTORS"], rows)
    }

    fn port_rows(&self, most: usize) -> Option<String> {
        let mut ports = Vec::from_iter(
            self.sites.iter().flat_map(|site| site.busiest.iter().map(move |port| (site, port))),
        );
        ports.sort_by_key(|(_, port)| Reverse(port.in_bytes.saturating_add(port.out_bytes)));
        let rows = ports.into_iter().take(most).map(|(site, port)| {
            let [inbound, outbound] = [port.in_bytes, port.out_bytes].map(|bytes| self.rate(site, bytes));
            let speed = format!("{} Gbit/s", port.port_gbps);
            [port.machine.clone(), site.site.clone(), port.customer.clone(), inbound, outbound, speed]
        });
        table(["MACHINE", "SITE", "CUSTOMER", "IN", "OUT", "PORT"], rows)
    }

    /// The worst first.
    fn node_rows(&self, most: usize) -> Option<String> {
        let mut nodes = Vec::from_iter(&self.nodes);
        nodes.sort_by_key(|node| (Reverse(self.seconds_since(node.seen_at) / 60), Reverse(node.behind)));
        let rows = nodes.into_iter().take(most).map(|node| {
            [node.id.clone(), node.behind.to_string(), format!("{} s ago", self.seconds_since(node.seen_at))]
        });
        table(["NODE", "BEHIND", "HEARD"], rows)
    }
}

/// Nothing, if there are no rows.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<String> {
    let mut lines = vec![headings.map(str::to_owned).to_vec()];
    lines.extend(rows.map(|row| row.iter().map(|cell| printable(cell)).collect()));
    (lines.len() > 1).then(|| aligned(&lines))
}
