//! The operator's way in: a token in the state folder.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use glacis_control::Control;
use glacis_store::Actor;
use glacis_wire::api::token::{NewToken, Role};
use tempfile::NamedTempFile;
use tracing::info;

use crate::Error;

/// The file in the state folder that the first start writes.
pub const OPERATOR_TOKEN_FILE: &str = "operator.token";

/// Writes a new token if the file is missing or from another database, or if no operator token works any more.
pub(crate) async fn ensure(
    control: &Control,
    state_dir: &Path,
    failed: impl Fn(glacis_control::Error) -> Error + Copy,
) -> Result<(), Error> {
    let path = state_dir.join(OPERATOR_TOKEN_FILE);
    let unusable = |source| Error::File { path: path.clone(), source };
    let secret = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(unusable)?,
    };
    let mut change = control.change(Actor::system()).await.map_err(failed)?;
    let secret = String::from_utf8_lossy(&secret);
    let is_usable = async {
        Ok(change.token_with_secret(secret.trim()).await?.is_some() && change.has_operator().await?)
    };
    if is_usable.await.map_err(failed)? {
        return Ok(());
    }
    let new = NewToken { name: OPERATOR_TOKEN_FILE.parse().ok(), ..NewToken::of(Role::Operator) };
    let issued = change.create_token(&new).await.map_err(failed)?;
    // The file comes first: after a crash in between, the next start finds it unknown and tries again.
    write_private(state_dir, &path, &issued.token).map_err(unusable)?;
    change.commit().await.map_err(failed)?;
    info!("wrote an operator token to {}", path.display());
    Ok(())
}

/// A temporary file has mode 0600.
fn write_private(folder: &Path, path: &Path, secret: &str) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{secret}")?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}
