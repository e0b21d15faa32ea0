//! What a Cluster's topology has yet to do.

use super::{Failure, Goal, will_pass};
use crate::api::condition::reason::RECONCILE_FAILED;
use crate::api::condition::{Condition, Status, types};
use crate::client::view::View;
use crate::object::Dynamic;

const DEFERRED: [&str; 2] = ["MachineDeploymentsUpgradeDeferred", "MachinePoolsUpgradeDeferred"];

/// Where the making of a cluster's objects from its class stands.
pub(super) enum Standing<'a> {
    /// There is no topology, or nothing is left of it that the goal cares about.
    Done,
    /// The objects may be about to change, so they say nothing yet.
    Unseen,
    Underway(&'a Condition),
    /// Only workers are left that the user holds back.
    Deferred(&'a Condition),
    Broken(&'a Condition),
}

pub(super) fn standing<'a>(view: &'a View, goal: &Goal) -> Standing<'a> {
    let Some(version) = view.cluster.spec.topology.as_ref().map(|topology| topology.version.as_str()) else {
        return Standing::Done;
    };
    let verdict = view.cluster.status.conditions.get(types::TOPOLOGY_RECONCILED);
    let Some(verdict) = verdict.filter(|it| it.observed_generation >= view.cluster.metadata.generation) else {
        return Standing::Unseen;
    };
    let has_arrived = || goal.only.is_some() && goal.groups(view).iter().all(|it| it.owner.version() == Some(version));
    match verdict.reason.as_str() {
        _ if verdict.status == Status::True => Standing::Done,
        RECONCILE_FAILED if will_pass(verdict) => Standing::Underway(verdict),
        RECONCILE_FAILED => Standing::Broken(verdict),
        _ if has_arrived() => Standing::Done,
        reason if DEFERRED.contains(&reason) => Standing::Deferred(verdict),
        _ => Standing::Underway(verdict),
    }
}

pub(super) fn broken(view: &View, verdict: &Condition) -> Failure {
    let cluster = view.name();
    let advice = format!(
        "Mend the class or the Cluster and run `capdock up` again, or remove the cluster with `capdock down {}`.",
        cluster.arguments()
    );
    Failure::new(format!("the topology of cluster {cluster} cannot be applied"), &verdict.message, Some(advice))
}

pub(super) fn deferred(view: &View, verdict: &Condition) -> Failure {
    let advice = "Removing the annotation from their entries in spec.topology.workers lets it go on.".to_owned();
    Failure::new(format!("the upgrade of some workers of {} is deferred", view.name()), &verdict.message, Some(advice))
}

pub(crate) fn unusable_class(class: &Dynamic, flaw: &Condition) -> Failure {
    Failure::new(format!("{class} cannot be used"), &flaw.message, Some("Mend it and run `capdock up` again.".into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{Readiness, judge};
    use super::*;
    use crate::client::view::fixture::{CREATED, edit, settled};

    fn verdict(generation: i64, reason: &str, message: &str, only_control_plane: bool) -> String {
        let mut view = settled();
        edit(&mut view.cluster, json!({"spec": {"topology": {"version": "v1.33.4"}}}));
        let condition = Condition::new(types::TOPOLOGY_RECONCILED, (reason == "ReconcileSucceeded").into(), reason);
        view.cluster
            .status
            .conditions
            .set(Condition { observed_generation: Some(generation), ..condition.because(message) });
        let goal = Goal {
            expects_network: false,
            only: view.cluster.spec.control_plane_ref.clone().filter(|_| only_control_plane),
        };
        match judge(&view, &goal, CREATED.parse().unwrap()) {
            Readiness::Settled => "settled".to_owned(),
            Readiness::Awaiting(awaited) => format!("awaiting {awaited}"),
            Readiness::Failed(failure) => format!("failed: {failure}"),
        }
    }

    #[test]
    fn settled_machines_end_the_wait_only_once_the_topology_has_nothing_left_to_do() {
        let cases = [
            (1, "ReconcileSucceeded", "", "settled"),
            (0, "ReconcileSucceeded", "", "awaiting the daemon to take up the topology"),
            (0, RECONCILE_FAILED, "a mended patch", "awaiting the daemon to take up the topology"),
            (1, "ClusterUpgrading", "a hook blocks", "awaiting the topology\n  a hook blocks"),
            (1, RECONCILE_FAILED, "Waiting for the class", "awaiting the topology\n  Waiting for the class"),
            (1, RECONCILE_FAILED, "line 2", "failed: the topology of cluster demo cannot be applied\n  line 2\n"),
            (1, DEFERRED[0], "md-0", "failed: the upgrade of some workers of demo is deferred\n  md-0\n"),
        ];
        for (generation, reason, message, start) in cases {
            let verdict = verdict(generation, reason, message, false);
            assert!(verdict.starts_with(start), "{reason} {message}: {verdict}");
        }
        assert_eq!(verdict(1, "ClusterUpgrading", "md-0 is next", true), "settled");
    }
}
