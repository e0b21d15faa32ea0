//! The hosts, then the bootstrap config, which a host that is still starting would miss.

use jiff::SignedDuration;

use super::super::lookup::Lookup;
use super::super::owned;
use super::observe::Observed;
use super::{nodes, rival};
use crate::api::condition::{Condition, types};
use crate::api::core::MachinePool;
use crate::contract::{self, MachineSummary};
use crate::object::Object;
use crate::runtime::{Outcome, Pass, Result};

pub(super) async fn advance(pool: &mut MachinePool, seen: &Observed, pass: &Pass) -> Result<Outcome> {
    let (reason, message, outcome) = match take_step(pool, seen, pass).await? {
        Some((reason, message)) => (reason, message, Outcome::Idle),
        None => ("DeletionCompleted", String::new(), Outcome::Released),
    };
    pool.status.conditions.set(Condition::yes(types::DELETING, reason).because(message));
    Ok(outcome)
}

/// Gives the reason and the message of what is still awaited.
async fn take_step(pool: &MachinePool, seen: &Observed, pass: &Pass) -> Result<Option<(&'static str, String)>> {
    if contract::is_orphaning(pool) {
        return Ok(Some(("WaitingForOrphaning", "Waiting for the garbage collector".into())));
    }
    // The infrastructure pool first, or it would replace the Machines.
    let infrastructure = delete_part(pool, &seen.infrastructure, pass).await?;
    if owned::delete_children(pass, pool, &pool.spec.cluster_name, &seen.machines).await? != Outcome::Released {
        return Ok(Some(("WaitingForMachineDeletion", MachineSummary::of(&seen.machines).awaited())));
    }
    if let Some(message) = infrastructure {
        return Ok(Some(("WaitingForInfrastructureDeletion", message)));
    }
    if let Some(config) = &seen.bootstrap
        && let Some(message) = delete_part(pool, config, pass).await?
    {
        return Ok(Some(("WaitingForBootstrapDeletion", message)));
    }
    delete_nodes(pool, seen, pass).await?;
    Ok(None)
}

/// A mistaken reference must not take down what another pool uses.
async fn delete_part(pool: &MachinePool, part: &Lookup, pass: &Pass) -> Result<Option<String>> {
    if part.found().is_some_and(|found| rival(pool, &found.object).is_some()) {
        return Ok(None);
    }
    contract::delete_provided(pass, &part.reference).await
}

/// Removes the Nodes that no Machine has. A failure blocks only until `nodeDeletionTimeoutSeconds` has passed.
async fn delete_nodes(pool: &MachinePool, seen: &Observed, pass: &Pass) -> Result<()> {
    let Some((workload, nodes)) = &seen.workload else { return Ok(()) };
    let limit = pool.spec.template.spec.deletion.node_deletion_timeout_seconds.filter(|&seconds| seconds > 0);
    let waited = pass.now().duration_since(pool.deleted_at().unwrap_or(pass.now()));
    for node in nodes::referenced(pool, nodes) {
        match pass.outside("delete a Node", workload.delete_node(node.name())).await.flatten() {
            Err(error) if limit.is_some_and(|seconds| waited >= SignedDuration::from_secs(seconds.into())) => {
                pass.warn("FailedDeleteNode", error.to_string());
                break;
            }
            outcome => outcome?,
        }
    }
    Ok(())
}
