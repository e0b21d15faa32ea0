//! The daemon: the process that hosts the controllers and webhooks, for a home or in a pod.

mod ca_injection;
mod certificate;
pub(crate) mod configuration;
mod controllers;
mod diagnostics;
mod fault;
pub(crate) mod forwarder;
mod leadership;
pub(crate) mod lock;
pub(crate) mod log;
pub(crate) mod pod;
mod process;
pub(crate) mod record;
pub(crate) mod serve;

use std::path::PathBuf;

pub(crate) use self::fault::Fault;
pub(crate) use self::record::Accept;
pub(crate) use self::serve::serve;

/// Gives the daemon a way to the management API other than its usual one: an identity of its own, or a proxy.
const KUBECONFIG_VARIABLE: &str = "CAPDOCK_DAEMON_KUBECONFIG";

fn chosen_kubeconfig() -> Option<PathBuf> {
    std::env::var_os(KUBECONFIG_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}
