//! Clusters and machines in brief. The JSON of these types is part of the command line's promise.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use serde::Serialize;

use super::view::{Object, core_resource};
use super::{ClusterName, Doing, Error, Result};
use crate::api::condition::types;
use crate::api::keys::label;
use crate::api::power::{Power, STARTING, STOPPED, STOPPING};
use crate::api::version::Version;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterSummary {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) phase: String,
    pub(crate) paused: bool,
    pub(crate) available: bool,
    /// The lowest version on a control-plane Machine, since that is what the cluster's API can be relied on for.
    pub(crate) version: Option<String>,
    /// The name of its ClusterClass, if it has one.
    pub(crate) class: Option<String>,
    pub(crate) control_planes: Replicas,
    pub(crate) workers: Replicas,
    pub(crate) created: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Replicas {
    pub(crate) ready: u64,
    pub(crate) desired: u64,
}

impl std::fmt::Display for Replicas {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.ready, self.desired)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MachineSummary {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) cluster: String,
    /// `control-plane` or `worker`.
    pub(crate) role: &'static str,
    pub(crate) phase: String,
    pub(crate) ready: bool,
    pub(crate) version: Option<String>,
    pub(crate) node: Option<String>,
    pub(crate) address: Option<String>,
    pub(crate) created: Option<Timestamp>,
}

/// The clusters of one namespace, or of all.
pub(crate) async fn clusters(client: &Client, namespace: Option<&str>) -> Result<Vec<ClusterSummary>> {
    let (clusters, machines) = futures::try_join!(objects(client, namespace, "Cluster"), machines(client, namespace))?;
    let by_cluster = machines.chunk_by(|a, b| (&a.namespace, &a.cluster) == (&b.namespace, &b.cluster));
    let by_cluster: HashMap<_, _> =
        by_cluster.filter_map(|all| all.first().map(|first| ((&*first.namespace, &*first.cluster), all))).collect();
    let summary = |cluster: &Object| {
        let machines = by_cluster.get(&(cluster.namespace(), cluster.name()));
        ClusterSummary::of(cluster, machines.copied().unwrap_or_default())
    };
    Ok(clusters.iter().map(summary).collect())
}

/// The machines of one namespace, or of all, by cluster and with the control plane first.
pub(crate) async fn machines(client: &Client, namespace: Option<&str>) -> Result<Vec<MachineSummary>> {
    let mut machines: Vec<_> = objects(client, namespace, "Machine").await?.iter().map(MachineSummary::of).collect();
    machines.sort_by(|a, b| (&a.namespace, &a.cluster, a.role).cmp(&(&b.namespace, &b.cluster, b.role)));
    Ok(machines)
}

pub(crate) async fn names(client: &Client, namespace: Option<&str>) -> Result<Vec<ClusterName>> {
    let name = |cluster: &Object| ClusterName { namespace: cluster.namespace().into(), name: cluster.name().into() };
    Ok(objects(client, namespace, "Cluster").await?.iter().map(name).collect())
}

/// The error for a cluster that does not exist, with what the user may have meant.
pub(crate) async fn not_found(client: &Client, cluster: &ClusterName) -> Error {
    let known = names(client, None).await.unwrap_or_default();
    let hint = match cluster.closest(&known) {
        Some(meant) => format!("Did you mean `{}`?", meant.arguments()),
        None if known.is_empty() => "There are no clusters. `capdock up` creates one.".to_owned(),
        None => "`capdock get clusters -A` lists those that exist.".to_owned(),
    };
    Error::NotFound { what: format!("cluster {cluster}"), hint }
}

pub(crate) async fn objects(client: &Client, namespace: Option<&str>, kind: &str) -> Result<Vec<Object>> {
    let resource = core_resource(kind);
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let found = match api.list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            return Err(Error::UnknownKind { kind: resource.kind, api: resource.api_version });
        }
        listed => listed.doing(|| format!("list {}", resource.plural))?,
    };
    Ok(found.into_iter().map(|object| Object::new(resource.clone(), object)).collect())
}

/// Cluster API has no phases for a stop, so the objects keep theirs.
fn phase(object: &Object) -> String {
    let infrastructure = object.conditions.reason(types::INFRASTRUCTURE_READY);
    let phase = match (Power::of(&object.metadata), infrastructure) {
        _ if object.is_deleting() => "Deleting",
        (Power::Starting, _) => STARTING,
        (Power::Stopped, Some(STOPPING)) => STOPPING,
        (Power::Stopped, _) | (Power::On, Some(STOPPED)) => STOPPED,
        (Power::On, _) => object.text("/status/phase").unwrap_or("Pending"),
    };
    phase.to_owned()
}

const CONTROL_PLANE_ROLE: &str = "control-plane";

impl ClusterSummary {
    fn of(cluster: &Object, machines: &[MachineSummary]) -> Self {
        let replicas = |part: &str| {
            let count = |field: &str| cluster.count(&format!("/status/{part}/{field}")).unwrap_or_default();
            Replicas { ready: count("readyReplicas"), desired: count("desiredReplicas") }
        };
        let version = machines
            .iter()
            .filter(|machine| machine.role == CONTROL_PLANE_ROLE)
            .filter_map(|machine| machine.version.clone())
            .min_by_key(|version| version.parse::<Version>().ok());
        Self {
            namespace: cluster.namespace().to_owned(),
            name: cluster.name().to_owned(),
            phase: phase(cluster),
            paused: cluster.is_paused(),
            available: cluster.conditions.is_true(types::AVAILABLE),
            version,
            class: cluster.text("/spec/topology/classRef/name").map(str::to_owned),
            control_planes: replicas("controlPlane"),
            workers: replicas("workers"),
            created: cluster.created(),
        }
    }
}

impl MachineSummary {
    fn of(machine: &Object) -> Self {
        let mut addresses = machine.fields["status"]["addresses"].as_array().into_iter().flatten();
        let address = addresses.find(|address| address["type"] == "InternalIP");
        Self {
            namespace: machine.namespace().to_owned(),
            name: machine.name().to_owned(),
            cluster: machine.text("/spec/clusterName").unwrap_or_default().to_owned(),
            role: if machine.label(label::CONTROL_PLANE).is_some() { CONTROL_PLANE_ROLE } else { "worker" },
            phase: phase(machine),
            ready: machine.conditions.is_true(types::READY),
            version: machine.version().map(str::to_owned),
            node: machine.node_name().map(str::to_owned),
            address: address.and_then(|address| address["address"].as_str()).map(str::to_owned),
            created: machine.created(),
        }
    }
}
