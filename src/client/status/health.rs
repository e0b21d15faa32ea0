//! How a cluster is, in one word.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::topology::{self, Standing};
use super::{Failure, Goal, Readiness, State, extras, failed_attempts, failure, judge, step, trouble};
use crate::api::condition::{Condition, Conditions, Status, name_some, types};
use crate::api::host::HOST_READY;
use crate::api::power::{Power, STOPPED, STOPPING};
use crate::client::view::{MachineView, View};
use crate::object::Object;

/// What has just been made may take this long to be ready, and nothing is wrong.
const GRACE: SignedDuration = SignedDuration::from_secs(60);
/// The reasons of a Machine's `NodeReady` that no Node has on its way up.
const NODE_IS_SILENT: [&str; 3] = ["NodeReadyUnknown", "NodeDeleted", "ConnectionDown"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Health {
    Healthy,
    /// It is being created, scaled or rolled out, and nothing is wrong.
    Progressing,
    /// Its control plane works, and something else does not.
    Degraded,
    /// Its control plane does not work.
    Failed,
    Stopping,
    Stopped,
    Starting,
    Deleting,
    /// Only a watch sees this.
    Deleted,
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// With the problem in one line, if there is one.
pub(crate) fn of(view: &View, now: Timestamp) -> (Health, Option<String>) {
    if let Some(state) = out_of_service(&view.cluster, &view.cluster.status.conditions) {
        return (state, None);
    }
    let cause = |problem| Some(failure::stopped_containers(view).map_or(problem, |stopped| stopped.headline()));
    if let Some(outage) = outage(view, now) {
        return (Health::Failed, cause(outage));
    }
    match (flaw(view, now), judge(view, &Goal::default(), now)) {
        (Some(flaw), _) => (if view.came_up() { Health::Degraded } else { Health::Failed }, cause(flaw)),
        (None, Readiness::Settled) => (Health::Healthy, None),
        // A rollout that is paused or deferred is held on purpose.
        (None, Readiness::Awaiting(_) | Readiness::Failed(_)) => (Health::Progressing, None),
    }
}

/// For a Cluster or a Machine that is not meant to be running.
pub(crate) fn out_of_service(object: &impl Object, conditions: &Conditions) -> Option<Health> {
    match (Power::of(object.metadata()), conditions.reason(types::INFRASTRUCTURE_READY)) {
        _ if object.is_deleting() => Some(Health::Deleting),
        (Power::Starting, _) => Some(Health::Starting),
        (Power::Stopped, Some(STOPPING)) => Some(Health::Stopping),
        (Power::Stopped, _) | (Power::On, Some(STOPPED)) => Some(Health::Stopped),
        (Power::On, _) => None,
    }
}

/// What keeps the cluster's API from being used.
fn outage(view: &View, now: Timestamp) -> Option<String> {
    let balancer = failure::of_infrastructure(view).filter(|_| !is_serving(view));
    let attempt = || failed_attempts(view, now).into_iter().next().map(|attempt| attempt.failure);
    if let Some(failure) = balancer.or_else(|| failure::of_control_plane(view)).or_else(attempt) {
        return Some(failure.headline());
    }
    let plane = view.control_plane_group().filter(|_| view.came_up())?;
    let is_unavailable = plane.owner.condition(types::AVAILABLE).is_some_and(|it| it.status != Status::True);
    (is_unavailable && plane.members.iter().any(|member| is_ailing(member, now)))
        .then(|| format!("{} is not available", plane.owner))
}

fn is_serving(view: &View) -> bool {
    view.infrastructure.as_ref().is_some_and(|it| it.conditions().is_true(types::READY))
}

/// Anything else that is wrong.
fn flaw(view: &View, now: Timestamp) -> Option<String> {
    let of_topology = || match topology::standing(view, &Goal::default()) {
        Standing::Broken(verdict) => Some(topology::broken(view, verdict)),
        _ => None,
    };
    let of_machine = view.machines.iter().find_map(|member| failure::of_machine(view, member));
    let failure = of_machine.or_else(|| failure::of_infrastructure(view)).or_else(of_topology);
    let ailing: Vec<_> = view.machines.iter().filter(|it| is_ailing(it, now)).map(|it| it.machine.name()).collect();
    let verb = if ailing.len() == 1 { "is" } else { "are" };
    let is_overdue = |condition: &Condition| view.came_up() && has_lasted(condition, now);
    let first_line = |subject: &str, text: &str| format!("{subject}: {}", text.lines().next().unwrap_or_default());
    (failure.as_ref().map(Failure::headline))
        .or_else(|| (!ailing.is_empty()).then(|| format!("{} {verb} not ready", name_some("Machine", &ailing))))
        .or_else(|| trouble::all(view).next().map(|(object, cause)| first_line(&object, &cause)))
        .or_else(|| {
            // Pods run as ever where the user's own containerd configuration keeps the host's images out.
            let mut unready = extras::unready(view).into_iter().filter(|it| it.type_ != HOST_READY);
            unready.find(is_overdue).map(|it| first_line(&it.type_, it.explanation()))
        })
}

/// Whether a Machine is not ready, and is neither on its way up nor on its way out.
pub(super) fn is_ailing(member: &MachineView, now: Timestamp) -> bool {
    let conditions = &member.machine.status.conditions;
    let has_had_time = |it: &Condition| it.status == Status::True && has_lasted(it, now);
    match step::of(member, true).state {
        State::Done => false,
        State::Failed => true,
        State::Underway if member.machine.is_deleting() || conditions.is_true(types::UPDATING) => false,
        State::Underway => {
            let has_node = member.machine.node_name().is_some();
            conditions.is_false(types::HEALTH_CHECK_SUCCEEDED)
                || has_node && conditions.reason(types::NODE_READY).is_some_and(|it| NODE_IS_SILENT.contains(&it))
                || conditions.get(types::INFRASTRUCTURE_READY).is_some_and(has_had_time)
        }
    }
}

fn has_lasted(condition: &Condition, now: Timestamp) -> bool {
    condition.since().is_some_and(|since| now.duration_since(since) > GRACE)
}
