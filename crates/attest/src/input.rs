//! Where evidence comes from: this machine, files, or both.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use glacis_evidence::{
    Evidence, MAX_INPUT_BYTES,
    facts::{Host, Source},
};
use glacis_model::{catalogue::Catalogue, text};

use crate::{nvml, sysfs};

#[derive(clap::Args)]
pub(crate) struct Input {
    /// Saved output of nvidia-smi (-q -x, topo -m, nvlink -s, --query-gpu), all_reduce_perf or `collect`;
    /// - is standard input. With none, this machine is read
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read this machine as well as the files
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    machine: Machine,
}

#[derive(clap::Args)]
struct Machine {
    /// How long each of the four stages of asking the driver may take
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    /// The interface that carries the public route [default: that of the default route]
    #[arg(long, value_name = "NAME", env = "GLACIS_INTERFACE", value_parser = interface_name)]
    interface: Option<String>,
    /// Where sysfs is mounted; the routes are read from `proc` beside it
    #[arg(long, value_name = "DIR", default_value = "/sys")]
    sysfs: PathBuf,
}

impl Input {
    pub(crate) fn is_given(&self) -> bool {
        self.live || !self.files.is_empty()
    }

    pub(crate) fn evidence(&self) -> Result<Evidence> {
        let mut inputs = self.files.iter().map(|path| saved(path)).collect::<Result<Vec<_>>>()?;
        if self.live || inputs.is_empty() {
            inputs.insert(0, self.machine.evidence()?);
        }
        Ok(glacis_evidence::merge(&inputs)?)
    }

    /// The evidence that this machine signs, which says how it was read. nvidia-smi does not show the
    /// chassis, so where the files leave it out, it is read from this machine.
    pub(crate) fn statement(&self) -> Result<Evidence> {
        let mut evidence = match self.evidence() {
            // The API has to hear of it, or the machine's last pass would stay its newest verdict.
            Err(error) if error.is::<nvml::NoDriver>() => {
                let note = glacis_model::text::printable(&error.to_string()).chars().take(200).collect();
                Evidence { notes: vec![note], host: self.machine.host(), ..Evidence::default() }
            }
            other => other?,
        };
        if evidence.gpus.is_empty() {
            evidence.notes.iter().for_each(|note| eprintln!("{note}"));
        }
        evidence.source = Some(match (self.files.is_empty(), self.live) {
            (true, _) => Source::Live,
            (false, true) => Source::LiveAndSaved,
            (false, false) => Source::Saved,
        });
        if evidence.source == Some(Source::Saved) && evidence.host == Host::default() {
            evidence.host = self.machine.host();
            evidence
                .notes
                .push("the RAM, drives and port were read live, and not from the saved output".into());
        }
        Ok(evidence)
    }
}

impl Machine {
    /// This machine's evidence, with a name for messages.
    fn evidence(&self) -> Result<(String, Evidence), nvml::NoDriver> {
        let mut evidence = nvml::collect(Duration::from_secs(self.timeout))?;
        evidence.host = self.host();
        sysfs::add_numa_nodes(&mut evidence, &self.sysfs);
        Ok(("this machine".to_owned(), evidence))
    }

    fn host(&self) -> Host {
        sysfs::host(&self.sysfs, self.interface.as_deref())
    }
}

fn interface_name(text: &str) -> Result<String, &'static str> {
    let plain =
        (1..16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/');
    plain.then(|| text.to_owned()).ok_or("expected the name of a network interface, such as bond0")
}

/// A file's evidence, with a name for messages.
pub(crate) fn saved(path: &Path) -> Result<(String, Evidence)> {
    let evidence =
        glacis_evidence::read(&bytes(path)?).with_context(|| format!("cannot use {}", name(path)))?;
    Ok((name(path), evidence))
}

pub(crate) fn catalogue(path: Option<&Path>) -> Result<Catalogue> {
    let Some(path) = path else { return Ok(Catalogue::built_in().clone()) };
    Catalogue::extended(&text(path)?).with_context(|| format!("cannot use the catalogue {}", name(path)))
}

pub(crate) fn text(path: &Path) -> Result<String> {
    text::decode(&bytes(path)?).with_context(|| format!("cannot use {}", name(path)))
}

fn name(path: &Path) -> String {
    if path == "-" {
        "standard input".to_owned()
    } else {
        path.to_string_lossy().replace(char::is_control, "?")
    }
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let limit = MAX_INPUT_BYTES as u64 + 1;
    let read = if path == "-" {
        io::stdin().take(limit).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    read.with_context(|| format!("cannot read {}", name(path)))?;
    anyhow::ensure!(
        bytes.len() <= MAX_INPUT_BYTES,
        "cannot use {}: {}",
        name(path),
        glacis_evidence::Unusable::TooLarge
    );
    Ok(bytes)
}
