//! Keeping `prune` away from a restore, during which containers are without their objects for a while.
//!
//! The lock is on the home's directory, so it holds up no other command.

use std::time::Duration;

use super::Error;
use crate::client::Result;
use crate::home::Home;
use crate::home::error::OnFile;
use crate::host::FileLock;
use crate::host::file::if_present;
use crate::host::lock::Target;
use crate::host::wait::{self, TimedOut};

/// Long enough to outlast another `prune`.
const PATIENCE: Duration = Duration::from_secs(10);

/// While the result lives, nothing is pruned in this home. A home that does not exist has no lock.
pub(crate) async fn postpone(home: &Home) -> Result<Option<FileLock>> {
    let taken = tokio::time::timeout(wait::PATIENCE, FileLock::take(Target::SharedFolder(home.path()), || {})).await;
    Ok(if_present(taken.map_err(|_| TimedOut("`capdock prune` to end".into()))?).on_file("lock", home.path())?)
}

pub(crate) async fn take(home: &Home) -> Result<Option<FileLock>> {
    let taken = tokio::time::timeout(PATIENCE, FileLock::take(Target::Folder(home.path()), || {})).await;
    Ok(if_present(taken.map_err(|_| Error::Busy)?).on_file("lock", home.path())?)
}
