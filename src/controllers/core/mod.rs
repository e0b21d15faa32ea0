//! The controllers of `cluster.x-k8s.io`. They reach providers, capdock's own too, only through the contract.

mod cluster;
mod health_check;
mod in_place_move;
mod lookup;
mod machine;
mod machine_deployment;
mod machine_pool;
mod machine_set;
mod owned;
mod removal_order;
mod revision;

pub(crate) use self::revision::rollout_reasons;
use super::settings::Settings;
use crate::extension::Extensions;
use crate::runtime::Manager;
use crate::workload::Workloads;

pub(crate) fn register(manager: &mut Manager, workloads: &Workloads, settings: &Settings) {
    let additional = machine::AdditionalKeys {
        labels: settings.additional_sync_machine_labels.clone().unwrap_or_default(),
        annotations: settings.additional_sync_machine_annotations.clone().unwrap_or_default(),
    };
    let preflight_checks = settings.machineset_preflight_checks.clone().unwrap_or_default();
    manager.add(cluster::ClusterController { workloads: workloads.clone() });
    manager.add(machine::MachineController {
        workloads: workloads.clone(),
        extensions: Extensions::default(),
        additional,
    });
    manager.add(machine_set::MachineSetController { preflight_checks });
    manager.add(machine_deployment::MachineDeploymentController::default());
    manager.add(machine_pool::MachinePoolController { workloads: workloads.clone() });
    health_check::register(manager, workloads);
}
