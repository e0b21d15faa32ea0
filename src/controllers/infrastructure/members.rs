//! A cluster's infrastructure objects, seen without regard to their kinds, which a cluster may mix.

use super::FAULT;
use super::kinds::{InfraCluster, InfraMachine};
use crate::api::common::ApiEndpoint;
use crate::api::condition::types;
use crate::api::core::{Cluster, Machine, NetworkRanges};
use crate::api::identity::{ClusterId, ClusterRef, Identity};
use crate::api::infrastructure::{DevCluster, DevMachine, DockerCluster, DockerLoadBalancer, DockerMachine};
use crate::api::keys::annotation;
use crate::backend::{BackendName, Ranges};
use crate::contract;
use crate::object::{Kind, Object};
use crate::runtime::{Reader, Result};

/// On a control-plane machine that is leaving. Upstream's suite allows no annotation on one that stays.
pub(super) const WEIGHT: &str = "devmachine.infrastructure.cluster.x-k8s.io/weight";
pub(super) const NO_WEIGHT: &str = "0";

/// An infrastructure cluster that has an ID.
pub(super) struct AnyInfraCluster {
    pub(super) cluster: ClusterRef,
    pub(super) backend: BackendName,
    pub(super) load_balancer: DockerLoadBalancer,
    pub(super) endpoint: ApiEndpoint,
    pub(super) fault: Option<String>,
    /// Someone else provides the endpoint, and reports on it.
    pub(super) is_managed_externally: bool,
}

impl AnyInfraCluster {
    /// The infrastructure cluster as its own controller last saw it.
    pub(super) fn of(object: &impl InfraCluster) -> Option<Self> {
        let id = ClusterId::parse(object.status().cluster_id.as_deref()?)?;
        Some(Self::new(object, contract::cluster_name(object.metadata())?, id))
    }

    pub(super) fn new(object: &impl InfraCluster, cluster_name: &str, id: ClusterId) -> Self {
        Self {
            cluster: ClusterRef { namespace: object.key().namespace, name: cluster_name.to_owned(), id },
            backend: object.backend(),
            load_balancer: object.load_balancer(),
            endpoint: object.endpoint().clone(),
            fault: object.annotation(FAULT).map(str::to_owned),
            is_managed_externally: object.annotation(annotation::MANAGED_BY).is_some(),
        }
    }

    pub(super) async fn find(reader: &Reader, cluster: &Cluster) -> Result<Option<Self>> {
        let (Some(reference), Some(Identity { id, .. })) =
            (&cluster.spec.infrastructure_ref, Identity::confirmed(&cluster.metadata))
        else {
            return Ok(None);
        };
        let reader = reader.ignoring_status();
        Ok(if reference.kind == DockerCluster::api_resource().kind {
            reader.get::<DockerCluster>(&reference.name).await?.map(|it| Self::new(&it, cluster.name(), id))
        } else if reference.kind == DevCluster::api_resource().kind {
            reader.get::<DevCluster>(&reference.name).await?.map(|it| Self::new(&it, cluster.name(), id))
        } else {
            None
        })
    }
}

/// An infrastructure cluster whose nodes run pods, with its Cluster, unless that is being deleted.
pub(super) async fn with_pods(
    reader: &Reader,
    object: &impl InfraCluster,
) -> Result<Option<(AnyInfraCluster, Cluster)>> {
    let Some(infra_cluster) = AnyInfraCluster::of(object).filter(|it| it.backend.capabilities().runs_pods) else {
        return Ok(None);
    };
    let cluster = reader.ignoring_status().get::<Cluster>(&infra_cluster.cluster.name).await?;
    Ok(cluster.filter(|cluster| !cluster.is_deleting()).map(|cluster| (infra_cluster, cluster)))
}

/// An infrastructure machine that is, or lately was, a Machine's.
#[derive(Clone, Debug, Default)]
pub(super) struct AnyInfraMachine {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) is_control_plane: bool,
    pub(super) has_booted: bool,
    pub(super) is_bootstrapped: bool,
    pub(super) is_leaving: bool,
}

/// One that has no Machine and is not being deleted is left out: nothing would ever end a wait for it.
pub(super) async fn infra_machines(reader: &Reader, cluster_name: &str) -> Result<Vec<AnyInfraMachine>> {
    let mut infra_machines = infra_machines_of_kind::<DockerMachine>(reader, cluster_name).await?;
    infra_machines.extend(infra_machines_of_kind::<DevMachine>(reader, cluster_name).await?);
    Ok(infra_machines)
}

async fn infra_machines_of_kind<K: InfraMachine>(reader: &Reader, cluster_name: &str) -> Result<Vec<AnyInfraMachine>> {
    let objects = reader.members::<K>(cluster_name).await?;
    let infra_machine = |object: &K| AnyInfraMachine {
        kind: object.resource().kind,
        name: object.name().to_owned(),
        is_control_plane: contract::is_control_plane(object),
        has_booted: object.provider_id().is_some(),
        is_bootstrapped: object.status().conditions.is_true(types::BOOTSTRAP_COMPLETED),
        is_leaving: object.is_deleting() || object.annotation(WEIGHT) == Some(NO_WEIGHT),
    };
    Ok(objects
        .iter()
        .filter(|object| object.is_deleting() || object.owner::<Machine>().is_some())
        .map(infra_machine)
        .collect())
}

pub(super) fn ranges(cluster: &Cluster) -> Ranges {
    let parse = |ranges: &NetworkRanges| {
        ranges
            .cidr_blocks
            .iter()
            .filter_map(|block| block.parse().ok())
            .map(|range: ipnet::IpNet| range.trunc())
            .collect()
    };
    let network = &cluster.spec.cluster_network;
    Ranges { pods: parse(&network.pods), services: parse(&network.services) }
}
