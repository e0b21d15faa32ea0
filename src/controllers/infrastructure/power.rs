//! A cluster that is stopped, or is starting again. The commands handle the containers. This reports on them, and
//! decides when the other controllers may change Machines again.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use super::members::AnyInfraCluster;
use super::{Context, ask};
use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, Conditions, types};
use crate::api::core::{Cluster, Machine};
use crate::api::power::{self, Power, STARTING, STOPPED, STOPPING};
use crate::backend::docker::restarts::Activity;
use crate::object::Object;
use crate::runtime::{Pass, Result};
use crate::workload::Unreachable;

/// Nodes that are not Ready by this long after their API answers may never be, as with no pod network.
const PATIENCE_WITH_NODES: SignedDuration = SignedDuration::from_secs(40);
/// After this, a cluster whose API stays silent is broken, and must be open to repairs.
const PATIENCE_WITH_API: SignedDuration = SignedDuration::from_mins(5);

/// Keeps the infrastructure cluster's `Stopped` condition, and ends a start.
pub(super) async fn follow(
    context: &Context,
    pass: &Pass,
    cluster: &Cluster,
    infra_cluster: &AnyInfraCluster,
    conditions: &mut Conditions,
) -> Result<()> {
    match Power::of(&cluster.metadata) {
        Power::On => conditions.remove(STOPPED),
        Power::Stopped => {
            let activity = match infra_cluster.settings.is_docker() {
                true => {
                    ask(pass, "look at the containers", context.docker.activity(pass, &infra_cluster.cluster)).await?
                }
                false => Activity::Still,
            };
            conditions.set(match activity {
                Activity::Running => Condition::no(STOPPED, STOPPING).because("Some containers still run"),
                Activity::Still => Condition::yes(STOPPED, STOPPED).because("The cluster is stopped"),
                Activity::Foreign(why) => Condition::no(STOPPED, FAILED).because(why),
            });
        }
        Power::Starting => {
            if conditions.reason(STOPPED) != Some(STARTING) {
                // The condition is made anew, so that its time is that of the start.
                conditions.remove(STOPPED);
            }
            conditions.set(Condition::no(STOPPED, STARTING).because("Waiting for the Nodes to report"));
            let began = conditions.get(STOPPED).and_then(Condition::since).unwrap_or(pass.now());
            match awake_at(context, pass, cluster, infra_cluster, began).await? {
                Some(time) if time <= pass.now() => {
                    pass.edit(&mut cluster.clone(), |cluster| cluster.remove_annotation(power::ANNOTATION)).await?;
                }
                Some(time) => pass.wake_at(time),
                None => {}
            }
        }
    }
    Ok(())
}

/// When the start is over, unless something changes.
async fn awake_at(
    context: &Context,
    pass: &Pass,
    cluster: &Cluster,
    infra_cluster: &AnyInfraCluster,
    began: Timestamp,
) -> Result<Option<Timestamp>> {
    let workload = match context.workloads.connect(pass, cluster).await? {
        Ok(workload) => workload,
        Err(Unreachable::Connecting | Unreachable::Stopped) => return Ok(None),
        Err(Unreachable::Down { since, .. }) => return Ok(Some(since + PATIENCE_WITH_API)),
        Err(Unreachable::NoKubeconfig(_) | Unreachable::BadKubeconfig { .. }) => return Ok(Some(pass.now())),
    };
    // Simulated kubelets send no heartbeats.
    let nodes = if infra_cluster.settings.is_docker() { workload.nodes().await? } else { Vec::new() };
    let machines = pass.members::<Machine>(cluster.name()).await?;
    let is_back = nodes.iter().all(|node| has_reported(node, began)) && machines.iter().all(is_back);
    Ok(Some(if is_back { pass.now() } else { workload.connected_since() + PATIENCE_WITH_NODES }))
}

/// A Node stays Ready over a stop, since nothing ran that could have said otherwise.
fn has_reported(node: &Node, since: Timestamp) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| {
        it.type_ == types::READY
            && it.status == "True"
            && it.last_heartbeat_time.as_ref().is_some_and(|time| time.0 >= since)
    })
}

fn is_back(machine: &Machine) -> bool {
    machine.node_name().is_none() || machine.is_deleting() || machine.status.conditions.is_true(types::READY)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_that_was_ready_before_the_stop_has_not_reported() {
        let cases = [("True", "09:00:00", false), ("False", "12:00:10", false), ("True", "12:00:10", true)];
        for (status, time, expected) in cases {
            let ready = json!({"type": "Ready", "status": status, "lastHeartbeatTime": format!("2030-01-01T{time}Z")});
            let node = serde_json::from_value(json!({"metadata": {}, "status": {"conditions": [ready]}})).unwrap();
            assert_eq!(has_reported(&node, "2030-01-01T12:00:00Z".parse().unwrap()), expected, "{status} at {time}");
        }
    }
}
