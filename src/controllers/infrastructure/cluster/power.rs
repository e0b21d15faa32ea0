//! A cluster that is stopped, or is starting again. The commands handle the containers. This reports on them, and
//! decides when the other controllers may change Machines again.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, Conditions, types};
use crate::api::core::{Cluster, Machine};
use crate::api::power::{self, Power, STARTING, STOPPED, STOPPING};
use crate::backend::Activity;
use crate::controllers::infrastructure::members::AnyInfraCluster;
use crate::controllers::infrastructure::{Context, ask};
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
            let stopping = context.backends.get(infra_cluster.backend).observe_stop(pass, &infra_cluster.cluster);
            conditions.set(match ask(pass, "look at the containers", stopping).await? {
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
            match plan(&observe(context, pass, cluster, infra_cluster, began).await?, pass.now()) {
                Step::EndStart => {
                    pass.edit(&mut cluster.clone(), |cluster| cluster.remove_annotation(power::ANNOTATION)).await?;
                }
                Step::WaitUntil(time) => pass.wake_at(time),
                Step::Wait => {}
            }
        }
    }
    Ok(())
}

/// The API of a cluster that is starting.
enum Observed {
    Connecting,
    Down {
        since: Timestamp,
    },
    /// No kubeconfig leads to it.
    Unknown,
    Up {
        since: Timestamp,
        has_every_node: bool,
    },
}

#[derive(Debug, PartialEq)]
enum Step {
    Wait,
    WaitUntil(Timestamp),
    EndStart,
}

async fn observe(
    context: &Context,
    pass: &Pass,
    cluster: &Cluster,
    infra_cluster: &AnyInfraCluster,
    began: Timestamp,
) -> Result<Observed> {
    let workload = match context.workloads.connect(pass, cluster).await? {
        Ok(workload) => workload,
        Err(Unreachable::Connecting | Unreachable::Stopped) => return Ok(Observed::Connecting),
        Err(Unreachable::Down { since, .. }) => return Ok(Observed::Down { since }),
        Err(Unreachable::NoKubeconfig(_) | Unreachable::BadKubeconfig { .. }) => return Ok(Observed::Unknown),
    };
    let nodes = if infra_cluster.backend.capabilities().runs_kubelets { workload.nodes().await? } else { Vec::new() };
    let machines = pass.members::<Machine>(cluster.name()).await?;
    let has_every_node = nodes.iter().all(|node| has_reported(node, began)) && machines.iter().all(is_back);
    Ok(Observed::Up { since: workload.connected_since(), has_every_node })
}

fn plan(seen: &Observed, now: Timestamp) -> Step {
    let deadline = match *seen {
        Observed::Connecting => return Step::Wait,
        Observed::Unknown | Observed::Up { has_every_node: true, .. } => now,
        Observed::Down { since } => since + PATIENCE_WITH_API,
        Observed::Up { since, .. } => since + PATIENCE_WITH_NODES,
    };
    if deadline <= now { Step::EndStart } else { Step::WaitUntil(deadline) }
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
    fn a_start_ends_when_every_node_is_back_or_patience_has_run_out() {
        let now = Timestamp::UNIX_EPOCH;
        let (just, long_ago) = (now, now - SignedDuration::from_hours(1));
        let cases = [
            ("connecting", Observed::Connecting, Step::Wait),
            ("no kubeconfig", Observed::Unknown, Step::EndStart),
            ("the API boots", Observed::Down { since: just }, Step::WaitUntil(now + PATIENCE_WITH_API)),
            ("the API is broken", Observed::Down { since: long_ago }, Step::EndStart),
            (
                "a Node boots",
                Observed::Up { since: just, has_every_node: false },
                Step::WaitUntil(now + PATIENCE_WITH_NODES),
            ),
            ("a Node is broken", Observed::Up { since: long_ago, has_every_node: false }, Step::EndStart),
            ("all are back", Observed::Up { since: just, has_every_node: true }, Step::EndStart),
        ];
        for (case, seen, expected) in cases {
            assert_eq!(plan(&seen, now), expected, "{case}");
        }
    }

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
