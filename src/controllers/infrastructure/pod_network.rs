//! Gives the built-in pod network to a Cluster that asks for it.
//!
//! It is a controller of its own so that the load balancer never waits behind a command in a node.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;

use super::kinds::InfraCluster;
use super::members::{self, AnyInfraCluster};
use super::{Context, ask};
use crate::api::condition::Condition;
use crate::api::condition::reason::FAILED;
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};
use crate::workload::Unreachable;

const POD_NETWORK_READY: &str = "PodNetworkReady";
/// How long the controller manager may take to give a new Node its range, if it gives any.
const ALLOCATION_TIME: Duration = Duration::from_secs(45);

pub(super) struct PodNetworks<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for PodNetworks<K> {
    type Object = K;
    const NAME: &'static str = K::POD_NETWORK_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let Some(infra_cluster) =
            AnyInfraCluster::of(object).filter(|infra_cluster| infra_cluster.settings.is_docker())
        else {
            return Ok(Outcome::Idle);
        };
        let cluster = pass.ignoring_status().get::<Cluster>(&infra_cluster.cluster.name).await?;
        let asks = |cluster: &Cluster| cluster.label(label::CNI) == Some(label::CNI_BUILTIN) && !cluster.is_deleting();
        let Some(cluster) = cluster.filter(asks) else {
            object.status_mut().conditions.remove(POD_NETWORK_READY);
            return Ok(Outcome::Idle);
        };
        let workload = match self.0.workloads.connect(pass, &cluster).await? {
            Ok(workload) => workload,
            Err(unreachable) => {
                let conditions = &mut object.status_mut().conditions;
                if conditions.get(POD_NETWORK_READY).is_some() && !matches!(unreachable, Unreachable::Connecting) {
                    let message = format!("The Nodes' pod ranges are not known: {unreachable}");
                    conditions.set(Condition::unknown(POD_NETWORK_READY, "ConnectionDown").because(message));
                }
                return Ok(Outcome::Idle);
            }
        };

        let (ranges, nodes) = (members::ranges(&cluster), workload.ignoring_status().nodes().await?);
        let pod_ranges: BTreeMap<_, _> = nodes.iter().map(|node| (container_of(node), pod_ranges_of(node))).collect();
        let connect = self.0.docker.connect_pods(pass, &infra_cluster.cluster, &ranges, &pod_ranges);
        let connected = ask(pass, "set up the pod network", connect).await;

        let hopeless_at = nodes.iter().map(|node| node.created_at() + ALLOCATION_TIME).min();
        let condition = match (&connected, hopeless_at) {
            (Err(error), _) => Condition::no(POD_NETWORK_READY, "InternalError").because(error.to_string()),
            (Ok(Some(hindrance)), _) => Condition::no(POD_NETWORK_READY, "NotReady").because(hindrance),
            (Ok(None), _) if pod_ranges.values().any(|ranges| !ranges.is_empty()) => {
                Condition::yes(POD_NETWORK_READY, "Ready")
            }
            (Ok(None), Some(then)) if ranges.pods.is_empty() && then <= pass.now() => {
                Condition::no(POD_NETWORK_READY, FAILED).because(
                    "no Node has a pod range. Create the Cluster anew with spec.clusterNetwork.pods.cidrBlocks",
                )
            }
            (Ok(None), then) => {
                if let Some(then) = then.filter(|then| *then > pass.now()) {
                    pass.wake_at(then);
                }
                Condition::no(POD_NETWORK_READY, "NotReady").because("Waiting for a Node to be given a pod range")
            }
        };
        object.status_mut().conditions.set(condition);
        connected.map(|_| Outcome::Idle)
    }
}

/// A Node may have been given a name of its own.
pub(super) fn container_of(node: &Node) -> String {
    let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref());
    provider_id.and_then(|id| id.strip_prefix("docker:////")).unwrap_or(node.name()).to_owned()
}

fn pod_ranges_of(node: &Node) -> Vec<IpNet> {
    node.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten()).filter_map(|range| range.parse().ok()).collect()
}
