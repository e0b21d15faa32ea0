//! The daemon: the process that hosts the controllers and webhooks, for a home or in a pod.

mod background;
mod certificate;
mod configuration;
mod controllers;
mod diagnostics;
mod fault;
mod injection;
mod leadership;
mod lock;
mod log;
mod options;
mod owner;
mod placement;
pub(crate) mod pod;
mod process;
mod record;
mod serve;

use std::path::PathBuf;

use serde::Serialize;

pub(super) use self::background::stop;
pub(crate) use self::fault::Fault;
pub(super) use self::leadership::leader;
pub(crate) use self::options::{LogFormat, Options};
pub(crate) use self::owner::{Owner, owner};
pub(super) use self::placement::{ensure, is_in_cluster};
pub(crate) use self::placement::{halt, report};
pub(super) use self::record::Accept;
use self::record::Record;
pub(crate) use self::serve::{run, serve};
use super::{Home, Progress, Result, in_cluster};

/// Gives the daemon a way to the management API other than its usual one: an identity of its own, or a proxy.
const KUBECONFIG_VARIABLE: &str = "CAPDOCK_DAEMON_KUBECONFIG";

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

/// Of a process on this machine. Needs neither Docker nor the management API, and changes nothing.
pub(crate) fn status(home: &Home) -> Result<Status> {
    let holder = lock::holder(home)?;
    Ok(Status {
        running: holder.is_some(),
        pid: holder.and_then(lock::Holder::pid),
        version: holder.and_then(|holder| Record::of(home, holder)).map(|record| record.version),
        log: home.log_path(),
        in_cluster: None,
    })
}

/// Starts the daemon in the background, unless it is running, and whatever it needs.
pub(crate) async fn start(home: &Home, progress: &dyn Progress) -> Result<Status> {
    super::connect(home, progress).await?;
    report(home).await
}

fn chosen_kubeconfig() -> Option<PathBuf> {
    std::env::var_os(KUBECONFIG_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}
