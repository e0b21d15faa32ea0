//! The labels that tie a container to its machine.

use crate::backend::{MachineRef, MachineSpec, Role};
use crate::docker::containers::{Container, Containers};
use crate::docker::error::Result;
use crate::docker::label;
use crate::docker::label::Labels;
use crate::docker::ownership::{CONTROL_PLANE_ROLE, FORMAT, filter, labels, owned};

pub(crate) fn node_labels(home: &str, machine: &MachineSpec) -> Labels {
    let role = match machine.role {
        Role::ControlPlane => CONTROL_PLANE_ROLE,
        Role::Worker => "worker",
    };
    let mut more = vec![
        (label::CREATED_BY, home),
        (label::KIND_ROLE, role),
        (label::MACHINE, &machine.id.name),
        (label::MACHINE_UID, &machine.uid),
    ];
    more.extend(machine.failure_domain.as_deref().map(|domain| (label::FAILURE_DOMAIN, domain)));
    more.extend(machine.pool_label.as_ref().map(|(key, pool)| (key.as_str(), pool.as_str())));
    labels(&machine.cluster(), &more)
}

/// Finds a machine's container without its cluster's ID, which may be gone with the infrastructure cluster.
pub(crate) async fn nodes_of(containers: &Containers, home: &str, machine: &MachineRef) -> Result<Vec<Container>> {
    let labels = filter(&[
        (label::FORMAT, FORMAT),
        (label::KIND_CLUSTER, &machine.cluster),
        (label::NAMESPACE, &machine.namespace),
        (label::MACHINE, &machine.name),
    ]);
    owned(containers, home, containers.labelled(labels).await?).await
}

impl Container {
    pub(crate) fn is_node_of(&self, machine: &MachineSpec) -> bool {
        self.is_in(&machine.cluster()) && self.label(label::MACHINE) == Some(&machine.id.name)
    }
}
