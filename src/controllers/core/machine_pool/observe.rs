//! Everything that belongs to a MachinePool.

use k8s_openapi::api::core::v1::Node;

use super::super::lookup::Lookup;
use crate::api::core::{Cluster, Machine, MachinePool};
use crate::contract::{self, ProviderRole};
use crate::object::Object;
use crate::runtime::{Reader, Result};
use crate::workload::{Workload, Workloads};

pub(super) struct Observed {
    /// Deletion goes on without it.
    pub(super) cluster: Option<Cluster>,
    pub(super) bootstrap: Option<Lookup>,
    pub(super) infrastructure: Lookup,
    pub(super) machines: Vec<Machine>,
    /// With every Node of the cluster. `None` while that does not answer.
    pub(super) workload: Option<(Workload, Vec<Node>)>,
}

impl Observed {
    pub(super) async fn of(pool: &MachinePool, reader: &Reader, workloads: &Workloads) -> Result<Self> {
        let spec = &pool.spec.template.spec;
        let cluster = contract::cluster(reader, &pool.spec.cluster_name).await?;
        let bootstrap =
            Lookup::of_optional(reader, spec.bootstrap.config_ref.as_ref(), ProviderRole::Bootstrap).await?;
        let infrastructure = Lookup::of(reader, &spec.infrastructure_ref, ProviderRole::InfrastructurePool).await?;

        let mut machines = reader.only([contract::owned_by(pool)]).members::<Machine>(&pool.spec.cluster_name).await?;
        machines.retain(|machine| machine.is_controlled_by(pool));

        let mut workload = None;
        if let Some(cluster) = cluster.as_ref().filter(|cluster| !cluster.is_deleting())
            && let Ok(connection) = workloads.connect(reader, cluster).await?
        {
            let nodes = connection.nodes().await?;
            workload = Some((connection, nodes));
        }
        Ok(Self { cluster, bootstrap, infrastructure, machines, workload })
    }

    /// The kind of the provider's object for each host. Without one, a pool has no Machines.
    pub(super) fn machine_kind(&self) -> Option<String> {
        self.infrastructure.found()?.machine_kind()
    }

    pub(super) fn has_machines(&self) -> bool {
        self.machine_kind().is_some() || !self.machines.is_empty()
    }
}
