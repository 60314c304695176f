//! Making a client from the files that an operator names.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use glacis_client::Client;

/// No config, token or list of authorities comes near this, so a longer file is a mistaken path.
const MAX_FILE: u64 = 1 << 20;

/// A client that trusts the certificate authorities in `ca_file`, or else the system's.
pub fn connect(urls: &[String], token: String, ca_file: Option<&Path>) -> Result<Client> {
    let read = |path: &Path| {
        read_text(path).with_context(|| format!("could not read the CA file {}", path.display()))
    };
    Ok(Client::trusting(urls.to_vec(), token, ca_file.map(read).transpose()?.as_deref())?)
}

/// The text of a small file, in whichever encoding it was saved.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE, "it is longer than 1 MiB");
    Ok(glacis_model::text::decode(&bytes)?)
}
