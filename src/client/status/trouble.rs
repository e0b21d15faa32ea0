//! The errors that keep the controllers of a cluster's objects from getting on.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::indent;
use crate::api::condition::{Condition, Conditions, Status, types};
use crate::client::view::{MachineOwner, MachineView, View};
use crate::object::{Dynamic, Object};

/// The others are likely to say the same.
const MAX_SHOWN: usize = 3;
/// What every bootstrap config says on its way.
const USUAL_WAITS: [&str; 3] = ["Waiting for", "waiting for the ", "connecting to the "];

/// `awaited`, with a line for each cause that it does not give yet.
pub(super) fn added_to(awaited: String, view: &View) -> String {
    let mut said = BTreeSet::new();
    let news = all(view).filter(|(_, cause)| !awaited.contains(cause) && said.insert(cause.clone())).take(MAX_SHOWN);
    let lines: String = news.map(|(object, cause)| format!("\n{}", indent(&format!("{object}: {cause}")))).collect();
    awaited + &lines
}

/// Each object that is in trouble, with the cause.
pub(super) fn all(view: &View) -> impl Iterator<Item = (String, String)> {
    let of_provider = |it: &Dynamic| causes(it, &it.conditions());
    let of_owner = |it: &MachineOwner| causes(it, &it.conditions());
    let pools = view
        .pools
        .iter()
        .flat_map(move |it| it.infrastructure.iter().map(of_provider).chain([of_owner(&it.machine_pool)]));
    let machines = view.machines.iter().flat_map(move |MachineView { machine, infrastructure }| {
        infrastructure.iter().map(of_provider).chain([causes(machine, &machine.status.conditions)])
    });
    // Parts come before the objects that repeat what they say.
    let owners = view.control_plane.iter().chain(&view.deployments).chain(&view.sets).map(of_owner);
    let parts = view.infrastructure.iter().map(of_provider).chain(owners).chain(pools).chain(machines);
    parts.chain([causes(&view.cluster, &view.cluster.status.conditions)]).flatten()
}

/// Each cause after the object's title. A view has no bootstrap configs, so their Machines speak for them.
fn causes(object: &(impl Object + Display), conditions: &Conditions) -> Vec<(String, String)> {
    let is_blocked = |config: &&Condition| {
        config.status == Status::False && !USUAL_WAITS.iter().any(|wait| config.message.contains(wait))
    };
    let config = conditions.get(types::BOOTSTRAP_CONFIG_READY).filter(|_| !object.is_deleting());
    let found = conditions.reconcile_errors().chain(config.filter(is_blocked));
    found.map(|cause| (object.to_string(), cause.message.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::condition::reason;
    use crate::client::view::fixture::{set_condition, settled};

    #[test]
    fn each_cause_is_named_once_with_its_object() {
        let mut view = settled();
        assert_eq!(added_to("it".into(), &view), "it");

        let error = Condition::no("Reconciled", reason::RECONCILE_ERROR).because("no quota");
        set_condition(&mut view.sets[0], error.clone());
        view.cluster.status.conditions.set(error);
        let config = |message| Condition::no(types::BOOTSTRAP_CONFIG_READY, "NotReady").because(message);
        view.machines[0].machine.status.conditions.set(config("Waiting for the control plane"));
        view.machines[1].machine.status.conditions.set(config("no Secret"));

        let want = "it\n  MachineSet demo-md-0-s: no quota\n  Machine demo-md-0-s-w: no Secret";
        assert_eq!(added_to("it".into(), &view), want);
    }
}
