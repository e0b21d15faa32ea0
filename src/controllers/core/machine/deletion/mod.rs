//! Taking a Machine down. A step that cannot finish now returns, and says in `Deleting` what it waits for.

mod drain;
mod plan;
mod pods;
#[cfg(test)]
mod scaling_tests;
mod surroundings;
mod volumes;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use self::plan::Step;
use self::surroundings::Surroundings;
use super::observe::Observed;
use crate::api::condition::{Condition, deletion_step, types};
use crate::api::core::Machine;
use crate::contract::{self, MachineSummary};
use crate::object::Object;
use crate::runtime::{Outcome, Pass, Result};
use crate::workload::Unreachable;

const WORKLOAD_DEADLINE: Duration = Duration::from_secs(10);

/// What a step waits for. `None` once it is done.
type Awaited = Option<String>;

pub(super) async fn advance(machine: &mut Machine, seen: &Observed, pass: &Pass) -> Result<Outcome> {
    let around = Surroundings::of(machine, seen, pass).await?;
    for step in plan::steps(machine, &around, pass.now()) {
        // Before the step, so that its timeout runs even while it fails.
        if let Some(start) = step.start_time(&mut machine.status.deletion) {
            start.get_or_insert(Time(pass.now()));
        }
        let awaited = take(&step, machine, seen, &around, pass).await;
        if let Some(message) = awaited.as_ref().map_or_else(|error| Some(error.to_string()), Clone::clone) {
            machine.status.conditions.set(Condition::yes(types::DELETING, step.reason()).because(message));
            step.deadline(machine).inspect(|&deadline| pass.wake_at(deadline));
            return awaited.map(|_| Outcome::Idle);
        }
    }
    machine.status.conditions.set(Condition::yes(types::DELETING, deletion_step::COMPLETED));
    Ok(Outcome::Released)
}

async fn take(step: &Step, machine: &Machine, seen: &Observed, around: &Surroundings, pass: &Pass) -> Result<Awaited> {
    match step {
        Step::AwaitStart => Ok(Some("Waiting for the cluster to be started, so that the Node can be drained".into())),
        Step::AwaitWorkers => Ok(Some(MachineSummary::of(&around.workers).awaited())),
        Step::AwaitPreDrainHooks(hooks) | Step::AwaitPreTerminateHooks(hooks) => {
            Ok(Some(format!("Waiting for these annotations to be removed: {}", hooks.join(", "))))
        }
        Step::Drain => drain::advance(machine, seen, pass).await,
        Step::AwaitVolumes => volumes::awaited(machine, seen, pass).await,
        Step::DeleteInfrastructure => contract::delete_provided(pass, &machine.spec.infrastructure_ref).await,
        Step::DeleteBootstrap(config) => contract::delete_provided(pass, config).await,
        Step::DeleteNode(name) => delete_node(name, step.deadline(machine), seen, pass).await,
    }
}

/// Tries at least once. A failure blocks only until the deadline.
async fn delete_node(name: &str, deadline: Option<Timestamp>, seen: &Observed, pass: &Pass) -> Result<Awaited> {
    let cause = match &seen.workload {
        // A Node of that name may be another Machine's by now.
        Ok(_) if seen.node.is_none() => return Ok(None),
        Ok(workload) => {
            match pass.outside_within(WORKLOAD_DEADLINE, "delete the Node", workload.delete_node(name)).await.flatten()
            {
                Ok(()) => return Ok(None),
                Err(error) => error.to_string(),
            }
        }
        Err(why @ Unreachable::Connecting) => return Ok(Some(why.to_string())),
        Err(why) => why.to_string(),
    };
    pass.warn("FailedDeleteNode", format!("Node {name} is not deleted: {cause}"));
    pass.wake_after(Duration::from_secs(2));
    Ok(deadline
        .is_none_or(|deadline| pass.now() < deadline)
        .then(|| format!("Node {name} is not deleted yet: {cause}")))
}

/// No watch reports on every pod and volume of a cluster. Most are gone in moments, so we look often at first.
fn look_again_soon(machine: &Machine, pass: &Pass) {
    let waited = pass.now().duration_since(machine.deleted_at().unwrap_or(pass.now())).unsigned_abs();
    pass.wake_after((waited / 4).clamp(Duration::from_millis(250), Duration::from_secs(5)));
}
