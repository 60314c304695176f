//! `glacis import` and `glacis export`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use glacis_client::{Call, Method};
use glacis_import::{Hints, MAX_FILE_BYTES, Message, Parsed};
use glacis_wire::api::import::{self, Event, MAX_FAULTS, MAX_ROWS, PoolBalance, Remark, Report};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;
use tokio::io::AsyncBufReadExt;

use super::{
    Options,
    plan::{explained, print, send},
    table::{aligned, printable},
};

#[derive(Args)]
#[command(after_help = "Examples:
  glacis import --dry-run ams.csv
  glacis import netbox_prefixes.csv netbox_addresses.csv --site 'Amsterdam DC 1=ams'
  glacis import db.203.0.113 --origin 113.0.203.in-addr.arpa")]
pub(crate) struct Import {
    /// Our own table or an export of NetBox or phpIPAM, as CSV or a workbook, or a reverse zone file; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also bring back leases that have ended, and replace records that were changed in Glacis
    #[arg(long)]
    overwrite: bool,
    /// The site of pools and machines whose row names none; as NAME=ID, the site that a name in the file means
    #[arg(long, value_name = "[NAME=]ID")]
    site: Vec<String>,
    /// The zone, if its file has no $ORIGIN
    #[arg(long, value_name = "ZONE")]
    origin: Option<String>,
    /// Leave out the PTRs that $GENERATE makes, so that their addresses stay free
    #[arg(long)]
    free_generated: bool,
    /// A VRF that faces the internet, and so is read like the global table
    #[arg(long, value_name = "NAME")]
    vrf: Vec<String>,
    /// A tenant that is you and not a customer, so that its prefixes can become pools
    #[arg(long, value_name = "NAME")]
    own_tenant: Vec<String>,
    #[command(flatten)]
    options: Options,
}

/// A message with its file.
#[derive(Serialize)]
struct Located {
    file: String,
    #[serde(flatten)]
    message: Message,
}

/// The files that were read, in the order of their rows.
struct Files(Vec<(String, Parsed)>);

impl Import {
    pub(super) async fn run(self) -> Result<()> {
        let files = Files::read(&self.files, self.hints()?)?;
        let mut faults = files.own(|parsed| &parsed.faults);
        let report = if faults.is_empty() { self.send(&files).await? } else { Report::default() };
        let mut notes = files.own(|parsed| &parsed.notes);
        notes.extend(report.notes.iter().filter_map(|note| files.locate(note)));
        faults.extend(report.faults.iter().filter_map(|fault| files.locate(fault)));
        if self.options.json {
            let summary = json!({
                "applied": report.applied,
                "counts": report.counts,
                "notes": notes,
                "faults": faults,
                "pools": report.pools,
            });
            print(&format!("{summary:#}\n"))?;
        } else if faults.is_empty() {
            print(&(notes.iter().map(Located::line).collect::<String>() + &summary(&report)))?;
        } else {
            eprint!("{}", faults.iter().map(Located::line).collect::<String>());
        }
        match faults.len() {
            0 => Ok(()),
            1 => bail!("nothing was imported, because of 1 fault"),
            count @ ..MAX_FAULTS => bail!("nothing was imported, because of {count} faults"),
            count => bail!("nothing was imported, because of {count} faults or more"),
        }
    }

    fn hints(&self) -> Result<Hints> {
        let mut hints = Hints {
            origin: self.origin.clone(),
            free_generated: self.free_generated,
            vrfs: self.vrf.clone(),
            own_tenants: self.own_tenant.clone(),
            ..Hints::default()
        };
        for site in &self.site {
            match site.rsplit_once('=') {
                Some((name, id)) => {
                    hints.site_names.push((name.trim().to_owned(), id.parse().context("--site")?))
                }
                None => {
                    let earlier = hints.site.replace(site.parse().context("--site")?);
                    ensure!(earlier.is_none(), "--site can be repeated only as NAME=ID");
                }
            }
        }
        Ok(hints)
    }

    async fn send(&self, files: &Files) -> Result<Report> {
        let import = import::Import {
            rows: files.0.iter().flat_map(|(_, parsed)| parsed.rows.clone()).collect(),
            serials: files.0.iter().flat_map(|(_, parsed)| parsed.serials.clone()).collect(),
            dry_run: self.dry_run,
            overwrite: self.overwrite,
        };
        ensure!(
            import.rows.len() <= MAX_ROWS,
            "the files have over {MAX_ROWS} rows, which is the limit of one import"
        );
        let call = Call::new(Method::POST, &["import"])
            .query("progress", Some(true))
            .reason(self.options.why.clone());
        let answer = self.options.client()?.stream(&call.body(&import)).await;
        let mut lines = answer.map_err(explained)?.lines();
        // It shows only on a terminal, and clears itself when dropped.
        let bar = ProgressBar::new(import.rows.len() as u64)
            .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} rows, {eta} left")?);
        let cut_off = "the API's answer was cut off. All of the import was made or none of it; run it again";
        loop {
            let line = lines.next_line().await.context(cut_off)?.context(cut_off)?;
            match serde_json::from_str(&line).context(cut_off)? {
                Event::Progress(rows) => bar.set_position(rows as u64),
                Event::Report(report) => return Ok(report),
                Event::Problem(problem) => return Err(anyhow!(printable(&problem.detail))),
            }
        }
    }
}

/// The file's name and its bytes, of which no more are read than it takes to see that there are too many.
fn load(path: &Path) -> Result<(String, Vec<u8>)> {
    let (name, mut bytes) = (path.to_string_lossy().into_owned(), Vec::new());
    let limit = MAX_FILE_BYTES as u64 + 1;
    let read = if name == "-" {
        io::stdin().take(limit).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    read.with_context(|| format!("could not read {}", printable(&name)))?;
    Ok((name, bytes))
}

impl Files {
    fn read(paths: &[PathBuf], mut hints: Hints) -> Result<Self> {
        let loaded: Vec<_> = paths.iter().map(|path| load(path)).collect::<Result<_>>()?;
        let read = |(name, bytes): &(String, Vec<u8>), hints: &Hints| {
            (name.clone(), glacis_import::read(name, bytes, hints))
        };
        let mut files: Vec<_> = loaded.iter().map(|file| read(file, &hints)).collect();
        // A zone file that lacks its origin may find it with the help of the other files' pools.
        let rows = files.iter().flat_map(|(_, parsed)| &parsed.rows);
        hints.pools = rows.filter_map(|row| Some(row.pool?.net())).collect();
        for (file, source) in
            files.iter_mut().zip(&loaded).filter(|((_, parsed), _)| !parsed.faults.is_empty())
        {
            *file = read(source, &hints);
        }
        Ok(Self(files))
    }

    /// The notes or the faults that the readers found, as opposed to the API.
    fn own(&self, messages: fn(&Parsed) -> &Vec<Message>) -> Vec<Located> {
        let all = self
            .0
            .iter()
            .flat_map(|(file, parsed)| messages(parsed).iter().map(move |message| (file, message)));
        all.map(|(file, message)| Located { file: file.clone(), message: message.clone() }).collect()
    }

    fn locate(&self, remark: &Remark) -> Option<Located> {
        let mut row = remark.row;
        for (file, parsed) in &self.0 {
            match row.checked_sub(parsed.rows.len()) {
                Some(later) => row = later,
                None => {
                    return Some(Located {
                        file: file.clone(),
                        message: parsed.locate(Remark { row, ..remark.clone() }),
                    });
                }
            }
        }
        None
    }
}

impl Located {
    fn line(&self) -> String {
        let Message { sheet, line, column, detail } = &self.message;
        let sheet = sheet.as_ref().map(|sheet| format!(", sheet {sheet}")).unwrap_or_default();
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let column = column.map(|column| format!(", column {column}")).unwrap_or_default();
        printable(&format!("{}{sheet}{line}{column}: {detail}", self.file)) + "\n"
    }
}

fn summary(report: &Report) -> String {
    let heading = ["", "CREATED", "CHANGED", "UNCHANGED"].map(str::to_owned).to_vec();
    let rows = report.counts.iter().map(|(kind, counts)| {
        vec![
            printable(kind),
            counts.created.to_string(),
            counts.changed.to_string(),
            counts.unchanged.to_string(),
        ]
    });
    let ending = if report.applied { "Imported.\n" } else { "This was a dry run; nothing was changed.\n" };
    aligned(&[heading].into_iter().chain(rows).collect::<Vec<_>>()) + ending + &balances(&report.pools)
}

/// A table of each pool's free IPv4 addresses or /64s.
fn balances(pools: &[PoolBalance]) -> String {
    if pools.is_empty() {
        return String::new();
    }
    let heading = ["POOL", "SITE", "FREE BEFORE", "FREE AFTER"].map(str::to_owned).to_vec();
    let rows = pools.iter().map(|pool| {
        let before = pool.free_before.map_or("new".to_owned(), |free| free.to_string());
        vec![pool.prefix.to_string(), printable(&pool.site), before, pool.free_after.to_string()]
    });
    format!("\n{}", aligned(&[heading].into_iter().chain(rows).collect::<Vec<_>>()))
}

pub(super) async fn export(options: &Options) -> Result<()> {
    let export: import::Export = send(&options.client()?, &Call::new(Method::GET, &["export"])).await?;
    print(&if options.json { format!("{:#}\n", json!(export)) } else { glacis_import::write(&export.rows) })
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_ends_with_each_pools_free_addresses() {
        let balance = |prefix: &str, free_before, free_after| PoolBalance {
            prefix: prefix.parse().unwrap(),
            site: "ams".to_owned(),
            free_before,
            free_after,
        };
        let pools = vec![balance("203.0.113.0/24", Some(254), 200), balance("2001:db8::/56", None, 253)];
        let printed = summary(&Report { applied: true, pools, ..Report::default() });
        let words: Vec<_> = printed.split_whitespace().collect();
        let ending =
            "Imported. POOL SITE FREE BEFORE FREE AFTER 203.0.113.0/24 ams 254 200 2001:db8::/56 ams new 253";
        assert!(words.join(" ").ends_with(ending), "{printed}");
    }
}
