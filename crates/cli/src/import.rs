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
use glacis_wire::api::import::{self, Event, MAX_FAULTS, MAX_ROWS, Remark, Report};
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
    /// Our own CSV, NetBox's prefixes or addresses, or a reverse zone file; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The site of pools and machines whose row names none; as NAME=ID, the site that a name in the file means
    #[arg(long, value_name = "[NAME=]ID")]
    site: Vec<String>,
    /// The zone, if its file has no $ORIGIN
    #[arg(long, value_name = "ZONE")]
    origin: Option<String>,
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
        let hints = self.hints()?;
        let files = Files(self.files.iter().map(|path| read(path, &hints)).collect::<Result<_>>()?);
        let mut faults = files.own(|parsed| &parsed.faults);
        let report = if faults.is_empty() { self.send(&files).await? } else { Report::default() };
        let mut notes = files.own(|parsed| &parsed.notes);
        notes.extend(report.notes.iter().filter_map(|note| files.locate(note)));
        faults.extend(report.faults.iter().filter_map(|fault| files.locate(fault)));
        if self.options.json {
            let summary =
                json!({"applied": report.applied, "counts": report.counts, "notes": notes, "faults": faults});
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
        let mut hints = Hints { origin: self.origin.clone(), ..Hints::default() };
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
            overwrite: false,
        };
        ensure!(
            import.rows.len() <= MAX_ROWS,
            "the files have over {MAX_ROWS} rows, which is the limit of one import"
        );
        let call = Call::new(Method::POST, &["import"])
            .query("progress", Some(true))
            .reason(self.options.why.clone());
        let answer = self.options.client()?.stream(&call.body(json!(import))).await;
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

fn read(path: &Path, hints: &Hints) -> Result<(String, Parsed)> {
    let (name, mut bytes) = (path.to_string_lossy().into_owned(), Vec::new());
    let limit = MAX_FILE_BYTES as u64 + 1;
    let read = if name == "-" {
        io::stdin().take(limit).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    read.with_context(|| format!("could not read {}", printable(&name)))?;
    let parsed = glacis_import::read(&name, &bytes, hints);
    Ok((name, parsed))
}

impl Files {
    /// What was said while reading them.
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
        let Message { line, column, detail } = &self.message;
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let column = column.map(|column| format!(", column {column}")).unwrap_or_default();
        printable(&format!("{}{line}{column}: {detail}", self.file)) + "\n"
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
    aligned(&[heading].into_iter().chain(rows).collect::<Vec<_>>()) + ending
}

pub(super) async fn export(options: &Options) -> Result<()> {
    let export: import::Export = send(&options.client()?, &Call::new(Method::GET, &["export"])).await?;
    print(&if options.json { format!("{:#}\n", json!(export)) } else { glacis_import::write(&export.rows) })
        .map(drop)
}
