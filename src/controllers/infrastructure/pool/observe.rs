//! What a pool's pass reads.

use super::InfraPool;
use super::member::{self, PoolMachine};
use super::order::Order;
use super::plan::{self, Plan, Replica, Service};
use super::template::PoolTemplate;
use crate::api::condition::types;
use crate::api::core::{Cluster, Machine, MachinePool};
use crate::api::keys::{annotation, label};
use crate::api::version::Version;
use crate::backend::BackendName;
use crate::contract;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::controllers::infrastructure::members::AnyInfraCluster;
use crate::object::Object;
use crate::runtime::{Reader, Result};

pub(super) struct Observed<K: InfraPool> {
    pub(super) pool: MachinePool,
    pub(super) members: Vec<PoolMachine<K>>,
    /// The cluster's, which new machines take.
    pub(super) backend: BackendName,
    /// Why no machine can be made now.
    pub(super) obstacle: Option<String>,
}

/// Why a pool neither grows nor shrinks now.
#[derive(Debug, PartialEq)]
pub(super) enum Wait {
    MachinePool,
    Deletion,
    Infrastructure,
    BootstrapData,
    OtherBackend,
}

impl<K: InfraPool> Observed<K> {
    pub(super) async fn of(object: &K, reader: &Reader) -> Result<Result<Self, Wait>> {
        let pool = contract::resolve_owner::<MachinePool>(&reader.ignoring_status(), object).await?;
        let refers_here = |pool: &MachinePool| pool.spec.template.spec.infrastructure_ref == object.to_reference();
        let Some(pool) = pool.filter(refers_here) else { return Ok(Err(Wait::MachinePool)) };
        let Some(cluster) = contract::cluster(reader, &pool.spec.cluster_name).await? else {
            return Ok(Err(Wait::Infrastructure));
        };
        if pool.is_deleting() || cluster.is_deleting() {
            return Ok(Err(Wait::Deletion));
        }
        let Some(infra_cluster) = AnyInfraCluster::find(reader, &cluster).await? else {
            return Ok(Err(Wait::Infrastructure));
        };
        let backend = infra_cluster.backend;
        if !K::BACKENDS.contains(&backend) {
            return Ok(Err(Wait::OtherBackend));
        }
        if pool.spec.template.spec.bootstrap.data_secret_name.as_ref().is_none_or(String::is_empty) {
            return Ok(Err(Wait::BootstrapData));
        }

        let mut hosts = reader.members::<K::Machine>(cluster.name()).await?;
        hosts.retain(|host| host.label(label::POOL_NAME) == Some(&label::value_for(pool.name())));
        let members = member::pair(hosts, &reader.members::<Machine>(cluster.name()).await?);
        let obstacle = skew(&pool, &cluster, reader).await?;
        Ok(Ok(Self { pool, members, backend, obstacle }))
    }

    pub(super) fn desired(&self) -> usize {
        self.pool.spec.replicas.unwrap_or(1).try_into().unwrap_or(0)
    }

    pub(super) fn plan(&self, object: &K) -> Plan {
        let plan = plan::plan(self.desired(), PoolTemplate::of(&self.pool, object).domains, self.replicas(object));
        if self.obstacle.is_some() { Plan { create: Vec::new(), ..plan } } else { plan }
    }

    /// The members that are not leaving.
    pub(super) fn replicas(&self, object: &K) -> Vec<Replica> {
        let template = PoolTemplate::of(&self.pool, object);
        let replica = |member @ PoolMachine { host, machine }: &PoolMachine<K>| {
            let marks = [host.annotations()].into_iter().chain(machine.as_ref().map(Object::annotations));
            let is_outdated = !template.misfits::<K>(host, machine.as_ref()).is_empty();
            // After a move it has no status for a moment, and must not be given up as one that never came up.
            let may_serve =
                is_outdated && host.provider_id().is_some() && !host.status().conditions.is_false(types::READY);
            Replica {
                name: host.name().to_owned(),
                domain: Order::of(host, machine.as_ref()).failure_domain.map(str::to_owned),
                service: match service(member) {
                    Service::None if may_serve => Service::Joined,
                    known => known,
                },
                is_outdated,
                is_marked: marks.into_iter().any(|it| it.contains_key(annotation::DELETE_MACHINE)),
            }
        };
        self.members.iter().filter(|member| !member.is_leaving()).map(replica).collect()
    }
}

/// A kubelet must not be newer than any API server. So a pool that is upgraded with its control plane goes second.
async fn skew(pool: &MachinePool, cluster: &Cluster, reader: &Reader) -> Result<Option<String>> {
    let wanted = pool.spec.template.spec.version.as_ref().and_then(|version| version.parse::<Version>().ok());
    let (Some(wanted), Some(reference)) = (wanted, &cluster.spec.control_plane_ref) else { return Ok(None) };
    let oldest = contract::find(reader, reference).await?.and_then(|plane| plane.oldest_version());
    let behind = oldest.filter(|oldest| oldest.release() < wanted.release());
    Ok(behind.map(|oldest| format!("No machine of {wanted} is created while the control plane runs {oldest}")))
}

fn service<K: InfraPool>(PoolMachine { host, machine }: &PoolMachine<K>) -> Service {
    let own = &host.status().conditions;
    match machine {
        _ if own.is_true(types::GONE) => Service::Gone,
        Some(machine) if own.is_true(types::READY) && machine.status.conditions.is_true(types::AVAILABLE) => {
            Service::Available
        }
        Some(machine) if own.is_true(types::READY) && machine.status.node_ref.is_some() => Service::Joined,
        _ => Service::None,
    }
}
