//! Clusters and machines in brief. The JSON of these types is part of the command line's promise.

use std::fmt::Display;

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use super::{ClusterName, Error, Result};
use crate::api::condition::{Conditions, types};
use crate::api::core::{Cluster, ClusterReplicaStatus, Machine, MachineAddressType};
use crate::api::keys::label;
use crate::api::version::Version;
use crate::client::request;
use crate::client::status::health::{self, Health};
use crate::client::view::View;
use crate::object::Object;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterSummary {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) status: Health,
    /// Why it is degraded or has failed.
    pub(crate) problem: Option<String>,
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
    pub(crate) ready: i32,
    pub(crate) desired: i32,
}

impl std::fmt::Display for Replicas {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.ready, self.desired)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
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
    /// Its container. In a copy of a snapshot, that has another name than its Node.
    #[serde(skip)]
    pub(crate) host: Option<String>,
    pub(crate) address: Option<String>,
    pub(crate) created: Option<Timestamp>,
}

/// The clusters of one namespace, or of all.
pub(crate) async fn clusters(client: &Client, namespace: Option<&str>) -> Result<Vec<ClusterSummary>> {
    let now = Timestamp::now();
    Ok(View::all(client, namespace).await?.iter().map(|view| ClusterSummary::of(view, now)).collect())
}

/// The machines of one namespace, or of all, by cluster and with the control plane first.
pub(crate) async fn machines(client: &Client, namespace: Option<&str>) -> Result<Vec<MachineSummary>> {
    let mut machines: Vec<_> =
        request::list::<Machine>(client, namespace).await?.iter().map(MachineSummary::of).collect();
    machines.sort_by(|a, b| (&a.namespace, &a.cluster, a.role).cmp(&(&b.namespace, &b.cluster, b.role)));
    Ok(machines)
}

pub(crate) async fn names(client: &Client, namespace: Option<&str>) -> Result<Vec<ClusterName>> {
    Ok(request::list::<Cluster>(client, namespace).await?.iter().map(ClusterName::of).collect())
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

/// Cluster API has no phases for a stop, so the objects keep theirs.
fn phase(object: &impl Object, conditions: &Conditions, stored: Option<impl Display>) -> String {
    let stored = || stored.map_or("Pending".to_owned(), |phase| phase.to_string());
    health::out_of_service(object, conditions).map_or_else(stored, |state| state.to_string())
}

impl ClusterSummary {
    fn of(view: &View, now: Timestamp) -> Self {
        let (cluster, (status, problem)) = (&view.cluster, health::of(view, now));
        let replicas = |counts: &ClusterReplicaStatus| Replicas {
            ready: counts.ready_replicas.unwrap_or_default(),
            desired: counts.desired_replicas.unwrap_or_default(),
        };
        let version = view
            .machines
            .iter()
            .filter(|member| member.is_control_plane())
            .filter_map(|member| member.machine.spec.version.clone())
            .min_by_key(|version| version.parse::<Version>().ok());
        Self {
            namespace: cluster.namespace().to_owned(),
            name: cluster.name().to_owned(),
            status,
            problem,
            phase: phase(cluster, &cluster.status.conditions, cluster.status.phase),
            paused: cluster.is_paused(),
            available: cluster.status.conditions.is_true(types::AVAILABLE),
            version,
            class: cluster.class_key().map(|(_, name)| name.to_owned()),
            control_planes: replicas(&cluster.status.control_plane),
            workers: replicas(&cluster.status.workers),
            created: Some(cluster.created_at()),
        }
    }
}

impl MachineSummary {
    fn of(machine: &Machine) -> Self {
        let address = |type_| machine.status.addresses.iter().find(|it| it.type_ == type_).map(|it| it.address.clone());
        Self {
            namespace: machine.namespace().to_owned(),
            name: machine.name().to_owned(),
            cluster: machine.spec.cluster_name.clone(),
            role: if machine.label(label::CONTROL_PLANE).is_some() { "control-plane" } else { "worker" },
            phase: phase(machine, &machine.status.conditions, machine.status.phase),
            ready: machine.status.conditions.is_true(types::READY),
            version: machine.spec.version.clone(),
            node: machine.node_name().map(str::to_owned),
            host: machine.node_name().map(|node| address(MachineAddressType::Hostname).unwrap_or(node.to_owned())),
            address: address(MachineAddressType::InternalIp),
            created: Some(machine.created_at()),
        }
    }
}
