//! One round of a drain: evict what can go now, and name what cannot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::super::observe::Observed;
use super::plan::SKIP_DRAIN;
use super::pods::{self, Residents, Treatment};
use super::{Awaited, WORKLOAD_DEADLINE, look_again_soon};
use crate::api::condition::name_some;
use crate::api::core::{Machine, MachineDrainRule};
use crate::host::bounded::try_join_all;
use crate::object::Object;
use crate::runtime::{Pass, Result};
use crate::workload::Workload;
use crate::workload::nodes::Eviction;

// Test suites that are written for Cluster API match on these phrases.
const TERMINATING: &str = "deletionTimestamp set, but still not removed from the Node";
const UP_NEXT: &str = "After above Pods have been removed from the Node, the following Pods will be evicted";

pub(super) async fn advance(machine: &Machine, seen: &Observed, pass: &Pass) -> Result<Awaited> {
    let obstacles = match (&seen.workload, &seen.node) {
        (Err(why), _) => vec![format!("* {why}")],
        (Ok(_), None) => return Ok(None),
        (Ok(workload), Some(node)) => {
            let rules = pods::rules_for(machine, seen.cluster.as_ref(), pass.list().await?);
            let round =
                pass.outside_within(WORKLOAD_DEADLINE, "drain the Node", evict(node, rules, workload, pass.now()));
            let obstacles = round.await.flatten().unwrap_or_else(|error| {
                pass.warn("FailedDrainNode", error.to_string());
                vec![format!("* {error}")]
            });
            if obstacles.is_empty() {
                pass.note("SuccessfulDrainNode", format!("Drained Node {}", node.name()));
                return Ok(None);
            }
            look_again_soon(machine, pass);
            obstacles
        }
    };
    let way_out =
        format!("To stop waiting, set deletion.nodeDrainTimeoutSeconds, or annotate the Machine with {SKIP_DRAIN}");
    Ok(Some(format!("{}\n* {way_out}", obstacles.join("\n"))))
}

/// Gives one line for each reason why pods are still there.
async fn evict(node: &Node, rules: Vec<MachineDrainRule>, workload: &Workload, now: Timestamp) -> Result<Vec<String>> {
    if node.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true) {
        workload.cordon(node.name()).await?;
    }
    let infra_machines = Residents::of(node, rules, workload).await?;
    let grace_seconds = infra_machines.node_is_unreachable.then_some(1);

    let mut waves = infra_machines.waves(now);
    let states = waves.next().into_iter().flatten().map(|(pod, treatment)| async move {
        let state = if treatment == Treatment::AwaitCompletion {
            "waiting for completion".to_owned()
        } else if pod.is_deleting() {
            TERMINATING.to_owned()
        } else {
            match workload.evict(pod, grace_seconds).await? {
                Eviction::Accepted => TERMINATING.to_owned(),
                Eviction::Refused(why) => why,
            }
        };
        Result::<_>::Ok((state, pod.key().to_string()))
    });
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for (state, pod) in try_join_all(states.collect::<Vec<_>>()).await? {
        by_state.entry(state).or_default().push(pod);
    }
    let mut lines: Vec<_> =
        by_state.into_iter().map(|(state, pods)| format!("* {}: {state}", name_some("Pod", pods))).collect();
    let later: Vec<_> = waves.flatten().map(|(pod, _)| pod.key().to_string()).collect();
    if !later.is_empty() {
        lines.push(format!("* {UP_NEXT}: {}", name_some("Pod", later)));
    }
    Ok(lines)
}
