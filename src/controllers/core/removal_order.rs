//! Which Machines a MachineSet gives up first. Its MachineDeployment plans by the same order.

use crate::api::condition::types;
use crate::api::core::{Machine, MachineSetDeletionOrder as Order};
use crate::api::keys::annotation;
use crate::extension::in_place::Stage;
use crate::object::Object;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Deleting,
    Marked,
    ChosenForUpdate,
    Updating,
    Unhealthy,
    Unavailable,
    Serving,
}

fn rank(machine: &Machine) -> Rank {
    if machine.is_deleting() {
        Rank::Deleting
    } else if machine.annotation(annotation::DELETE_MACHINE).is_some() {
        Rank::Marked
    } else if let Some(stage) = Stage::of(machine) {
        if stage.has_begun() { Rank::Updating } else { Rank::ChosenForUpdate }
    } else if is_unhealthy(machine) {
        Rank::Unhealthy
    } else if !machine.status.conditions.is_true(types::AVAILABLE) {
        Rank::Unavailable
    } else {
        Rank::Serving
    }
}

pub(super) fn is_unhealthy(machine: &Machine) -> bool {
    let conditions = &machine.status.conditions;
    machine.status.node_ref.is_none()
        || conditions.is_false(types::NODE_HEALTHY)
        || conditions.is_false(types::HEALTH_CHECK_SUCCEEDED)
}

/// The Machines, with the first to go in front.
pub(super) fn sorted<'a>(machines: impl IntoIterator<Item = &'a Machine>, order: Option<Order>) -> Vec<&'a Machine> {
    let mut machines: Vec<_> = machines.into_iter().collect();
    machines.sort_by_cached_key(|&machine| {
        let age = match order {
            Some(Order::Oldest) => machine.created_at().as_second(),
            Some(Order::Newest) => -machine.created_at().as_second(),
            // Names end in random letters.
            Some(Order::Random) | None => 0,
        };
        (rank(machine), age, machine.name())
    });
    machines
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn machine(name: &str, year: u32, change: Value) -> Machine {
        let mut machine = json!({
            "metadata": {"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")},
            "status": {"nodeRef": {"name": name}, "conditions": [{"type": "Available", "status": "True"}]},
        });
        json_patch::merge(&mut machine, &change);
        serde_json::from_value(machine).unwrap()
    }

    #[test]
    fn serving_machines_go_last_and_in_the_order_asked_for() {
        let machines = [
            machine("middle", 2002, json!({})),
            machine("new", 2003, json!({})),
            machine("old", 2001, json!({})),
            machine("unavailable", 2002, json!({"status": {"conditions": []}})),
            machine("without-node", 2002, json!({"status": {"nodeRef": null}})),
            machine("x-chosen", 2002, json!({"metadata": {"annotations": {annotation::UPDATE_IN_PROGRESS: ""}}})),
            machine("x-marked", 2002, json!({"metadata": {"annotations": {annotation::DELETE_MACHINE: ""}}})),
            machine("y-deleting", 2002, json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}})),
        ];
        let cases = [
            (None, "middle new old"),
            (Some(Order::Oldest), "old middle new"),
            (Some(Order::Newest), "new middle old"),
        ];
        for (order, serving) in cases {
            let names: Vec<_> = sorted(&machines, order).iter().map(|machine| machine.name()).collect();
            assert_eq!(names.join(" "), format!("y-deleting x-marked x-chosen without-node unavailable {serving}"));
        }
    }
}
