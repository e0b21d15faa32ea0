//! Gives the built-in pod network to a Cluster that asks for it.
//!
//! It is a controller of its own so that the load balancer never waits behind a command in a node.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use ipnet::IpNet;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::kinds::InfraCluster;
use super::{Context, ask, members, policy_account};
use crate::api::condition::Condition;
use crate::api::condition::reason::FAILED;
use crate::api::core::Cluster;
use crate::api::feature::{Feature, POD_NETWORK_READY};
use crate::api::keys::label;
use crate::backend::docker::container_of;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};
use crate::workload::Unreachable;

/// How long the controller manager may take to give a new Node its range, if it gives any.
const ALLOCATION_TIME: Duration = Duration::from_secs(45);
/// A watch for one Secret would keep all of them.
const TOKEN_POLL: Duration = Duration::from_millis(250);

pub(super) struct PodNetworks<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for PodNetworks<K> {
    type Object = K;
    const NAME: &'static str = K::POD_NETWORK_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let asks = |(_, cluster): &(_, Cluster)| cluster.label(label::CNI) == Some(label::CNI_BUILTIN);
        let Some((infra_cluster, cluster)) = members::with_pods(pass, object).await?.filter(asks) else {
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
        let pod_ranges: BTreeMap<_, _> =
            nodes.iter().map(|node| (container_of(node).to_owned(), pod_ranges_of(node))).collect();
        let any_node_has_range = pod_ranges.values().any(|ranges| !ranges.is_empty());
        let backend = self.0.backends.get(infra_cluster.backend);
        let connect = async {
            let mut access = None;
            if Feature::NetworkPolicy.is_on(&cluster.metadata) {
                access =
                    pass.outside("set up the nodes' account", policy_account::ensure(&workload, &cluster)).await??;
                // The controller manager issues tokens before it gives out ranges, and a range brings another pass.
                if access.is_none() && any_node_has_range {
                    pass.wake_after(TOKEN_POLL);
                    return Ok(Some("Waiting for the controller manager to issue the nodes' token".to_owned()));
                }
            }
            let connect = backend.connect_pods(pass, &infra_cluster.cluster, &ranges, &pod_ranges, access.as_ref());
            ask(pass, "set up the pod network", connect).await
        };
        let connected = connect.await;
        let seen = Observed {
            hindrance: connected.as_ref().map(Option::clone).map_err(ToString::to_string),
            names_pod_range: !ranges.pods.is_empty(),
            any_node_has_range,
            first_node_at: nodes.iter().map(Object::created_at).min(),
        };
        let (condition, deadline) = readiness(seen, pass.now());
        object.status_mut().conditions.set(condition);
        if let Some(deadline) = deadline {
            pass.wake_at(deadline);
        }
        connected.map(|_| Outcome::Idle)
    }
}

struct Observed {
    /// What keeps a node from being connected, if anything does, or the text of the backend's error.
    hindrance: Result<Option<String>, String>,
    /// The Cluster has `spec.clusterNetwork.pods`.
    names_pod_range: bool,
    any_node_has_range: bool,
    first_node_at: Option<Timestamp>,
}

/// The condition, and when to look again if nothing changes.
fn readiness(seen: Observed, now: Timestamp) -> (Condition, Option<Timestamp>) {
    let not_ready = |reason, message: &str| Condition::no(POD_NETWORK_READY, reason).because(message);
    let deadline = seen.first_node_at.map(|at| at + ALLOCATION_TIME);
    match seen.hindrance {
        Err(error) => (not_ready("InternalError", &error), None),
        Ok(Some(hindrance)) => (not_ready("NotReady", &hindrance), None),
        Ok(None) if seen.any_node_has_range => (Condition::yes(POD_NETWORK_READY, "Ready"), None),
        Ok(None) if !seen.names_pod_range && deadline.is_some_and(|deadline| deadline <= now) => {
            let advice = "no Node has a pod range. Create the Cluster anew with spec.clusterNetwork.pods.cidrBlocks";
            (not_ready(FAILED, advice), None)
        }
        Ok(None) => {
            (not_ready("NotReady", "Waiting for a Node to be given a pod range"), deadline.filter(|it| *it > now))
        }
    }
}

fn pod_ranges_of(node: &Node) -> Vec<IpNet> {
    node.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten()).filter_map(|range| range.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_network_has_failed_only_if_no_node_can_get_a_range() {
        let now = Timestamp::UNIX_EPOCH;
        let new = || Observed {
            hindrance: Ok(None),
            names_pod_range: false,
            any_node_has_range: false,
            first_node_at: Some(now),
        };
        let old = || Observed { first_node_at: Some(now - ALLOCATION_TIME), ..new() };
        let connected = || Observed { any_node_has_range: true, ..old() };
        let cases = [
            ("no Node yet", Observed { first_node_at: None, ..new() }, "NotReady", None),
            ("a new Node", new(), "NotReady", Some(now + ALLOCATION_TIME)),
            ("no range is coming", old(), FAILED, None),
            ("a slow controller manager", Observed { names_pod_range: true, ..old() }, "NotReady", None),
            ("connected", connected(), "Ready", None),
            ("a node boots", Observed { hindrance: Ok(Some(String::new())), ..connected() }, "NotReady", None),
            ("Docker is down", Observed { hindrance: Err(String::new()), ..connected() }, "InternalError", None),
        ];
        for (case, seen, reason, again_at) in cases {
            let (condition, deadline) = readiness(seen, now);
            assert_eq!((condition.reason.as_str(), deadline), (reason, again_at), "{case}");
        }
    }
}
