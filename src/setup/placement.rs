//! What commands ask of a home's daemon, whether it is a process here or a Deployment in the cluster.

use super::status::{Status, status};
use super::{background, in_cluster};
use crate::daemon::Accept;
use crate::home::{Error, Home, Management, Result, external};
use crate::host::Progress;

/// Returns once a suitable daemon serves, and says whether it had to be started. The caller holds the home's lock.
pub(crate) async fn ensure(
    home: &Home,
    management: &Management,
    accept: Accept,
    progress: &dyn Progress,
) -> Result<bool> {
    match &management.settings.in_cluster {
        Some(options) => in_cluster::ensure(home, management, options, progress).await,
        None => background::ensure(home, management, accept, progress).await,
    }
}

/// Settings that cannot be read must not keep anyone from finding or stopping a process.
pub(crate) fn is_in_cluster(home: &Home) -> bool {
    home.settings().is_ok_and(|settings| settings.is_some_and(|settings| settings.in_cluster.is_some()))
}

/// Changes nothing. Only for a daemon in the cluster does it ask the management API.
pub(crate) async fn report(home: &Home) -> Result<Status> {
    let process = status(home)?;
    // A switch that was cut short leaves the process running.
    if process.running || !is_in_cluster(home) {
        return Ok(process);
    }
    let deployment = match external::connect(home).await {
        Err(Error::HomeUnreachable { .. }) => in_cluster::Status::unknown(),
        client => in_cluster::status(&client?).await?,
    };
    let running = deployment.ready_replicas.is_some_and(|ready| ready > 0);
    let version = deployment.version.clone().filter(|_| running);
    Ok(Status { running, version, in_cluster: Some(deployment), ..process })
}

/// Ends the daemon and waits until it is gone. Says whether it was running.
pub(crate) async fn halt(home: &Home) -> Result<bool> {
    let ended = background::stop(home).await?;
    let scaled_down = is_in_cluster(home) && in_cluster::stop(&external::connect(home).await?).await?;
    Ok(ended || scaled_down)
}
