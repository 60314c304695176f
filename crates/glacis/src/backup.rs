//! `glacis backup` and `glacis restore`.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, IsTerminal},
    path::{self, Path},
};

use anyhow::{Context, Result, ensure};
use glacis_api::{RestoreOptions, Restored};
use glacis_model::text::printable;
use tempfile::NamedTempFile;

use crate::{config::Config, state_dir};

/// In place of a file: standard output or input.
const PIPE: &str = "-";

fn api(config: &Config) -> Result<&glacis_api::Config> {
    config.api.as_ref().context("the config has no [api], and only the API has a database")
}

pub(crate) async fn backup(config: &Config, file: &Path) -> Result<()> {
    let (api, name) = (api(config)?, file.display());
    if file == PIPE {
        ensure!(!io::stdout().is_terminal(), "a backup holds secrets, and is not written to a terminal");
        glacis_api::backup(api, &config.state_dir, BufWriter::new(io::stdout())).await?;
        return Ok(());
    }
    ensure!(!file.exists(), "{name} exists already; choose another name");
    let unwritable = || format!("could not write {name}");
    let whole = path::absolute(file).with_context(unwritable)?;
    let folder = whole.parent().with_context(unwritable)?;
    // Only its owner can read it, and it gets its name once it is whole.
    let draft = NamedTempFile::new_in(folder).with_context(unwritable)?;
    let made = glacis_api::backup(api, &config.state_dir, BufWriter::new(draft.as_file())).await?;
    let keep = || {
        draft.as_file().sync_all()?;
        draft.persist_noclobber(&whole)?;
        File::open(folder)?.sync_all()
    };
    keep().with_context(unwritable)?;
    println!("Wrote {} rows, as of {}, to {name}.", made.rows, made.taken_at);
    Ok(())
}

pub(crate) async fn restore(config: &Config, file: &Path, options: RestoreOptions) -> Result<()> {
    let api = api(config)?;
    let input: Box<dyn io::Read> = if file == PIPE {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).with_context(|| format!("could not read {}", file.display()))?)
    };
    let _claim = state_dir::claim(&config.state_dir)?;
    let Restored { backup, differences, .. } =
        glacis_api::restore(api, &config.state_dir, BufReader::new(input), options).await?;
    differences.iter().for_each(|difference| println!("{}", printable(difference)));
    let (rows, taken_at) = (backup.rows, backup.taken_at);
    if options.dry_run {
        println!("This would restore {rows} rows, as of {taken_at}. Nothing was changed.");
    } else {
        println!("Restored {rows} rows, as of {taken_at}. The nodes will fetch their state anew.");
    }
    Ok(())
}
