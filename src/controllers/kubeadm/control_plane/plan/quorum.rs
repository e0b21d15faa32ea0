//! Whether the control plane survives a removal.

use super::{Departure, Host, Member, Replica, State};

/// How many of so many voters must agree.
pub(crate) fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

/// Whether etcd keeps its quorum once the member is removed.
pub(crate) fn survives_without_member(state: &State, leaving: &Member) -> bool {
    let remaining = state.members().iter().filter(|member| member.votes() && member.id != leaving.id);
    // An update may stop a member at any moment. That speaks against giving up a working one, and not a dead one.
    let may_stop = |member: &Member| leaving.healthy && state.machine_of(member).is_some_and(Replica::is_updating);
    let dependable = remaining.clone().filter(|member| is_dependable(state, member) && !may_stop(member)).count();
    !leaving.votes() || dependable >= majority(remaining.count())
}

/// Whether etcd keeps its quorum, and some Machine a working set of pods, once the Machine is gone.
pub(crate) fn survives_without(state: &State, leaving: &Replica) -> bool {
    let serves = |machine: &Replica| machine.name != leaving.name && machine.pods_healthy && !machine.is_updating();
    (state.staying().any(serves) || !leaving.pods_healthy)
        && state.member_of(leaving).is_none_or(|member| survives_without_member(state, member))
}

/// Whether etcd keeps its quorum while the Machine is down and still has its vote, as in an update.
pub(crate) fn survives_outage_of(state: &State, machine: &Replica) -> bool {
    let Some(stopping) = state.member_of(machine) else { return true };
    let voters = state.members().iter().filter(|member| member.votes());
    let others = voters.clone().filter(|member| member.id != stopping.id && is_dependable(state, member));
    others.count() >= majority(voters.count())
}

/// [`survives_without`], when etcd cannot be asked: every Machine that ran kubeadm is taken to have a vote,
/// and so is every missing replica, whose member may have been left behind.
pub(crate) fn probably_survives_without(state: &State, leaving: &Replica) -> bool {
    let voters = state.machines.iter().filter(|machine| machine.host != Host::Pending).count().max(state.replicas);
    let running = |machine: &&Replica| machine.name != leaving.name && machine.has_node && !machine.host.is_broken();
    state.staying().filter(running).count() >= majority(voters)
}

/// Whether the member votes now, and will not vanish before it is asked to.
pub(crate) fn is_dependable(state: &State, member: &Member) -> bool {
    let held = state.machine_of(member).is_some_and(|machine| machine.departure != Some(Departure::Released));
    member.votes() && member.healthy && held
}
