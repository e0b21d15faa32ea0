//! Rollouts, scaling up and scaling down: the changes that can wait until everything is healthy.

use super::{Ailment, Cause, Etcd, Host, Life, Replica, State, Step, Surge, Wait, departure, placement, quorum};
use crate::extension::in_place::Stage;

pub(crate) fn converge(state: &State) -> Result<Step, Wait> {
    let count = state.machines.len();
    let rolling = state.machines.iter().any(|machine| machine.outdated);
    let ceiling = state.replicas + usize::from(rolling && state.surge == Surge::AddFirst);
    let updating = state.staying().find(|machine| machine.is_updating());
    if count == state.replicas && !rolling && updating.is_none() && state.staying().count() == count {
        return Ok(Step::Settled);
    }
    nothing_under_way(state)?;
    if let Some(machine) = updating {
        return await_update(state, machine);
    }

    // An outdated Machine that cannot become healthy would block the very rollout that is meant to replace it.
    let hopeless = |machine: &&Replica| {
        let broken = machine.host == Host::Pending
            || matches!(state.ailment(machine), Some(Ailment::HostLost | Ailment::JoinFailed));
        machine.outdated && broken && quorum::survives_without(state, machine)
    };
    if let Some(machine) = state.machines.iter().find(hopeless).filter(|_| count > 1) {
        return Ok(Step::Delete { machine: machine.name.clone(), cause: Cause::Outdated });
    }
    if count < ceiling { grow(state) } else { shrink(state) }
}

/// An update is given up only if it cannot end well: the host is dead, or it fails and its goal is no longer wanted.
fn await_update(state: &State, machine: &Replica) -> Result<Step, Wait> {
    let is_futile = departure::is_dead(state, machine) || (machine.update == Some(Stage::Failing) && machine.outdated);
    if is_futile && state.machines.len() > 1 && quorum::survives_without(state, machine) {
        return Ok(Step::Delete { machine: machine.name.clone(), cause: Cause::FailedUpdate });
    }
    Err(Wait::Update { machine: machine.name.clone() })
}

/// Adds a Machine. etcd admits a member only while all its voters are healthy.
pub(crate) fn grow(state: &State) -> Result<Step, Wait> {
    nothing_under_way(state)?;
    state.lack.clone().map_or(Ok(()), Err)?;
    // A replacement may be just what the unhealthy pods of other Machines are waiting for.
    let replacing = state.remediation.is_some() && state.machines.iter().any(|machine| machine.pods_healthy);
    all_healthy(state, |_, ailment| replacing && ailment == Ailment::SickPods)?;
    Ok(Step::Join { domain: placement::domain_for_new_machine(state), replaces: state.remediation.clone() })
}

fn shrink(state: &State) -> Result<Step, Wait> {
    let victim = placement::victim(state).ok_or(Wait::Lost)?;
    let machine = victim.name.clone();
    if let Some(lack) = state.lack.clone().filter(|_| state.machines.len() <= state.replicas) {
        return Err(lack);
    }
    // Its learner could be promoted just as its host goes, and that vote would be missed for ever.
    if state.is_joining(victim) {
        return Err(Wait::Join { machine });
    }
    all_healthy(state, |other, _| other.name == machine)?;
    if !quorum::survives_without(state, victim) || state.machines.len() == 1 {
        return Err(Wait::Quorum { machine });
    }
    if may_update(state, victim) {
        return Ok(Step::UpdateOrDelete { machine });
    }
    Ok(Step::Delete { machine, cause: if victim.outdated { Cause::Outdated } else { Cause::Surplus } })
}

/// Only a sound Machine is worth updating, and only one that would have to be replaced.
fn may_update(state: &State, victim: &Replica) -> bool {
    let is_needed = state.machines.iter().filter(|machine| !machine.outdated).count() < state.replicas;
    let is_sound = state.ailment(victim).is_none() && victim.failed_check.is_none();
    victim.outdated && victim.updatable && is_needed && is_sound && quorum::survives_outage_of(state, victim)
}

fn nothing_under_way(state: &State) -> Result<(), Wait> {
    if let Some(machine) = state.machines.iter().find(|machine| departure::is_blocked(state, machine)) {
        return Err(Wait::Quorum { machine: machine.name.clone() });
    }
    if let Some(machine) = state.machines.iter().find(|machine| machine.departure.is_some()) {
        return Err(Wait::Deletion { machine: machine.name.clone() });
    }
    match state.life {
        Life::Up(Etcd::Unreachable { .. }) => Err(Wait::WorkloadApi),
        Life::Up(Etcd::Silent { .. }) => Err(Wait::Etcd),
        _ => Ok(()),
    }
}

fn all_healthy(state: &State, excused: impl Fn(&Replica, Ailment) -> bool) -> Result<(), Wait> {
    let mut ailments = state.machines.iter().filter_map(|machine| Some((machine, state.ailment(machine)?)));
    if let Some((machine, ailment)) = ailments.find(|&(machine, ailment)| !excused(machine, ailment)) {
        return Err(Wait::Health { machine: machine.name.clone(), ailment });
    }
    match state.members().iter().find(|member| member.machine.is_none()) {
        Some(member) => Err(Wait::StrayMember(member.id)),
        None => Ok(()),
    }
}
