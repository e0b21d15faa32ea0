//! How a Machine passes to another MachineSet, to be updated in place there.
//!
//! 1. The MachineDeployment names the destination on the old set, and lowers its replicas.
//! 2. The old set gives a Machine to the destination, where it would otherwise have deleted it.
//! 3. The MachineDeployment raises the destination's replicas, and in the same write lists the Machine there.
//! 4. The destination, which until then would neither count nor delete the Machine, begins the update.

use crate::api::core::{Machine, MachineSet};
use crate::object::Object;

const DESTINATION: &str = "in-place-updates.internal.cluster.x-k8s.io/move-machines-to-machineset";
const ACKNOWLEDGED: &str = "in-place-updates.internal.cluster.x-k8s.io/acknowledged-move";
const MOVED: &str = "in-place-updates.internal.cluster.x-k8s.io/pending-acknowledge-move";

pub(super) fn destination(set: &MachineSet) -> Option<&str> {
    set.annotation(DESTINATION)
}

pub(super) fn set_destination(set: &mut MachineSet, destination: Option<&str>) {
    match destination {
        Some(name) => set.set_annotation(DESTINATION, name),
        None => set.remove_annotation(DESTINATION),
    }
}

pub(super) fn send(machine: &mut Machine, to: &MachineSet) {
    machine.retain_owners(|owner| owner.controller != Some(true));
    machine.set_owner(to.as_controller());
    machine.set_annotation(MOVED, "");
}

/// Whether the Machine has come to the set, whose replicas do not include it yet.
pub(super) fn is_unacknowledged(machine: &Machine, set: &MachineSet) -> bool {
    let is_listed = set.annotation(ACKNOWLEDGED).is_some_and(|names| names.split(',').any(|it| it == machine.name()));
    has_come(machine, set) && !is_listed
}

/// Lists those of the Machines that have come to the set, and forgets those that have settled in.
pub(super) fn acknowledge(set: &mut MachineSet, machines: &[Machine]) {
    let names: Vec<_> = machines.iter().filter(|machine| has_come(machine, set)).map(Object::name).collect();
    match names.is_empty() {
        true => set.remove_annotation(ACKNOWLEDGED),
        false => set.set_annotation(ACKNOWLEDGED, names.join(",")),
    }
}

pub(super) fn settle_in(machine: &mut Machine) {
    machine.remove_annotation(MOVED);
}

fn has_come(machine: &Machine, set: &MachineSet) -> bool {
    machine.annotation(MOVED).is_some() && machine.is_controlled_by(set) && !machine.is_deleting()
}
