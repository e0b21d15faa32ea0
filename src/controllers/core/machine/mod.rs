//! Machine: follows its bootstrap config, infra machine and Node, and takes them down in order.

mod deletion;
mod in_place;
mod node_sync;
mod observe;
mod status;

pub(super) use self::node_sync::AdditionalKeys;
use self::observe::Observed;
use crate::api::condition::{Condition, types};
use crate::api::core::Machine;
use crate::api::keys::{finalizer, label};
use crate::extension::Extensions;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::workload::Workloads;

pub(super) struct MachineController {
    pub(super) workloads: Workloads,
    pub(super) extensions: Extensions,
    pub(super) additional: AdditionalKeys,
}

impl Controller for MachineController {
    type Object = Machine;
    const NAME: &'static str = "machine";
    const FINALIZER: Option<&'static str> = Some(finalizer::MACHINE);

    async fn reconcile(&self, machine: &mut Machine, pass: &Pass) -> Result<Outcome> {
        let mut seen = Observed::of(machine, pass, &self.workloads).await?;
        let had_node = machine.status.node_ref.is_some();
        status::follow(machine, &seen);
        if let Some(node) = machine.node_name().filter(|_| !had_node) {
            pass.note("SuccessfulSetNodeRef", node);
        }

        let outcome = if machine.is_deleting() {
            deletion::advance(machine, &seen, pass).await
        } else {
            machine.status.conditions.set(Condition::flag(types::DELETING, false));
            tend(machine, &mut seen, &self.additional, pass).await.map(|()| Outcome::Idle)
        };
        let updated = in_place::advance(machine, &seen, &self.extensions, pass).await;
        for deadline in status::judge(machine, &seen, pass.now()) {
            pass.wake_at(deadline);
        }
        updated.and(outcome)
    }

    /// Until it has a Node, what others need of a Machine is in its spec.
    fn is_routine(_: &Machine, after: &Machine) -> bool {
        after.status.node_ref.is_none()
    }
}

async fn tend(machine: &mut Machine, seen: &mut Observed, additional: &AdditionalKeys, pass: &Pass) -> Result<()> {
    let Some(cluster) = &seen.cluster else { return Ok(()) };
    if is_stand_alone(machine) {
        machine.set_owner(cluster.as_owner());
    }
    adopt_parts(machine, seen, pass).await?;

    if let (Ok(workload), Some(node)) = (&seen.workload, &seen.node) {
        let synced = node_sync::synced(node, machine, seen, additional);
        if synced != *node {
            pass.outside("update the Node", workload.update_node(node, &synced)).await??;
        }
    }
    Ok(())
}

/// A Machine that was orphaned keeps its former owner's label, and waits to be adopted.
fn is_stand_alone(machine: &Machine) -> bool {
    let owner_labels = [label::SET_NAME, label::POOL_NAME, label::CONTROL_PLANE_NAME];
    machine.controller().is_none() && owner_labels.iter().all(|key| machine.label(key).is_none())
}

/// Takes the parts over from whoever created them. Providers wait for this before they act.
async fn adopt_parts(machine: &Machine, seen: &mut Observed, pass: &Pass) -> Result<()> {
    let creator = machine.controller().map(|owner| owner.uid.as_str());
    for part in seen.bootstrap.iter_mut().chain([&mut seen.infrastructure]).filter_map(|lookup| lookup.found_mut()) {
        let part = &mut part.object;
        if let Some(other) = part.owner::<Machine>().filter(|owner| owner.name != machine.name()) {
            return Err(Error::other(format!(
                "{} {} belongs to Machine {}",
                part.resource.kind,
                part.name(),
                other.name
            )));
        }
        pass.edit(part, |part| {
            part.retain_owners(|owner| Some(owner.uid.as_str()) != creator);
            part.set_owner(machine.as_controller());
            part.set_label(label::CLUSTER_NAME, &machine.spec.cluster_name);
        })
        .await?;
    }
    Ok(())
}
