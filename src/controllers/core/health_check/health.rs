//! What one check makes of one Machine.

use jiff::{SignedDuration, Timestamp};

use super::observe::{NodeState, Observed, Target};
use crate::api::condition::{Condition, Conditions, Status, types};
use crate::api::core::{DEFAULT_NODE_STARTUP_TIMEOUT_SECONDS, MachineHealthCheckChecks};
use crate::api::countdown::Countdown;
use crate::api::keys::annotation;
use crate::contract;
use crate::object::Object;

/// How long kubelets get to report again after an outage, however short the check's own timeout is.
pub(super) const TIME_TO_REPORT: SignedDuration = SignedDuration::from_secs(40);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum MachineHealth {
    Healthy,
    /// Neither one nor the other. With a deadline, it turns unhealthy then unless something changes.
    Open(Option<Timestamp>),
    /// With the `HealthCheckSucceeded` that says why.
    Unhealthy(Condition),
}

/// Something that is unhealthy if it is still so at the deadline.
struct Symptom {
    reason: &'static str,
    message: String,
    deadline: Timestamp,
}

pub(super) fn judge(
    checks: &MachineHealthCheckChecks,
    target: &Target,
    seen: &Observed,
    now: Timestamp,
) -> MachineHealth {
    let (machine, cluster) = (&target.machine, &seen.cluster.status.conditions);
    if machine.is_deleting() {
        return MachineHealth::Open(None);
    }
    if machine.annotation(annotation::REMEDIATE_MACHINE).is_some() {
        let message = format!("The Machine has the annotation {}", annotation::REMEDIATE_MACHINE);
        return unhealthy("HasRemediateAnnotation", message);
    }
    let has_had_its_turn = cluster.is_true(types::INFRASTRUCTURE_READY)
        && (contract::is_control_plane(machine) || cluster.is_true(types::CONTROL_PLANE_INITIALIZED));
    if !has_had_its_turn {
        return MachineHealth::Open(None);
    }

    let mut symptoms = machine_symptoms(checks, target, seen);
    symptoms.extend(node_symptoms(checks, target, seen));
    let due: Vec<_> = symptoms.iter().filter(|symptom| symptom.deadline <= now).collect();
    if let Some(first) = due.first() {
        let messages: Vec<_> = due.iter().map(|symptom| symptom.message.as_str()).collect();
        return unhealthy(first.reason, messages.join("; "));
    }
    match (symptoms.iter().map(|symptom| symptom.deadline).min(), &target.node) {
        (None, NodeState::Present(_)) => MachineHealth::Healthy,
        (deadline, _) => MachineHealth::Open(deadline),
    }
}

/// What would make a Machine unhealthy at this deadline of its verdict.
pub(super) fn countdown(
    checks: &MachineHealthCheckChecks,
    target: &Target,
    seen: &Observed,
    deadline: Timestamp,
) -> Option<Countdown> {
    let mut symptoms = machine_symptoms(checks, target, seen).into_iter().chain(node_symptoms(checks, target, seen));
    let symptom = symptoms.find(|symptom| symptom.deadline == deadline)?.message;
    Some(Countdown { deadline, machine: target.machine.name().to_owned(), symptom })
}

fn unhealthy(reason: &str, message: String) -> MachineHealth {
    MachineHealth::Unhealthy(Condition::no(types::HEALTH_CHECK_SUCCEEDED, reason).because(message))
}

fn machine_symptoms(checks: &MachineHealthCheckChecks, target: &Target, seen: &Observed) -> Vec<Symptom> {
    let symptoms = checks.unhealthy_machine_conditions.iter().filter_map(|check| {
        let found = target.machine.status.conditions.get(&check.type_).filter(|it| it.status == check.status)?;
        let (type_, status, seconds) = (&check.type_, check.status, check.timeout_seconds);
        Some(Symptom {
            reason: "UnhealthyMachine",
            message: format!("The Machine's {type_} has been {status:?} for more than {seconds} s"),
            deadline: deadline(found.since(), seconds, status == Status::Unknown, target, seen),
        })
    });
    symptoms.collect()
}

fn node_symptoms(checks: &MachineHealthCheckChecks, target: &Target, seen: &Observed) -> Vec<Symptom> {
    match &target.node {
        NodeState::OutOfSight => Vec::new(),
        NodeState::NotRegistered => slow_start(checks, target, seen).into_iter().collect(),
        NodeState::Deleted => {
            vec![Symptom {
                reason: "NodeDeleted",
                message: "The Node has been deleted".into(),
                deadline: Timestamp::MIN,
            }]
        }
        NodeState::Present(conditions) => {
            let symptoms = checks.unhealthy_node_conditions.iter().filter_map(|check| {
                let found = conditions.iter().find(|it| it.type_ == check.type_ && it.status == check.status)?;
                let (type_, status, seconds) = (&check.type_, &check.status, check.timeout_seconds);
                let since = found.last_transition_time.as_ref().map(|time| time.0);
                Some(Symptom {
                    reason: "UnhealthyNode",
                    message: format!("The Node's {type_} has been {status} for more than {seconds} s"),
                    deadline: deadline(since, seconds, status == "Unknown", target, seen),
                })
            });
            symptoms.collect()
        }
    }
}

/// The clock starts once everything that the Machine had to wait for is there.
fn slow_start(checks: &MachineHealthCheckChecks, target: &Target, seen: &Observed) -> Option<Symptom> {
    let seconds = checks.node_startup_timeout_seconds.unwrap_or(DEFAULT_NODE_STARTUP_TIMEOUT_SECONDS);
    let true_since = |all: &Conditions, type_| all.get(type_).filter(|it| it.status == Status::True)?.since();
    let milestones = [
        Some(target.machine.created_at()),
        true_since(&seen.cluster.status.conditions, types::INFRASTRUCTURE_READY),
        true_since(&seen.cluster.status.conditions, types::CONTROL_PLANE_INITIALIZED),
        true_since(&target.machine.status.conditions, types::INFRASTRUCTURE_READY),
    ];
    (seconds > 0).then(|| Symptom {
        reason: "NodeStartupTimeout",
        message: format!("No Node has registered within {seconds} s"),
        deadline: deadline(milestones.into_iter().flatten().max(), seconds, false, target, seen),
    })
}

/// Only time that we have watched counts: while we could not see the cluster, its Nodes may not have reached it either.
///
/// `silence` is a symptom that such an outage leaves on sound Machines until their kubelets report again.
fn deadline(since: Option<Timestamp>, seconds: i32, silence: bool, target: &Target, seen: &Observed) -> Timestamp {
    let after = |start: Timestamp, span| start.checked_add(span).unwrap_or(Timestamp::MAX);
    let start = since.map_or(seen.watching_since, |since| since.max(seen.watching_since));
    let timeout = after(start, SignedDuration::from_secs(seconds.into()));
    let settled_at = after(seen.watching_since, TIME_TO_REPORT);
    if may_be_recovering(silence, target, seen) { timeout.max(settled_at) } else { timeout }
}

/// Whether a symptom that shows early in a watch may be what is left of an outage or a reboot.
fn may_be_recovering(silence: bool, target: &Target, seen: &Observed) -> bool {
    let since = |type_| seen.cluster.status.conditions.get(type_).and_then(Condition::since);
    let came_up = since(types::CONTROL_PLANE_INITIALIZED);
    // The load balancer has been down too, so a host that is down may only be slower to start.
    let was_down = came_up.is_some() && since(types::INFRASTRUCTURE_READY) > came_up;
    // Anything may have happened in the gap, and a kubelet that has just booted says that it is not ready.
    let had_gap = came_up.is_some_and(|came_up| seen.watching_since.duration_since(came_up) > TIME_TO_REPORT);
    let host_is_down = target.machine.status.conditions.is_false(types::INFRASTRUCTURE_READY);
    was_down || !host_is_down && (silence || had_gap)
}
