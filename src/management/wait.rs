//! Waiting for something that sends no event.

use std::time::Duration;

use super::{Error, Result};

/// Start-up is a chain of such waits, so each one's delay adds up.
const POLL: Duration = Duration::from_millis(25);

/// How long a step that takes seconds may take on a machine that is very busy.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// Repeats `check` until it says yes or fails. `what` completes "waiting for ...".
pub(super) async fn until(what: &str, limit: Duration, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let polling = async {
        while !check().await? {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    };
    tokio::time::timeout(limit, polling).await.unwrap_or_else(|_| Err(Error::Timeout(what.to_owned())))
}
