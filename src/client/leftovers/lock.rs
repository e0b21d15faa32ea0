//! Keeping `prune` away from a restore, during which containers are without their objects for a while.
//!
//! The lock is on the home's directory, so it holds up no other command. The kernel frees that of one that dies.

use std::fs::{File, TryLockError};
use std::time::Duration;

use super::{Error, Result};
use crate::home::error::OnFile;
use crate::home::{self, Home, if_present, wait};

/// Long enough to outlast another `prune`.
const PATIENCE: Duration = Duration::from_secs(10);

#[must_use]
pub(crate) struct PruneLock {
    _directory: Option<File>,
}

/// While the result lives, nothing is pruned in this home.
pub(crate) async fn postpone(home: &Home) -> home::Result<PruneLock> {
    lock(home, wait::PATIENCE, File::try_lock_shared).await
}

pub(crate) async fn take(home: &Home) -> Result<PruneLock> {
    lock(home, PATIENCE, File::try_lock).await.map_err(|error| match error {
        home::Error::Timeout(_) => Error::Busy,
        other => other.into(),
    })
}

async fn lock(home: &Home, limit: Duration, attempt: fn(&File) -> Result<(), TryLockError>) -> home::Result<PruneLock> {
    let directory = if_present(File::open(home.path())).on_file("open", home.path())?;
    let is_ours = async || match directory.as_ref().map(attempt) {
        None | Some(Ok(())) => Ok(true),
        Some(Err(TryLockError::WouldBlock)) => Ok(false),
        Some(Err(TryLockError::Error(error))) => Err(error).on_file("lock", home.path()),
    };
    wait::until("`capdock prune` to end", limit, is_ours).await?;
    Ok(PruneLock { _directory: directory })
}
