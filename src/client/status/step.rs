//! Where each machine is on its way up or down.

use super::{Goal, failure};
use crate::api::condition::{deletion_step, types};
use crate::api::core::Machine;
use crate::api::power::STOPPED;
use crate::client::view::{MachineView, View};
use crate::object::{Dynamic, Object};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) machine: String,
    pub(crate) doing: &'static str,
    pub(crate) state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Underway,
    Done,
    Failed,
}

pub(crate) fn steps(view: &View, goal: &Goal) -> Vec<Step> {
    let ready_nodes = goal.needs_ready_nodes(view);
    let step = |member| match of(member, ready_nodes) {
        // `down` may remove a container before its Machine's turn has come.
        lost @ Step { doing: "lost", .. } if view.cluster.is_deleting() => {
            Step { doing: "being removed", state: State::Underway, ..lost }
        }
        step => step,
    };
    goal.members(view).into_iter().map(step).collect()
}

pub(super) fn of(member: &MachineView, ready_nodes: bool) -> Step {
    let machine = &member.machine;
    let infrastructure = member.infrastructure.as_ref();
    let (doing, state) = if machine.is_deleting() {
        (leaving(machine), State::Underway)
    } else if infrastructure.and_then(failure::plea).is_some() {
        ("failed", State::Failed)
    } else if infrastructure.and_then(failure::loss).is_some() {
        ("lost", State::Failed)
    } else if machine.status.conditions.reason(types::INFRASTRUCTURE_READY) == Some(STOPPED) {
        ("stopped", State::Underway)
    } else if let Some(doing) = joining(member) {
        (doing, State::Underway)
    } else if machine.status.conditions.is_true(types::READY) {
        ("ready", State::Done)
    } else if machine.status.conditions.is_true(types::NODE_READY) {
        ("waiting for its health checks", State::Underway)
    } else if ready_nodes {
        ("waiting for its Node to be Ready", State::Underway)
    } else {
        ("joined", State::Done)
    };
    Step { machine: machine.name().to_owned(), doing, state }
}

/// `None` once the machine has a Node and has run its last command.
fn joining(member: &MachineView) -> Option<&'static str> {
    let machine = &member.machine;
    let infrastructure = member.infrastructure.as_ref();
    let provisioned = machine.spec.provider_id.is_some() || infrastructure.and_then(Dynamic::provider_id).is_some();
    if machine.spec.bootstrap.data_secret_name.is_none() {
        Some(if member.is_control_plane() { "preparing its configuration" } else { "waiting for the control plane" })
    } else if !provisioned {
        Some("booting")
    } else if infrastructure.is_some_and(|it| it.conditions().is_false(types::BOOTSTRAP_COMPLETED)) {
        Some("running kubeadm")
    } else {
        machine.node_name().is_none().then_some("registering its Node")
    }
}

fn leaving(machine: &Machine) -> &'static str {
    match machine.status.conditions.reason(types::DELETING).unwrap_or_default() {
        _ if machine.status.conditions.is_true(types::PAUSED) => "paused",
        deletion_step::AWAITING_PRE_DRAIN_HOOK => "waiting for a pre-drain hook",
        deletion_step::DRAINING => "draining",
        deletion_step::AWAITING_VOLUMES => "waiting for its volumes to detach",
        deletion_step::AWAITING_PRE_TERMINATE_HOOK => "waiting for a pre-terminate hook",
        _ => "being removed",
    }
}
