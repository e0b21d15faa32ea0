//! What else is going, or gone, while a Machine is deleted.

use super::super::observe::Observed;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::Machine;
use crate::api::power::Power;
use crate::contract::{self, CONTROL_PLANE};
use crate::object::Object;
use crate::runtime::{Reader, Result};
use crate::workload::Unreachable;

#[derive(Default)]
pub(super) struct Surroundings {
    /// The Cluster, its control plane or its namespace is being deleted, or the Cluster is gone.
    pub(super) teardown: bool,
    /// The Cluster is stopped, or has only just been started.
    pub(super) is_asleep: bool,
    /// The workers that a control-plane Machine must outlive in a teardown.
    pub(super) workers: Vec<Machine>,
    /// A control plane remains that could evict pods and delete the Node.
    pub(super) has_api: bool,
    /// A restarted daemon has yet to learn whether there is a Node.
    pub(super) node_unknown: bool,
    pub(super) has_infrastructure: bool,
    /// A KubeadmControlPlane owns the Machine, and can lift its hook.
    pub(super) has_control_plane: bool,
}

impl Surroundings {
    pub(super) async fn of(machine: &Machine, seen: &Observed, reader: &Reader) -> Result<Self> {
        let reader = reader.ignoring_status();
        let control_plane = match seen.cluster.as_ref().and_then(|cluster| cluster.spec.control_plane_ref.as_ref()) {
            Some(reference) => contract::find_for_deletion(&reader, reference).await?,
            None => None,
        };
        // Workers go by the hundred, and need not know of each other.
        let peers = if contract::is_control_plane(machine) { reader.clone() } else { reader.only([CONTROL_PLANE]) };
        let machines = peers.members::<Machine>(&machine.spec.cluster_name).await?;
        let (control_planes, workers): (Vec<_>, Vec<_>) = machines.into_iter().partition(contract::is_control_plane);
        Ok(Self {
            teardown: seen.cluster.as_ref().is_none_or(Object::is_deleting)
                || control_plane.as_ref().is_some_and(|found| found.object.is_deleting())
                || contract::namespace_is_deleting(&reader).await?,
            is_asleep: seen.cluster.as_ref().is_some_and(|cluster| Power::of(&cluster.metadata) != Power::On),
            workers,
            has_api: control_planes.iter().any(|machine| !machine.is_deleting())
                || control_plane.is_some_and(|found| found.is_externally_managed()),
            node_unknown: machine.spec.provider_id.is_some() && matches!(seen.workload, Err(Unreachable::Connecting)),
            has_infrastructure: seen
                .infrastructure
                .found()
                .is_some_and(|found| !found.object.is_deleting() || is_marked_early(machine)),
            has_control_plane: contract::resolve_owner::<KubeadmControlPlane>(&reader, machine).await?.is_some(),
        })
    }
}

/// In a foreground cascade the garbage collector marks the infrastructure at once, and the host stays for its drain.
fn is_marked_early(machine: &Machine) -> bool {
    machine.has_finalizer("foregroundDeletion") && !machine.is_done_with_its_node()
}
