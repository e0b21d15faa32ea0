//! The steps that a deleted Machine still has before it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::surroundings::Surroundings;
use crate::api::condition::deletion_step;
use crate::api::core::{Machine, MachineDeletionStatus};
use crate::api::keys::annotation;
use crate::contract;
use crate::object::{Object, Reference};

pub(super) const SKIP_DRAIN: &str = "machine.cluster.x-k8s.io/exclude-node-draining";
const SKIP_VOLUMES: &str = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach";

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    AwaitStart,
    AwaitWorkers,
    AwaitPreDrainHooks(Vec<String>),
    Drain,
    AwaitVolumes,
    AwaitPreTerminateHooks(Vec<String>),
    DeleteInfrastructure,
    DeleteBootstrap(Reference),
    DeleteNode(String),
}

pub(super) fn steps(machine: &Machine, around: &Surroundings, now: Timestamp) -> Vec<Step> {
    // In a teardown no pod has anywhere to go, and nobody will miss the Node.
    let tends_node = !around.teardown && around.has_api && (machine.status.node_ref.is_some() || around.node_unknown);
    let can_drain = tends_node
        && around.has_infrastructure
        && machine.status.deletion.wait_for_pre_terminate_hook_start_time.is_none();
    let unless_waived = |step: Step, waiver| {
        let in_time = step.deadline(machine).is_none_or(|deadline| now < deadline);
        (can_drain && in_time && machine.annotation(waiver).is_none()).then_some(step)
    };
    let hooks = |prefix| {
        let hooks = machine.annotations().keys().filter(|key| key.starts_with(prefix));
        let liftable = hooks.filter(|&key| key != annotation::KCP_CLEANUP_HOOK || around.has_control_plane);
        Some(liftable.cloned().collect::<Vec<_>>()).filter(|hooks| !hooks.is_empty())
    };
    let outlives_workers = around.teardown && contract::is_control_plane(machine) && !around.workers.is_empty();

    let steps = [
        (around.is_asleep && !around.teardown).then_some(Step::AwaitStart),
        outlives_workers.then_some(Step::AwaitWorkers),
        hooks(annotation::PRE_DRAIN_HOOK).filter(|_| tends_node).map(Step::AwaitPreDrainHooks),
        unless_waived(Step::Drain, SKIP_DRAIN),
        unless_waived(Step::AwaitVolumes, SKIP_VOLUMES),
        hooks(annotation::PRE_TERMINATE_HOOK).map(Step::AwaitPreTerminateHooks),
        Some(Step::DeleteInfrastructure),
        machine.spec.bootstrap.config_ref.clone().map(Step::DeleteBootstrap),
        machine.node_name().filter(|_| tends_node).map(|name| Step::DeleteNode(name.to_owned())),
    ];
    steps.into_iter().flatten().collect()
}

impl Step {
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::AwaitStart => "WaitingForClusterStart",
            Self::AwaitWorkers => "WaitingForWorkersDeletion",
            Self::AwaitPreDrainHooks(_) => deletion_step::AWAITING_PRE_DRAIN_HOOK,
            Self::Drain => deletion_step::DRAINING,
            Self::AwaitVolumes => deletion_step::AWAITING_VOLUMES,
            Self::AwaitPreTerminateHooks(_) => deletion_step::AWAITING_PRE_TERMINATE_HOOK,
            Self::DeleteInfrastructure => deletion_step::AWAITING_INFRASTRUCTURE,
            Self::DeleteBootstrap(_) => deletion_step::AWAITING_BOOTSTRAP,
            Self::DeleteNode(_) => deletion_step::DELETING_NODE,
        }
    }

    /// Where the step's beginning is recorded, if it is.
    pub(super) fn start_time<'a>(&self, status: &'a mut MachineDeletionStatus) -> Option<&'a mut Option<Time>> {
        match self {
            Self::AwaitPreDrainHooks(_) => Some(&mut status.wait_for_pre_drain_hook_start_time),
            Self::Drain => Some(&mut status.node_drain_start_time),
            Self::AwaitVolumes => Some(&mut status.wait_for_node_volume_detach_start_time),
            Self::AwaitPreTerminateHooks(_) => Some(&mut status.wait_for_pre_terminate_hook_start_time),
            Self::AwaitStart
            | Self::AwaitWorkers
            | Self::DeleteInfrastructure
            | Self::DeleteBootstrap(_)
            | Self::DeleteNode(_) => None,
        }
    }

    /// When the step stops blocking. It is worked out anew in each pass, so a changed timeout holds at once.
    pub(super) fn deadline(&self, machine: &Machine) -> Option<Timestamp> {
        let (limits, started) = (&machine.spec.deletion, &machine.status.deletion);
        let (start, seconds) = match self {
            Self::Drain => (&started.node_drain_start_time, limits.node_drain_timeout_seconds),
            Self::AwaitVolumes => {
                (&started.wait_for_node_volume_detach_start_time, limits.node_volume_detach_timeout_seconds)
            }
            Self::DeleteNode(_) => (&machine.metadata.deletion_timestamp, limits.node_deletion_timeout_seconds),
            _ => return None,
        };
        start.as_ref()?.0.checked_add(SignedDuration::from_secs(seconds.filter(|&seconds| seconds > 0)?.into())).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::keys::label;

    const IN_FULL: &str = "DrainingNode WaitingForVolumeDetach WaitingForInfrastructureDeletion DeletingNode";
    const UNDRAINED: &str = "WaitingForVolumeDetach WaitingForInfrastructureDeletion DeletingNode";
    const BARE: &str = "WaitingForInfrastructureDeletion";

    fn healthy() -> Surroundings {
        let workers = vec![Machine::default()];
        Surroundings { workers, has_api: true, has_infrastructure: true, has_control_plane: true, ..Default::default() }
    }

    fn reasons(change: Value, around: &Surroundings) -> String {
        let mut machine =
            json!({"status": {"nodeRef": {"name": "a"}, "deletion": {"nodeDrainStartTime": "2030-01-01T00:00:00Z"}}});
        json_patch::merge(&mut machine, &change);
        let steps = steps(&serde_json::from_value(machine).unwrap(), around, "2030-01-01T00:01:00Z".parse().unwrap());
        steps.iter().map(Step::reason).collect::<Vec<_>>().join(" ")
    }

    fn annotated(key: &str) -> Value {
        json!({"metadata": {"annotations": {key: ""}}})
    }

    #[test]
    fn a_drain_ends_by_its_timeout_or_its_annotation_and_zero_is_no_limit() {
        let timeout = |seconds| json!({"spec": {"deletion": {"nodeDrainTimeoutSeconds": seconds}}});
        let cases = [
            (json!({}), IN_FULL),
            (timeout(0), IN_FULL),
            (timeout(61), IN_FULL),
            (timeout(60), UNDRAINED),
            (annotated(SKIP_DRAIN), UNDRAINED),
        ];
        for (change, want) in cases {
            assert_eq!(reasons(change.clone(), &healthy()), want, "{change}");
        }
    }

    #[test]
    fn nothing_is_asked_of_a_cluster_that_is_going_or_has_no_api() {
        let hooked = || annotated(&format!("{}/mine", annotation::PRE_DRAIN_HOOK));
        assert_eq!(reasons(hooked(), &healthy()), format!("WaitingForPreDrainHook {IN_FULL}"));
        assert_eq!(reasons(hooked(), &Surroundings { teardown: true, ..healthy() }), BARE);
        assert_eq!(reasons(hooked(), &Surroundings { has_api: false, ..healthy() }), BARE);
        assert_eq!(reasons(json!({"status": null}), &healthy()), BARE);
    }

    #[test]
    fn a_stopped_cluster_keeps_its_machines_unless_it_is_being_deleted() {
        let asleep = Surroundings { is_asleep: true, ..healthy() };
        assert_eq!(reasons(json!({}), &asleep), format!("WaitingForClusterStart {IN_FULL}"));
        assert_eq!(reasons(json!({}), &Surroundings { teardown: true, ..asleep }), BARE);
    }

    #[test]
    fn in_a_teardown_the_control_plane_outlives_the_workers() {
        let control_plane = || json!({"metadata": {"labels": {label::CONTROL_PLANE: ""}}});
        let teardown = Surroundings { teardown: true, ..healthy() };
        assert_eq!(reasons(control_plane(), &teardown), format!("WaitingForWorkersDeletion {BARE}"));
        assert_eq!(reasons(control_plane(), &Surroundings { workers: Vec::new(), ..teardown }), BARE);
        assert_eq!(reasons(control_plane(), &healthy()), IN_FULL);
    }

    #[test]
    fn the_hook_of_a_control_plane_that_is_gone_does_not_hold_but_a_user_s_does() {
        let orphaned = Surroundings::default();
        assert_eq!(reasons(annotated(annotation::KCP_CLEANUP_HOOK), &orphaned), BARE);
        let users = annotated(&format!("{}/mine", annotation::PRE_TERMINATE_HOOK));
        assert_eq!(reasons(users, &orphaned), format!("WaitingForPreTerminateHook {BARE}"));
    }
}
