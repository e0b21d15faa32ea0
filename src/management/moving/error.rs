//! Why objects could not be moved, saved or restored. The first line says what happened, and the last what to do.

use std::path::PathBuf;

use crate::management::{self, clusters};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Management(#[from] management::Error),
    #[error(transparent)]
    Clusters(#[from] clusters::Error),
    #[error("the objects are still changing:\n  {}\nTry again when that is over.", .0.join("\n  "))]
    Unsettled(Vec<String>),
    #[error("timed out waiting for {0}")]
    TimedOut(String),
    #[error("the management API does not serve {}\nInstall the same providers in it first.", .0.join(", "))]
    Unserved(Vec<String>),
    #[error("{0} is being deleted, so it cannot be created again yet")]
    StillDeleting(String),
    #[error("{} cannot be restored: {why}", path.display())]
    Damaged { path: PathBuf, why: String },
}
