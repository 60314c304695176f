//! Lets `glacis lift` reach a route whose rule has left the kernel, as it does soon after a carrier drops the flood.
//!
//! The daemon keeps an empty file for each rule that has a route. The command writes the end of the lift into it.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use crate::error::{Doing, Error, entries};

pub(crate) struct LiftFiles(PathBuf);

impl LiftFiles {
    pub(crate) fn new(state_folder: &Path) -> Self {
        Self(state_folder.join("flowspec"))
    }

    fn files(&self) -> Result<impl Iterator<Item = (String, PathBuf)>, Error> {
        Ok(entries(&self.0)?
            .into_iter()
            .filter_map(|path| Some((path.file_name()?.to_str()?.to_owned(), path))))
    }

    /// Asks the daemon to lift a rule, and says whether the rule has a route.
    pub(crate) fn ask(&self, rule: &str, until: Timestamp) -> Result<bool, Error> {
        let Some((_, path)) = self.files()?.find(|(name, _)| name == rule) else { return Ok(false) };
        match File::options().write(true).truncate(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            file => {
                let written = file.and_then(|mut file| file.write_all(until.to_string().as_bytes()));
                written.map(|()| true).doing(|| format!("write {}", path.display()))
            }
        }
    }

    /// The lifts that have been asked for.
    pub(crate) fn asked(&self) -> Result<Vec<(String, Timestamp)>, Error> {
        let read = |(rule, path)| Some((rule, fs::read_to_string::<PathBuf>(path).ok()?.parse().ok()?));
        Ok(self.files()?.filter_map(read).collect())
    }

    /// Makes the files those of `rules`.
    pub(crate) fn list(&self, rules: &BTreeSet<String>) -> Result<(), Error> {
        let files = Vec::from_iter(self.files()?);
        let write = || -> io::Result<()> {
            files
                .iter()
                .filter(|(rule, _)| !rules.contains(rule))
                .try_for_each(|(_, path)| fs::remove_file(path))?;
            for rule in rules.iter().filter(|rule| !files.iter().any(|(listed, _)| listed == *rule)) {
                fs::create_dir_all(&self.0)?;
                File::create(self.0.join(rule))?;
            }
            Ok(())
        };
        write().doing(|| format!("write in {}", self.0.display()))
    }
}
