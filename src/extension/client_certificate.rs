//! The certificate by which extensions can tell that it is the management cluster that calls.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::pki::{Identity, Sensitive};

static FILES: OnceLock<[PathBuf; 2]> = OnceLock::new();

#[derive(Debug, thiserror::Error)]
#[error("cannot read the client certificate for extensions from {}: {cause}", path.display())]
pub(crate) struct Unreadable {
    path: PathBuf,
    cause: io::Error,
}

/// Makes every call of this process present the certificate in these PEM files.
pub(crate) fn present_client_certificate(certificate: PathBuf, key: PathBuf) {
    FILES.get_or_init(|| [certificate, key]);
}

/// The files are read for each call, so that whoever issues them can renew them.
pub(super) async fn read() -> Result<Option<Identity>, Unreadable> {
    let Some([certificate, key]) = FILES.get() else { return Ok(None) };
    Ok(Some(Identity { cert: text_of(certificate).await?, key: Sensitive::new(text_of(key).await?) }))
}

async fn text_of(path: &Path) -> Result<String, Unreadable> {
    tokio::fs::read_to_string(path).await.map_err(|cause| Unreadable { path: path.to_owned(), cause })
}
