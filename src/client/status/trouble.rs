//! The errors that keep the controllers of a cluster's objects from getting on.

use std::collections::BTreeSet;

use super::indent;
use crate::api::condition::{Condition, Status, types};
use crate::client::view::{Object, View};

/// The others are likely to say the same.
const MAX_SHOWN: usize = 3;
/// What every bootstrap config says on its way.
const USUAL_WAITS: [&str; 3] = ["Waiting for", "waiting for the ", "connecting to the "];

/// `awaited`, with a line for each cause that it does not give yet.
pub(super) fn added_to(awaited: String, view: &View) -> String {
    let pools = view.pools.iter().flat_map(|pool| pool.infrastructure.iter().chain([&pool.machine_pool]));
    let machines = view.machines.iter().flat_map(|member| member.infrastructure.iter().chain([&member.machine]));
    // Parts come before the objects that repeat what they say.
    let parts = view.infrastructure.iter().chain(&view.control_plane).chain(&view.deployments).chain(&view.sets);
    let objects = parts.chain(pools).chain(machines).chain([&view.cluster]);

    let mut said = BTreeSet::new();
    let causes = objects.flat_map(|object| causes(object).map(move |cause| (object, cause.message.as_str())));
    let news = causes.filter(|(_, cause)| !awaited.contains(cause) && said.insert(*cause)).take(MAX_SHOWN);
    let lines: String = news.map(|(object, cause)| format!("\n{}", indent(&format!("{object}: {cause}")))).collect();
    awaited + &lines
}

/// A view has no bootstrap configs, so their Machines speak for them.
fn causes(object: &Object) -> impl Iterator<Item = &Condition> {
    let is_blocked = |config: &&Condition| {
        config.status == Status::False && !USUAL_WAITS.iter().any(|wait| config.message.contains(wait))
    };
    let config = object.conditions.get(types::BOOTSTRAP_CONFIG_READY).filter(|_| !object.is_deleting());
    object.conditions.reconcile_errors().chain(config.filter(is_blocked))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::condition::reason;
    use crate::client::view::fixture::settled;

    #[test]
    fn each_cause_is_named_once_with_its_object() {
        let mut view = settled();
        assert_eq!(added_to("it".into(), &view), "it");

        let error = Condition::no("Reconciled", reason::RECONCILE_ERROR).because("no quota");
        view.sets[0].conditions.set(error.clone());
        view.cluster.conditions.set(error);
        let config = |message| Condition::no(types::BOOTSTRAP_CONFIG_READY, "NotReady").because(message);
        view.machines[0].machine.conditions.set(config("Waiting for the control plane"));
        view.machines[1].machine.conditions.set(config("no Secret"));

        let want = "it\n  MachineSet demo-md-0-s: no quota\n  Machine demo-md-0-s-w: no Secret";
        assert_eq!(added_to("it".into(), &view), want);
    }
}
