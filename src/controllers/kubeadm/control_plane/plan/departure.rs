//! Taking members out of etcd: those of deleted Machines, and those that no Machine will run.

use jiff::{SignedDuration, Timestamp};

use super::{Departure, Etcd, EtcdRole, Host, Life, Member, Replica, State, Step, quorum};

/// How long a deleted Machine waits for an etcd that does not answer.
const PATIENCE: SignedDuration = SignedDuration::from_mins(1);

pub(crate) fn remove_stray_member(state: &State) -> Option<Step> {
    let removable = |member: &&Member| is_stray(state, member) && quorum::survives_without_member(state, member);
    state.members().iter().find(removable).map(|member| Step::RemoveMember(member.id))
}

fn is_stray(state: &State, member: &Member) -> bool {
    match state.machine_of(member) {
        Some(machine) if machine.departure == Some(Departure::Released) => true,
        // Only kubeadm promotes a learner, and etcd admits one at a time, so this one would block every later join.
        Some(machine) => !member.votes() && machine.host.is_broken(),
        // A member has no name until it starts, so it may belong to any Machine that has none yet.
        None => !state.machines.iter().any(|machine| could_own_unknown_member(state, machine)),
    }
}

fn could_own_unknown_member(state: &State, machine: &Replica) -> bool {
    let unidentified = machine.host == Host::Provisioned || !machine.has_node;
    let alive = !machine.host.is_broken() && machine.departure != Some(Departure::Released);
    unidentified && alive && state.member_of(machine).is_none()
}

/// The next step for a Machine that the pre-terminate hook holds, if one is safe.
pub(crate) fn serve_hook(state: &State) -> Option<Step> {
    if state.staying().next().is_none() {
        // The user deleted every Machine, which leaves nothing to keep a quorum for.
        let held = state.machines.iter().find(|machine| machine.departure != Some(Departure::Released))?;
        return Some(just_release(held));
    }
    let mut held: Vec<_> = state.machines.iter().filter_map(|machine| Some((held_since(machine)?, machine))).collect();
    held.sort_by_key(|(since, _)| *since);
    // Any may go first: an unhealthy Machine must be able to overtake a healthy one that it blocks.
    held.into_iter().find_map(|(since, machine)| let_go(state, machine, since))
}

/// Whether the hook holds the Machine, and cannot safely be lifted.
pub(crate) fn is_blocked(state: &State, machine: &Replica) -> bool {
    held_since(machine).is_some_and(|since| let_go(state, machine, since).is_none())
}

/// A host that stopped only just now may be about to start again, as after a reboot.
pub(crate) fn is_dead(state: &State, machine: &Replica) -> bool {
    matches!(machine.host, Host::Lost { since } if state.now.duration_since(since) >= PATIENCE)
}

fn held_since(machine: &Replica) -> Option<Timestamp> {
    match machine.departure? {
        Departure::Held { since } => Some(since),
        Departure::Draining | Departure::Released => None,
    }
}

fn let_go(state: &State, machine: &Replica, since: Timestamp) -> Option<Step> {
    let long_ago = |time: Timestamp| state.now.duration_since(time) >= PATIENCE;
    let dead = is_dead(state, machine);

    if let Life::Up(Etcd::Unreachable { since: trying } | Etcd::Silent { connected: trying }) = state.life {
        // If this leaves a member behind, that is removed as a stray once etcd answers again.
        let expendable = long_ago(since.max(trying)) && quorum::probably_survives_without(state, machine);
        return (machine.host == Host::Pending || dead || expendable).then(|| just_release(machine));
    }
    if !quorum::survives_without(state, machine) {
        return dead.then(|| just_release(machine));
    }
    if let Some(unknown) = unknown_member_of(state, machine) {
        return quorum::survives_without_member(state, unknown).then_some(Step::RemoveMember(unknown.id));
    }
    let member = state.member_of(machine);
    let leads = member.is_some_and(|member| member.role == EtcdRole::Leader && member.healthy);
    Some(Step::Release {
        machine: machine.name.clone(),
        member: member.map(|member| member.id),
        next_leader: successor(state).filter(|_| leads).map(|member| member.id),
    })
}

/// A member that nothing ties to a Machine, when only this one could own it.
fn unknown_member_of<'a>(state: &'a State, machine: &Replica) -> Option<&'a Member> {
    let owners = state.machines.iter().filter(|other| could_own_unknown_member(state, other));
    let sole_owner = owners.map(|owner| &owner.name).eq([&machine.name]);
    state.members().iter().find(|member| sole_owner && member.machine.is_none())
}

/// The member that is least likely to have to hand the leadership on again.
fn successor(state: &State) -> Option<&Member> {
    let candidates = state.staying().filter_map(|machine| Some((machine, state.member_of(machine)?)));
    candidates
        .filter(|(_, member)| quorum::is_dependable(state, member))
        .max_by_key(|(machine, _)| (machine.failed_check.is_none(), !machine.outdated, machine.created))
        .map(|(_, member)| member)
}

fn just_release(machine: &Replica) -> Step {
    Step::Release { machine: machine.name.clone(), member: None, next_leader: None }
}
