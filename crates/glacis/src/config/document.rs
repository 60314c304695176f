//! The config as it is written, so that a reload can take some keys of a new one and name the rest.

use std::{
    collections::BTreeSet,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::{Config, parse::parse, read_text};

#[derive(Clone)]
pub(crate) struct Document {
    /// As it was given on the command line.
    pub path: PathBuf,
    keys: Table,
}

impl Document {
    /// Reads a file that must be a sound config.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text =
            read_text(path).with_context(|| format!("could not read the config {}", path.display()))?;
        // Only an error that is found in the text can name its line.
        let keys = parse::<Config>(&text).and_then(|config| config.validate()).and_then(|()| parse(&text));
        Ok(Self { path: path.to_owned(), keys: keys.with_context(|| path.display().to_string())? })
    }

    pub(crate) fn config(&self) -> Result<Config> {
        let mut config: Config = self.keys.clone().try_into()?;
        config.anchor_paths(path::absolute(&self.path)?.parent().unwrap_or(Path::new("/")));
        if let Some(dns) = &mut config.dns {
            dns.nsid.get_or_insert_with(|| config.node_name.clone());
            if let Some(filter) = &mut config.filter {
                filter.dns_xdp = dns.xdp.iter().map(ToString::to_string).collect();
            }
        }
        Ok(config)
    }

    /// This document with the keys of `new` that a running process can take.
    pub(crate) fn reloaded_from(&self, new: &Self) -> Self {
        let reloadable: [(&str, &[&str]); 2] =
            [("control", &["urls", "token_file", "ca_file"]), ("filter", &glacis_filter::Config::RELOADABLE)];
        let mut merged = self.clone();
        for (section, keys) in reloadable {
            if let (Some(Value::Table(ours)), Some(Value::Table(theirs))) =
                (merged.keys.get_mut(section), new.keys.get(section))
            {
                for &key in keys {
                    match theirs.get(key) {
                        Some(value) => ours.insert(key.to_owned(), value.clone()),
                        None => ours.remove(key),
                    };
                }
            }
        }
        merged
    }

    /// The keys that `other` has otherwise, as `state_dir`, `filter.peers`, or `dns` for a whole section.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        differences(&self.keys, &other.keys)
    }
}

fn differences(one: &Table, other: &Table) -> Vec<String> {
    let keys: BTreeSet<&String> = one.keys().chain(other.keys()).collect();
    let names = keys.into_iter().flat_map(|key| match (one.get(key), other.get(key)) {
        (Some(Value::Table(one)), Some(Value::Table(other))) => {
            differences(one, other).iter().map(|inner| format!("{key}.{inner}")).collect()
        }
        (one, other) => Vec::from_iter((one != other).then(|| key.clone())),
    });
    names.collect()
}
