//! Everything that a Machine's status depends on.

use k8s_openapi::api::core::v1::Node;

use super::super::lookup::Lookup;
use crate::api::core::{Cluster, Machine, MachineDeployment, MachineSet};
use crate::contract::{self, ProviderRole};
use crate::runtime::{Reader, Result};
use crate::workload::{Unreachable, Workload, Workloads};

pub(super) struct Observed {
    /// Deletion goes on without it.
    pub(super) cluster: Option<Cluster>,
    pub(super) bootstrap: Option<Lookup>,
    pub(super) infrastructure: Lookup,
    pub(super) workload: Result<Workload, Unreachable>,
    /// Says something only if the cluster is reachable.
    pub(super) node: Option<Node>,
    pub(super) deployment: Option<(MachineSet, MachineDeployment)>,
}

impl Observed {
    pub(super) async fn of(machine: &Machine, reader: &Reader, workloads: &Workloads) -> Result<Self> {
        let spec = &machine.spec;
        let cluster = contract::cluster(reader, &spec.cluster_name).await?;
        let bootstrap =
            Lookup::of_optional(reader, spec.bootstrap.config_ref.as_ref(), ProviderRole::Bootstrap).await?;
        let infrastructure = Lookup::of(reader, &spec.infrastructure_ref, ProviderRole::Infrastructure).await?;

        let provider_id = spec.provider_id.clone().or_else(|| infrastructure.found()?.provider_id());
        let workload = match &cluster {
            Some(cluster) if provider_id.is_some() => workloads.connect(reader, cluster).await?,
            // There is no Node to look for yet.
            _ => Err(Unreachable::Connecting),
        };
        let node = match (&workload, &provider_id) {
            (Ok(workload), Some(provider_id)) => workload.node_with_provider_id(provider_id).await?,
            _ => None,
        };

        // Each step of a rollout scales a set, and would otherwise wake all of its Machines.
        let owners = reader.ignoring_scale();
        let deployment = match contract::resolve_owner::<MachineSet>(&owners, machine).await? {
            Some(set) => contract::resolve_owner(&owners, &set).await?.map(|deployment| (set, deployment)),
            None => None,
        };
        Ok(Self { cluster, bootstrap, infrastructure, workload, node, deployment })
    }
}

#[cfg(test)]
impl Observed {
    /// A Machine's world before anything has happened.
    pub(super) fn example() -> Self {
        Self {
            cluster: Some(Cluster::default()),
            bootstrap: None,
            infrastructure: Lookup::example(ProviderRole::Infrastructure, Some(serde_json::json!({}))),
            workload: Err(Unreachable::Connecting),
            node: None,
            deployment: None,
        }
    }
}
