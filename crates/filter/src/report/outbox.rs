//! Reports that wait on disk while the API is away.
//!
//! Counters are cumulative, and each file of them has every lease that the API has yet to hear of. So one file
//! for each five minutes keeps the traffic's shape, and losing any but an instance's last loses no bytes.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use glacis_wire::{attack::AttackReport, counters::CounterReport};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::error::{Doing, Error, entries};

const FORMAT: u32 = 1;
const PERIOD_SECONDS: i64 = 300;
const MOST_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    Counters(CounterReport),
    Attack(Box<AttackReport>),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    #[serde(rename = "letter")]
    report: T,
}

#[derive(Clone)]
pub(crate) struct Outbox(PathBuf);

impl Outbox {
    pub(crate) fn new(state_folder: &Path) -> Self {
        Self(state_folder.join("outbox"))
    }

    /// Saves a report, in place of an earlier one on the same attack or the same five minutes.
    pub(crate) fn keep(&self, report: &Report) -> Result<(), Error> {
        let name = match report {
            Report::Attack(report) => format!("attack-{}.json", report.id),
            Report::Counters(report) => {
                format!("counters-{}-{:010}.json", report.instance, report.at.as_second() / PERIOD_SECONDS)
            }
        };
        self.write(&name, report)?;
        if matches!(report, Report::Counters(_)) { self.thin() } else { Ok(()) }
    }

    /// Saves the last counts of maps that are going. They have a file of their own, which sorts after the maps'
    /// others, so that a report that is under way meanwhile can neither replace nor remove them.
    pub(crate) fn keep_final(&self, report: CounterReport) -> Result<(), Error> {
        self.write(&format!("counters-{}-final.json", report.instance), &Report::Counters(report))
    }

    fn write(&self, name: &str, report: &Report) -> Result<(), Error> {
        let path = self.0.join(name);
        let draft = path.with_extension("draft");
        let write = || {
            fs::create_dir_all(&self.0)?;
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&Envelope { format: FORMAT, report })?)?;
            file.sync_data()?;
            fs::rename(&draft, &path)
        };
        write().doing(|| format!("write {}", path.display())).inspect_err(|_| _ = fs::remove_file(&draft))
    }

    /// Oldest first.
    pub(crate) fn waiting(&self) -> Result<Vec<PathBuf>, Error> {
        let mut paths = entries(&self.0)?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        Ok(paths)
    }

    /// A report that cannot be read is set aside, and kept.
    pub(crate) fn read(path: &Path) -> Option<Report> {
        let envelope =
            fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Envelope<Report>>(&bytes).ok());
        let report = envelope.filter(|envelope| envelope.format <= FORMAT).map(|envelope| envelope.report);
        if report.is_none() {
            warn!("{} is damaged or of a newer format, and is set aside as .unread", path.display());
            let _ = fs::rename(path, path.with_extension("unread"));
        }
        report
    }

    /// Over the size limit, every other file of counters goes.
    fn thin(&self) -> Result<(), Error> {
        let paths = self.waiting()?;
        if paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum::<u64>()
            > MOST_BYTES
        {
            let series =
                |path: &PathBuf| path.to_string_lossy().rsplit_once('-').map(|(start, _)| start.to_owned());
            let is_counters =
                |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('c'));
            for pair in paths
                .chunks_exact(2)
                .filter(|pair| is_counters(&pair[0]) && series(&pair[0]) == series(&pair[1]))
            {
                fs::remove_file(&pair[0]).doing(|| format!("remove {}", pair[0].display()))?;
            }
        }
        Ok(())
    }
}
