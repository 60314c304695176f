//! `glacis init`.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result, bail};

const TEMPLATE: &str = include_str!("../../../config/glacis.toml");
const TEMPLATE_STATE_DIR: &str = r#"state_dir = "state""#;

pub(crate) fn run(dir: &Path) -> Result<()> {
    let dir = fs::create_dir_all(dir)
        .and_then(|()| dir.canonicalize())
        .with_context(|| format!("could not create {}", dir.display()))?;
    let (path, state_dir) = (dir.join("glacis.toml"), dir.join("state"));
    let quoted = toml::Value::from(state_dir.to_str().context("the folder's name is not UTF-8")?);
    let text = TEMPLATE.replacen(TEMPLATE_STATE_DIR, &format!("state_dir = {quoted}"), 1);

    let name = path.display();
    match File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{name} exists already, and was left as it is")
        }
        written => written.with_context(|| format!("could not write {name}"))?,
    }
    println!("Wrote {name}. Start it with:\n\n  glacis serve --config {name}\n");
    println!("The first start writes the operator's token to {}/operator.token.", state_dir.display());
    Ok(())
}
