//! The kubeadm bootstrap and control-plane providers, and what they share.

mod certificates;
mod config;
mod control_plane;
mod documents;
mod init;

pub(crate) use self::control_plane::{Instance, register as register_control_plane, rollout_reasons};
use super::settings::Settings;
use crate::runtime::Manager;
use crate::workload::Workloads;

/// The init record is kept here, where it is taken. Beside another bootstrap provider there is none, and the control
/// plane goes by the Cluster's status.
pub(crate) fn register_bootstrap(manager: &mut Manager, workloads: &Workloads, settings: &Settings) {
    let token_lifetime = settings.bootstrap_token_ttl.unwrap_or_default().0;
    manager.add(config::Configs { workloads: workloads.clone(), token_lifetime });
    manager.add(init::InitRecords { workloads: workloads.clone() });
}
