//! Where a new Machine goes, and which Machine leaves.

use std::cmp::Reverse;

use super::{Replica, State};
use crate::extension::in_place::Stage;

/// The failure domain with the fewest Machines that are here to stay, then with the fewest of all.
pub(crate) fn domain_for_new_machine(state: &State) -> Option<String> {
    let lasting = || state.staying().filter(|machine| !machine.outdated);
    let crowding = |domain: &&String| (count_in(domain, lasting()), count_in(domain, &state.machines));
    state.domains.iter().min_by_key(crowding).cloned()
}

/// The Machine to remove in a rollout or a scale-down.
pub(crate) fn victim(state: &State) -> Option<&Replica> {
    let ailing = |machine: &Replica| state.ailment(machine).is_some();
    let preferences: [&dyn Fn(&Replica) -> bool; 7] = [
        &|machine| machine.update == Some(Stage::Chosen),
        &|machine| machine.preferred_victim && machine.outdated,
        &|machine| machine.preferred_victim,
        &|machine| ailing(machine) && machine.outdated,
        &|machine| machine.outdated,
        &ailing,
        &|_| true,
    ];
    let candidates = preferences
        .iter()
        .map(|prefers| state.staying().filter(|machine| prefers(machine)).collect::<Vec<_>>())
        .find(|candidates| !candidates.is_empty())?;

    // Of equals the first is taken, which is the oldest.
    candidates.iter().copied().min_by_key(|machine| {
        let domain = machine.domain.as_ref().filter(|domain| state.domains.contains(domain));
        let crowding = |domain| (count_in(domain, candidates.iter().copied()), count_in(domain, &state.machines));
        domain.map(|domain| Reverse(crowding(domain)))
    })
}

fn count_in<'a>(domain: &String, machines: impl IntoIterator<Item = &'a Replica>) -> usize {
    machines.into_iter().filter(|machine| machine.domain.as_ref() == Some(domain)).count()
}
