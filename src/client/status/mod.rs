//! What a cluster's objects say about its way: all pure.

mod add_ons;
mod countdown;
mod extras;
mod failure;
pub(crate) mod health;
pub(crate) mod history;
mod host;
mod pool;
mod step;
#[cfg(test)]
mod tests;
mod topology;
pub(crate) mod tree;
mod trouble;

use jiff::Timestamp;

pub(crate) use self::countdown::countdowns;
pub(crate) use self::failure::{Failure, deleting, failed_attempts, held, paused};
pub(crate) use self::pool::pool_rollout_reasons;
pub(crate) use self::step::{State, Step, steps};
use self::topology::Standing;
pub(crate) use self::topology::unusable_class;
use super::view::{Group, MachineView, View};
use crate::api::condition::{Condition, Conditions, Status, name_some, types};
use crate::api::core::Machine;
use crate::api::keys::{annotation, label};
use crate::api::power::Power;
use crate::client::view::MachineOwner;
use crate::object::{Object, Reference};

/// What a wait is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Goal {
    /// A pod network is on its way, though the Cluster does not show it.
    pub(crate) expects_network: bool,
    /// Only this control plane, MachineDeployment or MachinePool matters.
    pub(crate) only: Option<Reference>,
}

impl Goal {
    /// Nodes are never Ready without a pod network, so then it is enough that they join.
    pub(crate) fn needs_ready_nodes(&self, view: &View) -> bool {
        self.expects_network
            || view.cluster.label(label::CNI) == Some(label::CNI_BUILTIN)
            || view.machines.iter().any(|member| member.machine.status.conditions.is_true(types::NODE_READY))
    }

    fn groups<'a>(&self, view: &'a View) -> Vec<Group<'a>> {
        view.groups().filter(|group| self.only.as_ref().is_none_or(|only| group.owner.is(only))).collect()
    }

    fn members<'a>(&self, view: &'a View) -> Vec<&'a MachineView> {
        match self.only {
            Some(_) => self.groups(view).into_iter().flat_map(|group| group.members).collect(),
            None => view.machines.iter().collect(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Readiness {
    Settled,
    /// Completes "waiting for ...". Its first line stands alone, and further lines give the controllers' reasons.
    Awaiting(String),
    /// Only the user can help.
    Failed(Failure),
}

impl Readiness {
    pub(crate) fn awaited(&self) -> Option<&str> {
        match self {
            Self::Awaiting(awaited) => Some(awaited),
            Self::Settled | Self::Failed(_) => None,
        }
    }
}

/// Where a cluster stands, for someone who only looks.
pub(crate) fn outlook(view: &View, now: Timestamp) -> Readiness {
    match paused(view) {
        Some(paused) => Readiness::Failed(paused),
        None if view.cluster.is_deleting() => Readiness::Awaiting(deletion(view)),
        None if Power::of(&view.cluster.metadata) == Power::Stopped => {
            Readiness::Awaiting(format!("`capdock start {}`: the cluster is stopped.", view.name().arguments()))
        }
        None => failure::stopped_containers(view)
            .map_or_else(|| judge(view, &Goal { expects_network: true, only: None }, now), Readiness::Failed),
    }
}

pub(crate) fn judge(view: &View, goal: &Goal, now: Timestamp) -> Readiness {
    let wait =
        |awaited: String| paused(view).map_or(Readiness::Awaiting(trouble::added_to(awaited, view)), Readiness::Failed);
    match Power::of(&view.cluster.metadata) {
        _ if view.cluster.is_deleting() => {}
        Power::On => {}
        Power::Stopped => return Readiness::Failed(failure::stopped(view)),
        Power::Starting => return wait("the cluster to start, and its Nodes to report".to_owned()),
    }
    let standing = topology::standing(view, goal);
    match (deleting(view), &standing) {
        (Some(failure), _) => return Readiness::Failed(failure),
        (None, Standing::Unseen) => return wait("the daemon to take up the topology".to_owned()),
        (None, Standing::Broken(verdict)) => return Readiness::Failed(topology::broken(view, verdict)),
        (None, _) => {}
    }
    if let Some(failure) = failure::find(view, goal, now) {
        return Readiness::Failed(failure::stopped_containers(view).unwrap_or(failure));
    }
    // Until the topology has made a control plane, nothing else has anything to say.
    let of_objects =
        awaited(view, goal, now).filter(|_| view.control_plane.is_some() || !matches!(standing, Standing::Underway(_)));
    match (of_objects, standing) {
        (Some(awaited), _) => wait(awaited),
        (None, Standing::Deferred(verdict)) => Readiness::Failed(topology::deferred(view, verdict)),
        (None, Standing::Underway(verdict)) => wait(explained("the topology".to_owned(), Some(verdict))),
        (None, _) => finishing(view, goal).map_or(Readiness::Settled, wait),
    }
}

/// Says so if the cluster has been stopped.
pub(crate) fn not_running(view: &View) -> Option<Failure> {
    (Power::of(&view.cluster.metadata) == Power::Stopped).then(|| failure::stopped(view))
}

/// Whether a controller expects the trouble that it reports to end by itself.
pub(crate) fn will_pass(condition: &Condition) -> bool {
    condition.message.starts_with("Waiting")
}

/// What the deletion of a cluster waits for.
pub(crate) fn deletion(view: &View) -> String {
    trouble::added_to(next_to_go(view), view)
}

fn next_to_go(view: &View) -> String {
    if view.cluster.is_paused() {
        return "the cluster to be resumed: it is paused".to_owned();
    }
    // A lifecycle hook holds the deletion of everything.
    let verdict = view.cluster.status.conditions.get(types::TOPOLOGY_RECONCILED);
    if verdict.is_some()
        && view.cluster.spec.topology.is_some()
        && view.cluster.annotation(annotation::OK_TO_DELETE).is_none()
    {
        return explained("the topology to allow the deletion".to_owned(), verdict);
    }
    let (control_planes, workers): (Vec<_>, Vec<_>) = view.machines.iter().partition(|it| it.is_control_plane());
    let next = if workers.is_empty() { control_planes } else { workers };
    if next.is_empty() {
        let workers = view.deployments.first().or(view.pools.first().map(|pool| &pool.machine_pool));
        let (part, conditions) = match (workers.or(view.control_plane.as_ref()), &view.infrastructure) {
            (Some(owner), _) => (owner.to_string(), owner.conditions()),
            (None, Some(infrastructure)) => (infrastructure.to_string(), infrastructure.conditions()),
            (None, None) => (view.cluster.to_string(), view.cluster.status.conditions.clone()),
        };
        return explained(format!("{part} to go"), holding(&conditions, &[types::PAUSED, types::DELETING]));
    }
    let reason =
        next.iter().find_map(|member| holding(&member.machine.status.conditions, &[types::PAUSED, types::DELETING]));
    explained(format!("{} to go", machines(&next)), reason)
}

fn awaited(view: &View, goal: &Goal, now: Timestamp) -> Option<String> {
    let parts = [
        (&view.cluster.spec.infrastructure_ref, view.infrastructure.is_some()),
        (&view.cluster.spec.control_plane_ref, view.control_plane.is_some()),
    ];
    if let Some((Some(Reference { kind, name, .. }), _)) =
        parts.iter().find(|(wanted, exists)| wanted.is_some() && !exists)
    {
        return Some(format!("{kind} {name} to be created"));
    }
    if let Some(infrastructure) = &view.infrastructure
        && !view.cluster.status.conditions.is_true(types::INFRASTRUCTURE_READY)
    {
        let reason = infrastructure.condition(types::READY).filter(|ready| ready.status != Status::True);
        return Some(explained("the load balancer".to_owned(), reason.as_ref()));
    }
    if !view.came_up() {
        let reason = view.control_plane.as_ref().and_then(|plane| plane.condition(types::INITIALIZED));
        return Some(explained("the control plane to come up".to_owned(), reason.as_ref()));
    }
    let ready_nodes = goal.needs_ready_nodes(view);
    let unfinished = |members: &[&MachineView]| {
        let left: Vec<_> =
            members.iter().copied().filter(|it| step::of(it, ready_nodes).state != State::Done).collect();
        let reason = left.iter().find_map(|member| holding(&member.machine.status.conditions, &[types::DELETING]));
        (!left.is_empty()).then(|| explained(machines(&left), reason))
    };
    let groups = goal.groups(view);
    let in_group = |group: &Group| reshaping(view, group, now).or_else(|| unfinished(&group.members));
    groups.iter().find_map(in_group).or_else(|| unfinished(&goal.members(view))).map(|awaited| {
        // Nodes that are not Ready may be waiting for the pod network that an add-on fails to bring.
        match add_ons::trouble(view) {
            Some(trouble) => format!("{awaited}\n{}", indent(&trouble)),
            None => awaited,
        }
    })
}

/// What is left of a whole cluster once its Machines are done.
fn finishing(view: &View, goal: &Goal) -> Option<String> {
    // A script that follows may well look at this condition, and it is the last to turn.
    let lagging = goal.needs_ready_nodes(view) && !view.cluster.status.conditions.is_true(types::AVAILABLE);
    let available =
        || explained("the cluster to be available".into(), view.cluster.status.conditions.get(types::AVAILABLE));
    add_ons::awaited(view)
        .or_else(|| host::awaited(view))
        .or_else(|| extras::awaited(view))
        .or_else(|| lagging.then(available))
        .filter(|_| goal.only.is_none())
}

/// Says so while a group has Machines to add, remove or replace.
fn reshaping(view: &View, group: &Group, now: Timestamp) -> Option<String> {
    let Group { owner, members } = group;
    let conditions = owner.conditions();
    if !owner.is_observed() {
        return Some(format!("the daemon to take up {owner}"));
    }
    if owner.is_deleting() {
        return Some(explained(format!("{owner} to go"), holding(&conditions, &[types::DELETING])));
    }
    let pool = view.pool(owner);
    if let Some(pool) = pool.filter(|pool| !pool::has_machines(pool)) {
        return pool::awaited(pool);
    }
    // A hosted control plane has no Machines, and counts pods as its replicas.
    if owner.infrastructure_ref().is_none() {
        let available = conditions.get(types::AVAILABLE).filter(|it| it.status != Status::True)?;
        return Some(explained(owner.to_string(), Some(available)));
    }
    let desired = usize::try_from(owner.replicas()?).ok()?;
    let outdated = outdated(view, group, now).len();
    let headline = match outdated {
        0 if members.len() == desired => return pool.and_then(pool::awaited),
        0 => format!("{owner} to scale from {} to {desired}", members.len()),
        _ => format!("{owner} to roll out, with {outdated} left to replace"),
    };
    Some(explained(headline, holding(&conditions, &[types::SCALING_UP, types::SCALING_DOWN])))
}

/// The members that are to be replaced. Goes by specs as well as by the condition, which two controllers in a row must
/// first bring up to date.
fn outdated<'a>(view: &View, Group { owner, members }: &Group<'a>, now: Timestamp) -> Vec<&'a MachineView> {
    let members = members.iter().copied();
    if let Some(pool) = view.pool(owner) {
        let reasons = pool_rollout_reasons(owner, pool.infrastructure.as_ref());
        // A pool's Machine learns its version from its Node.
        let lags = |it: &MachineView| {
            it.machine.spec.version.as_deref().zip(owner.version()).is_some_and(|(has, wanted)| has != wanted)
        };
        return members.filter(|it| reasons(it).map_or_else(|| lags(it), |reasons| !reasons.is_empty())).collect();
    }
    let restart = owner.rollout_after();
    let templates = |maker: &MachineOwner| (maker.infrastructure_ref(), maker.bootstrap_ref());
    let old_sets: Vec<_> = view.sets.iter().filter(|set| templates(set) != templates(owner)).collect();
    let is_outdated = |machine: &Machine| {
        machine.status.conditions.reason(types::UP_TO_DATE) == Some("NotUpToDate")
            || !matches!(owner, MachineOwner::Set(_)) && machine.spec.version.as_deref() != owner.version()
            || restart.is_some_and(|restart| restart <= now && machine.created_at() < restart)
            || old_sets.iter().any(|set| machine.is_owned_by(*set))
    };
    members.filter(|member| is_outdated(&member.machine)).collect()
}

fn is_outdated(view: &View, owner: &MachineOwner, member: &MachineView, now: Timestamp) -> bool {
    !outdated(view, &Group { owner, members: vec![member] }, now).is_empty()
}

/// The first of these conditions that is true and has something to say.
fn holding<'a>(conditions: &'a Conditions, types: &[&str]) -> Option<&'a Condition> {
    let mut conditions = types.iter().filter_map(|type_| conditions.get(type_));
    conditions.find(|condition| condition.status == Status::True && !condition.message.is_empty())
}

pub(crate) fn explained(headline: String, reason: Option<&Condition>) -> String {
    match reason.map(|condition| condition.message.trim_end()).filter(|message| !message.is_empty()) {
        Some(message) => format!("{headline}\n{}", indent(message)),
        None => headline,
    }
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}

fn machines(members: &[&MachineView]) -> String {
    name_some("Machine", members.iter().map(|member| member.machine.name()))
}
