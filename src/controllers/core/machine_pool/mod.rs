//! MachinePool: ties a bootstrap config to an infrastructure pool, and gives each of the pool's hosts a Machine.
//!
//! The provider decides how many hosts there are, and which of them to replace.

mod deletion;
mod machines;
mod nodes;
mod observe;
mod status;

use self::observe::Observed;
use crate::api::condition::{Condition, types};
use crate::api::core::MachinePool;
use crate::api::keys::{finalizer, label};
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::workload::Workloads;

pub(super) struct MachinePoolController {
    pub(super) workloads: Workloads,
}

impl Controller for MachinePoolController {
    type Object = MachinePool;
    const NAME: &'static str = "machinepool";
    const FINALIZER: Option<&'static str> = Some(finalizer::MACHINE_POOL);

    async fn reconcile(&self, pool: &mut MachinePool, pass: &Pass) -> Result<Outcome> {
        let mut seen = Observed::of(pool, pass, &self.workloads).await?;
        // First, and also while deleting: a new timeout may be all that a blocked drain waits for.
        machines::propagate(pool, &mut seen.machines, pass).await?;

        let outcome = if pool.is_deleting() {
            deletion::advance(pool, &seen, pass).await
        } else {
            pool.status.conditions.set(Condition::flag(types::DELETING, false));
            tend(pool, &mut seen, pass).await.map(|()| Outcome::Idle)
        };
        status::judge(pool, &seen);
        outcome
    }
}

async fn tend(pool: &mut MachinePool, seen: &mut Observed, pass: &Pass) -> Result<()> {
    let Some(cluster) = &seen.cluster else { return Ok(()) };
    pool.set_owner(cluster.as_owner());
    adopt_providers(pool, seen, pass).await?;
    status::follow(pool, seen);
    machines::tend(pool, seen, pass).await?;
    nodes::tend(pool, seen, pass).await
}

/// Providers wait for this owner reference before they act.
async fn adopt_providers(pool: &MachinePool, seen: &mut Observed, pass: &Pass) -> Result<()> {
    for part in seen.bootstrap.iter_mut().chain([&mut seen.infrastructure]).filter_map(|lookup| lookup.found_mut()) {
        let part = &mut part.object;
        if let Some(other) = rival(pool, part) {
            return Err(Error::other(format!("{} {} belongs to {other}", part.resource.kind, part.name())));
        }
        pass.edit(part, |part| {
            part.set_owner(pool.as_controller());
            part.set_label(label::CLUSTER_NAME, &pool.spec.cluster_name);
        })
        .await?;
    }
    Ok(())
}

/// What controls `part` instead of the pool. An earlier pool of the same name is no rival.
fn rival(pool: &MachinePool, part: &impl Object) -> Option<String> {
    let is_the_pool = part.owner::<MachinePool>().is_some_and(|owner| owner.name == pool.name());
    part.controller().filter(|_| !is_the_pool).map(|other| format!("{} {}", other.kind, other.name))
}
