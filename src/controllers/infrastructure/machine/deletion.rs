//! Removing a machine, and knowing when not to yet.
//!
//! Deleting a namespace, or cascading in the foreground, marks an infrastructure machine long before its turn.

use k8s_openapi::api::core::v1::Namespace;

use super::observe::{Parents, identify};
use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, name_some, types};
use crate::api::core::Machine;
use crate::api::keys::{annotation, finalizer};
use crate::api::power::STOPPED;
use crate::backend::LogRetention;
use crate::contract;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::controllers::infrastructure::{Context, ask, balancer, members};
use crate::docker::Removal;
use crate::object::Object;
use crate::runtime::{Outcome, Pass, Result};

/// All that the order of deletion depends on.
#[derive(Debug, Default)]
struct DeletionOrder {
    owner: Owner,
    /// The Cluster or its namespace is being deleted, so every Machine will be.
    all_must_go: bool,
    /// The workers that remain. Only a control-plane machine waits for them.
    workers: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
enum Owner {
    Staying(String),
    /// It is being deleted, and has yet to drain its Node or to run its hooks.
    Leaving(String),
    #[default]
    Done,
}

impl DeletionOrder {
    fn wait(&self) -> Option<Condition> {
        let waiting = |reason, message| Some(Condition::yes(types::DELETING, reason).because(message));
        match &self.owner {
            Owner::Leaving(name) => {
                waiting("WaitingForMachine", format!("Waiting for Machine {name} to be done with its Node"))
            }
            Owner::Staying(name) if self.all_must_go => {
                waiting("WaitingForMachine", format!("Waiting for the deletion of Machine {name} to begin"))
            }
            _ if self.all_must_go && !self.workers.is_empty() => waiting(
                "WaitingForWorkersDeletion",
                format!("Waiting for {} to be deleted", name_some("worker", &self.workers)),
            ),
            // Deleted by hand under a live Machine, it goes at once, as a machine that breaks would.
            Owner::Staying(_) | Owner::Done => None,
        }
    }
}

fn owner(machine: &Machine) -> Owner {
    if !machine.is_deleting() {
        Owner::Staying(machine.name().to_owned())
    } else if machine.has_finalizer(finalizer::MACHINE) && !machine.is_done_with_its_node() {
        Owner::Leaving(machine.name().to_owned())
    } else {
        Owner::Done
    }
}

/// Says why the machine must stay for now. One that was never bootstrapped serves nobody.
pub(super) async fn hold(pass: &Pass, object: &impl InfraMachine, parents: &Parents) -> Result<Option<Condition>> {
    if object.provider_id().is_none() {
        return Ok(None);
    }
    let mut order =
        DeletionOrder { owner: parents.machine.as_ref().map(owner).unwrap_or_default(), ..DeletionOrder::default() };
    let Some(cluster) = &parents.cluster else { return Ok(order.wait()) };

    order.all_must_go = cluster.is_deleting() || {
        let namespace = pass.within("").live().get::<Namespace>(pass.namespace()).await?;
        namespace.is_some_and(|namespace| namespace.is_deleting())
    };
    if order.all_must_go && contract::is_control_plane(object) {
        let infra_machines = members::infra_machines(&pass.ignoring_status(), cluster.name()).await?;
        order.workers =
            infra_machines.into_iter().filter(|other| !other.is_control_plane).map(|other| other.name).collect();
    }
    Ok(order.wait())
}

/// A removal needs no other object, so it works whatever is gone already.
pub(super) async fn remove(
    context: &Context,
    object: &mut impl InfraMachine,
    pass: &Pass,
    parents: &Parents,
) -> Result<Outcome> {
    let Some(machine) = identify(object) else { return Ok(Outcome::Released) };
    if contract::is_control_plane(object) && object.backend().capabilities().configures_balancer {
        leave_the_balancer(context, pass, parents).await;
    }

    let retention = log_retention(object, parents.machine.as_ref());
    object.status_mut().conditions.set(Condition::yes(types::DELETING, "Deleting").because("Removing the machine"));
    let backend = context.backends.get(object.backend());
    let removal = ask(pass, "remove the machine", backend.remove_machine(pass, &machine, retention)).await?;
    Ok(if removal == Removal::Gone { Outcome::Released } else { Outcome::Idle })
}

/// The cluster controller has as a rule done this already. A balancer that is gone or broken holds nothing up.
async fn leave_the_balancer(context: &Context, pass: &Pass, parents: &Parents) {
    let (Some(cluster), Some(infra_cluster)) = (&parents.cluster, &parents.infra_cluster) else { return };
    if cluster.is_deleting() || infra_cluster.is_managed_externally {
        return;
    }
    if let Err(error) = balancer::ensure(context, pass, cluster, infra_cluster, false).await {
        pass.warn("LoadBalancerNotUpdated", error.to_string());
    }
}

fn log_retention(object: &impl InfraMachine, machine: Option<&Machine>) -> LogRetention {
    let conditions = &object.status().conditions;
    let is_lost = conditions.is_false(types::CONTAINER_PROVISIONED) && conditions.reason(types::READY) != Some(STOPPED);
    let failed =
        conditions.iter().any(|condition| condition.reason == FAILED) || (object.provider_id().is_some() && is_lost);
    let remediated = machine.is_some_and(|machine| {
        machine.status.conditions.is_false(types::HEALTH_CHECK_SUCCEEDED)
            || machine.annotation(annotation::REMEDIATE_MACHINE).is_some()
    });
    if failed || remediated { LogRetention::Keep } else { LogRetention::Discard }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_goes_after_its_drain_and_a_control_plane_after_the_workers() {
        let (staying, leaving) = (|| Owner::Staying("m".into()), || Owner::Leaving("m".into()));
        let cases = [
            ("its turn", Owner::Done, false, vec![], None),
            ("deleted by hand", staying(), false, vec![], None),
            ("marked while its Machine drains", leaving(), false, vec![], Some("WaitingForMachine")),
            ("marked before its Machine", staying(), true, vec![], Some("WaitingForMachine")),
            ("workers remain", Owner::Done, true, vec!["w".to_owned()], Some("WaitingForWorkersDeletion")),
            ("a rollout", Owner::Done, false, vec!["w".to_owned()], None),
            ("the last to go", Owner::Done, true, vec![], None),
        ];
        for (case, owner, all_must_go, workers, reason) in cases {
            let wait = DeletionOrder { owner, all_must_go, workers }.wait();
            assert_eq!(wait.as_ref().map(|condition| condition.reason.as_str()), reason, "{case}");
        }
    }
}
