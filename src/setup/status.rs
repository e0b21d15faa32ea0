//! Whether a home's daemon runs.

use std::path::PathBuf;

use serde::Serialize;

use super::in_cluster;
use super::placement::report;
use crate::daemon;
use crate::daemon::record::Record;
use crate::home::{Home, Result};
use crate::host::Progress;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Status {
    pub(crate) running: bool,
    pub(crate) pid: Option<u32>,
    /// Known once the daemon serves.
    pub(crate) version: Option<String>,
    pub(crate) log: PathBuf,
    #[serde(rename = "inCluster", skip_serializing_if = "Option::is_none")]
    pub(crate) in_cluster: Option<in_cluster::Status>,
}

/// The status of a daemon on this machine. It needs neither Docker nor the management API, and changes nothing.
pub(crate) fn status(home: &Home) -> Result<Status> {
    let holder = daemon::lock::holder(home)?;
    Ok(Status {
        running: holder.is_some(),
        pid: holder.and_then(daemon::lock::Holder::pid),
        version: holder.and_then(|holder| Record::of(home, holder)).map(|record| record.version),
        log: home.log_path(),
        in_cluster: None,
    })
}

/// Starts the daemon in the background, unless it is running, and whatever it needs.
pub(crate) async fn start(home: &Home, progress: &dyn Progress) -> Result<Status> {
    crate::setup::connect(home, progress).await?;
    report(home).await
}
