//! What a cluster cannot get over by itself.

use jiff::Timestamp;

use super::{Goal, add_ons, indent, is_outdated, outdated};
use crate::api::condition::{Condition, Status, name_some, reason, types};
use crate::api::keys::annotation;
use crate::api::power::{Power, STOPPED};
use crate::client::view::{Backend, Group, MachineOwner, MachineView, View};
use crate::object::{Dynamic, Object};

/// How advice that needs the management API begins. A failed `up` has added no context for it.
const KUBECTL: &str = "  kubectl --kubeconfig <(capdock get kubeconfig --management) \\\n   ";

/// What went wrong, the controller's account of it, and what to do.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failure(String);

impl Failure {
    pub(super) fn new(headline: String, account: &str, advice: Option<String>) -> Self {
        let parts = [headline, indent(account.trim_end()), advice.unwrap_or_default()];
        Self(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
    }

    pub(super) fn headline(&self) -> String {
        self.0.lines().next().unwrap_or_default().to_owned()
    }
}

pub(super) fn find(view: &View, goal: &Goal, now: Timestamp) -> Option<Failure> {
    let in_group = |group: &Group| {
        // Until its owner has seen the present spec, and if it is of an older one, a Machine may be about to go.
        let stays = |member: &MachineView| group.owner.is_observed() && !is_outdated(view, group.owner, member, now);
        let mut members = group.members.iter().copied().filter(|member| !is_retried(view, member));
        let failure = members.find_map(|member| of_machine(view, member).filter(|_| stays(member)));
        failure.or_else(|| held_rollout(view, group, now))
    };
    let loner =
        || view.loners().into_iter().filter(|_| goal.only.is_none()).find_map(|member| of_machine(view, member));
    of_infrastructure(view)
        .or_else(|| of_control_plane(view))
        .or_else(|| goal.groups(view).iter().find_map(in_group))
        .or_else(loner)
        .or_else(|| add_ons::failure(view).filter(|_| goal.only.is_none()))
}

/// A failure of the first control-plane machine, which the daemon replaces a few times by itself.
#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) failure: Failure,
    /// Whether it is known to have run with the control plane's present spec.
    pub(crate) is_current: bool,
}

pub(crate) fn failed_attempts(view: &View, now: Timestamp) -> Vec<Attempt> {
    let Some(plane) = &view.control_plane else { return Vec::new() };
    let machines = view.machines.iter().filter(|member| is_retried(view, member)).filter_map(|member| {
        let is_current = plane.is_observed() && !is_outdated(view, plane, member, now);
        Some(Attempt { failure: of_machine(view, member)?, is_current })
    });
    // The Machine may have come and gone between two looks.
    let retrying = plane.condition(types::INITIALIZED).filter(|it| it.reason == reason::INITIALIZATION_RETRYING).map(
        |condition| {
            let headline = format!("the control plane of {} did not come up", view.name());
            Attempt {
                failure: Failure::new(headline, &condition.message, start_over(view)),
                is_current: is_current(&condition, plane),
            }
        },
    );
    machines.chain(retrying).collect()
}

pub(crate) fn paused(view: &View) -> Option<Failure> {
    let cluster = view.name();
    let command = match view.cluster.annotation(annotation::PAUSED) {
        Some(_) => format!("annotate cluster {} {}-", cluster.arguments(), annotation::PAUSED),
        None => format!(r#"patch cluster {} --type merge -p '{{"spec":{{"paused":false}}}}'"#, cluster.arguments()),
    };
    let advice = format!("To resume it:\n{KUBECTL} {command}");
    let headline = format!("cluster {cluster} is paused, so nothing in it is created, changed or deleted");
    view.cluster.is_paused().then(|| Failure::new(headline, "", Some(advice)))
}

pub(crate) fn deleting(view: &View) -> Option<Failure> {
    let advice = format!("`capdock down {}` waits until it is gone.", view.name().arguments());
    view.cluster
        .is_deleting()
        .then(|| Failure::new(format!("cluster {} is being deleted", view.name()), "", Some(advice)))
}

pub(super) fn stopped(view: &View) -> Failure {
    let advice = format!("`capdock start {}` starts it.", view.name().arguments());
    Failure::new(format!("cluster {} is stopped, so its machines stay as they are", view.name()), "", Some(advice))
}

/// For containers that were stopped behind capdock's back, as by `docker stop`. Starting them may mend all else.
pub(super) fn stopped_containers(view: &View) -> Option<Failure> {
    let infrastructure = view.infrastructure.as_ref().filter(|it| matches!(it.backend(), Backend::Docker(_)))?;
    let staying = view.machines.iter().filter(|member| !member.machine.is_deleting());
    let losses = staying.filter_map(|member| Some((member.machine.name(), loss(member.infrastructure.as_ref()?)?)));
    let balancer = format!("{}-lb", view.cluster.name());
    let stopped: Vec<_> = losses
        .chain(plea(infrastructure).filter(|it| it.message.contains("load balancer")).map(|it| (&*balancer, it)))
        .filter(|(_, condition)| condition.message.contains(" is stopped"))
        .collect();
    let can_start = view.came_up() && Power::of(&view.cluster.metadata) == Power::On;
    let (verb, them) = if stopped.len() == 1 { ("is", "it") } else { ("are", "them") };
    let headline = format!("the {} {verb} stopped", name_some("container", stopped.iter().map(|(name, _)| name)));
    // A node that ran out of something says so after the bare fact.
    let account = stopped.iter().map(|(_, it)| &*it.message).find(|it| it.contains("inotify")).unwrap_or_default();
    let advice = format!("`capdock start {}` starts {them}.", view.name().arguments());
    (can_start && !stopped.is_empty()).then(|| Failure::new(headline, account, Some(advice)))
}

/// For a control plane, MachineDeployment or MachinePool that is paused.
pub(crate) fn held(view: &View, owner: &MachineOwner) -> Failure {
    let target = view.name().scoped(&format!("{}/{}", owner.resource().kind.to_lowercase(), owner.name()));
    Failure::new(format!("{owner} is paused"), "", Some(format!("`capdock rollout resume {target}` lets it go on.")))
}

/// The condition in which an infrastructure object asks for help.
pub(super) fn plea(infrastructure: &Dynamic) -> Option<Condition> {
    let is_plea =
        |it: &&Condition| it.type_ != types::READY && it.status == Status::False && it.reason == reason::FAILED;
    infrastructure.conditions().iter().find(is_plea).cloned()
}

/// The condition that says that a machine, once it was there, has stopped or vanished.
pub(super) fn loss(infrastructure: &Dynamic) -> Option<Condition> {
    infrastructure.provider_id()?;
    // Either backend reports a loss here. Other conditions may still be false for a moment after the ID is set.
    let condition = infrastructure.condition(types::CONTAINER_PROVISIONED)?;
    (condition.status == Status::False && condition.reason != STOPPED).then_some(condition)
}

pub(super) fn of_infrastructure(view: &View) -> Option<Failure> {
    let infrastructure = view.infrastructure.as_ref()?;
    let condition = plea(infrastructure).filter(|condition| is_current(condition, infrastructure))?;
    Some(Failure::new(format!("{infrastructure} failed"), &condition.message, start_over(view)))
}

pub(super) fn of_control_plane(view: &View) -> Option<Failure> {
    let plane = view.control_plane.as_ref()?;
    let available = plane.condition(types::AVAILABLE).filter(|condition| is_current(condition, plane))?;
    let (what, advice) = match available.reason.as_str() {
        reason::CONTROL_PLANE_LOST => ("is lost", None),
        reason::INITIALIZATION_FAILED => ("did not come up", start_over(view)),
        _ if available.status == Status::False && view.came_up() && lost_its_quorum(view) => ("is lost", None),
        _ => return None,
    };
    Some(Failure::new(format!("the control plane of {} {what}", view.name()), &available.message, advice))
}

pub(super) fn of_machine(view: &View, member: &MachineView) -> Option<Failure> {
    let machine = &member.machine;
    let infrastructure = member.infrastructure.as_ref().filter(|_| !machine.is_deleting())?;
    // A health check will have the Machine replaced. Without a quorum, the control plane has the better account.
    let left_to_others = machine.status.conditions.get(types::HEALTH_CHECK_SUCCEEDED).is_some()
        && !is_retried(view, member)
        || member.is_control_plane() && view.control_plane.is_some() && view.came_up() && lost_its_quorum(view);
    let (what, condition) = match plea(infrastructure) {
        Some(condition) if condition.type_ == types::BOOTSTRAP_COMPLETED => ("failed to bootstrap", condition),
        Some(condition) => ("cannot be created", condition),
        None => ("is lost", loss(infrastructure).filter(|_| !left_to_others)?),
    };
    // Deleting the only control-plane Machine of a cluster that has come up would end the cluster.
    let advice = if member.is_control_plane() && control_planes(view).count() == 1 {
        start_over(view)
    } else {
        Some(format!(
            "Once the cause is mended, deleting the Machine gets you a new one:\n{KUBECTL} delete machine {}",
            view.name().scoped(machine.name())
        ))
    };
    Some(Failure::new(format!("{machine} {what}"), &condition.message, advice))
}

fn held_rollout(view: &View, group: &Group, now: Timestamp) -> Option<Failure> {
    let Group { owner, members } = group;
    // A MachineDeployment's `spec.paused` holds rollouts only. The annotation holds scaling too.
    let unscaled = owner.has_paused_annotation() && owner.replicas() != members.len().try_into().ok();
    (owner.is_paused() && (unscaled || !outdated(view, group, now).is_empty())).then(|| held(view, owner))
}

/// Whether this is a first control-plane Machine whose failure leads to another attempt.
fn is_retried(view: &View, member: &MachineView) -> bool {
    let cannot_start =
        member.infrastructure.as_ref().and_then(plea).is_some_and(|it| it.type_ != types::BOOTSTRAP_COMPLETED);
    member.is_control_plane() && view.control_plane.is_some() && !view.came_up() && !cannot_start
}

fn control_planes(view: &View) -> impl Iterator<Item = &MachineView> {
    view.machines.iter().filter(|member| member.is_control_plane())
}

fn lost_its_quorum(view: &View) -> bool {
    let voters = || control_planes(view).filter(|member| member.machine.node_name().is_some());
    let lost = voters().filter(|member| member.infrastructure.as_ref().and_then(loss).is_some()).count();
    lost > 0 && 2 * lost >= voters().count()
}

fn is_current(condition: &Condition, object: &impl Object) -> bool {
    condition.observed_generation >= object.metadata().generation
}

fn start_over(view: &View) -> Option<String> {
    let cluster = view.name().arguments();
    Some(format!("Mend the cause and run `capdock up` again, or remove the cluster with `capdock down {cluster}`."))
}
