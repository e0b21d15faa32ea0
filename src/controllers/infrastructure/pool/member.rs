//! An infra machine of a pool, with its Machine.

use std::collections::HashMap;

use super::InfraPool;
use crate::api::core::Machine;
use crate::api::infrastructure::{DevMachinePool, DockerMachinePool};
use crate::object::Object;
use crate::runtime::{Pass, Reader, Result};

pub(super) struct PoolMachine<K: InfraPool> {
    pub(super) host: K::Machine,
    pub(super) machine: Option<Machine>,
}

impl<K: InfraPool> PoolMachine<K> {
    pub(super) fn is_leaving(&self) -> bool {
        self.host.is_deleting() || self.machine.as_ref().is_some_and(Object::is_deleting)
    }

    /// Through its Machine, which drains the Node first.
    pub(super) async fn remove(&self, pass: &Pass) -> Result<()> {
        match &self.machine {
            Some(machine) => pass.delete(machine).await,
            None => pass.delete(&self.host).await,
        }
    }
}

pub(super) async fn owned_by<K: InfraPool>(pool: &K, reader: &Reader) -> Result<Vec<PoolMachine<K>>> {
    let mut hosts = reader.list::<K::Machine>().await?;
    hosts.retain(|host| host.is_owned_by(pool));
    Ok(pair(hosts, &reader.list().await?))
}

/// By reference and not by owner, which a Machine sets only in its first pass.
pub(super) fn pair<K: InfraPool>(hosts: Vec<K::Machine>, machines: &[Machine]) -> Vec<PoolMachine<K>> {
    let mut by_host_name = HashMap::<_, Vec<_>>::new();
    for machine in machines {
        by_host_name.entry(machine.spec.infrastructure_ref.name.as_str()).or_default().push(machine);
    }
    let member = |host: K::Machine| {
        let reference = host.to_reference();
        let mut candidates = by_host_name.get(host.name()).into_iter().flatten().copied();
        PoolMachine { machine: candidates.find(|it| it.spec.infrastructure_ref == reference).cloned(), host }
    };
    hosts.into_iter().map(member).collect()
}

/// The label by which the container of a pool's machine names the pool.
pub(in super::super) fn container_label(host: &impl Object) -> Option<(String, String)> {
    fn of<K: InfraPool>(host: &impl Object) -> Option<(String, String)> {
        Some((format!("{}.cluster.x-k8s.io/machine-pool", K::SCHEME), host.owner::<K>()?.name.clone()))
    }
    of::<DockerMachinePool>(host).or_else(|| of::<DevMachinePool>(host))
}
