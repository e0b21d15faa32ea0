//! Everything that belongs to a Cluster.

use super::super::lookup::Lookup;
use crate::api::core::{Cluster, ClusterClass, ConditionGate, Machine, MachineDeployment, MachinePool, MachineSet};
use crate::contract::{self, ProviderRole};
use crate::object::Object;
use crate::runtime::{Reader, Result};
use crate::workload::{Unreachable, Workloads};

pub(super) struct Observed {
    pub(super) infrastructure: Option<Lookup>,
    pub(super) control_plane: Option<Lookup>,
    pub(super) members: Members,
    pub(super) connection: Result<(), Unreachable>,
    /// The availability gates of the Cluster's class.
    pub(super) class_gates: Vec<ConditionGate>,
}

#[derive(Default)]
pub(super) struct Members {
    pub(super) deployments: Vec<MachineDeployment>,
    pub(super) pools: Vec<MachinePool>,
    pub(super) sets: Vec<MachineSet>,
    pub(super) workers: Vec<Machine>,
    pub(super) control_planes: Vec<Machine>,
}

impl Observed {
    pub(super) async fn of(cluster: &Cluster, reader: &Reader, workloads: &Workloads) -> Result<Self> {
        let spec = &cluster.spec;
        let (namespace, name) = cluster.class_key().unwrap_or_default();
        let class = reader.within(namespace).ignoring_status().get::<ClusterClass>(name).await?;
        Ok(Self {
            class_gates: class.map(|class| class.spec.availability_gates).unwrap_or_default(),
            infrastructure: Lookup::of_optional(reader, spec.infrastructure_ref.as_ref(), ProviderRole::Infrastructure)
                .await?,
            control_plane: Lookup::of_optional(reader, spec.control_plane_ref.as_ref(), ProviderRole::ControlPlane)
                .await?,
            members: Members::of(cluster, reader).await?,
            connection: workloads.connect(reader, cluster).await?.map(drop),
        })
    }
}

impl Members {
    /// Parents are read first: a child that appears meanwhile has a parent that was seen.
    pub(super) async fn of(cluster: &Cluster, reader: &Reader) -> Result<Self> {
        let (deployments, sets) = (reader.members(cluster.name()).await?, reader.members(cluster.name()).await?);
        let pools = reader.members(cluster.name()).await?;
        let machines: Vec<Machine> = reader.members(cluster.name()).await?;
        let (control_planes, workers) = machines.into_iter().partition(contract::is_control_plane);
        Ok(Self { deployments, pools, sets, workers, control_planes })
    }

    /// Their hosts are known only from their status.
    pub(super) fn pools_without_machines(&self) -> impl Iterator<Item = &MachinePool> {
        self.pools.iter().filter(|&pool| !self.workers.iter().any(|machine| machine.is_controlled_by(pool)))
    }

    pub(super) fn stand_alone_sets(&self) -> impl Iterator<Item = &MachineSet> {
        self.sets.iter().filter(|set| set.controller().is_none())
    }
}
