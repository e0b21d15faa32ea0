//! Workers, then the control plane, then the infrastructure. Garbage collection would keep no such order.

use super::observe::{Members, Observed};
use crate::api::condition::{Condition, name_some, types};
use crate::api::core::{Cluster, Machine};
use crate::api::keys::annotation;
use crate::contract::{self, MachineSummary};
use crate::object::{Kind, Object, Reference};
use crate::runtime::{Outcome, Pass, Result};

/// Takes the next step, and gives the `Deleting` condition that tells of it.
pub(super) async fn advance(cluster: &Cluster, seen: &Observed, pass: &Pass) -> Result<(Condition, Outcome)> {
    let waiting = |reason, message| Ok((Condition::yes(types::DELETING, reason).because(message), Outcome::Idle));

    if cluster.spec.topology.is_some() && cluster.annotation(annotation::OK_TO_DELETE).is_none() {
        return waiting("WaitingForBeforeDeleteHook", "Waiting for the BeforeClusterDelete hook".to_owned());
    }
    if let Some(message) = delete_workers(&seen.members, pass).await? {
        return waiting("WaitingForWorkersDeletion", message);
    }
    // The next steps cannot be undone, and the cache may have missed a member.
    let members = Members::of(cluster, &pass.live()).await?;
    if let Some(message) = delete_workers(&members, pass).await? {
        return waiting("WaitingForWorkersDeletion", message);
    }

    let provider = delete_provider(cluster.spec.control_plane_ref.as_ref(), pass).await?;
    let machines = if provider.is_none() { delete_machines(&members.control_planes, pass).await? } else { None };
    if let Some(message) = provider.or(machines) {
        return waiting("WaitingForControlPlaneDeletion", message);
    }

    if let Some(message) = delete_provider(cluster.spec.infrastructure_ref.as_ref(), pass).await? {
        return waiting("WaitingForInfrastructureDeletion", message);
    }
    pass.note("Deleted", "Everything that belonged to the Cluster is deleted");
    Ok((Condition::yes(types::DELETING, "DeletionCompleted"), Outcome::Released))
}

/// Each of these functions says what is still awaited, if anything is.
async fn delete_workers(members: &Members, pass: &Pass) -> Result<Option<String>> {
    let lines = [
        delete_owners(&members.deployments, pass).await?,
        delete_owners(&members.pools, pass).await?,
        delete_owners(&members.sets, pass).await?,
        delete_machines(&members.workers, pass).await?,
    ];
    Ok(lines.into_iter().flatten().reduce(|text, line| format!("{text}\n{line}")))
}

async fn delete_owners<K: Kind>(owners: &[K], pass: &Pass) -> Result<Option<String>> {
    delete_uncontrolled(owners, pass).await?;
    let names = name_some(&K::kind(&()), owners.iter().map(Object::name));
    Ok((!owners.is_empty()).then(|| format!("Waiting for {names} to be deleted")))
}

async fn delete_machines(machines: &[Machine], pass: &Pass) -> Result<Option<String>> {
    delete_uncontrolled(machines, pass).await?;
    Ok((!machines.is_empty()).then(|| MachineSummary::of(machines).awaited()))
}

/// The others are deleted by their controllers.
async fn delete_uncontrolled(objects: &[impl Object], pass: &Pass) -> Result<()> {
    for object in objects.iter().filter(|object| object.controller().is_none()) {
        pass.delete(object).await?;
    }
    Ok(())
}

async fn delete_provider(reference: Option<&Reference>, pass: &Pass) -> Result<Option<String>> {
    match reference {
        Some(reference) => contract::delete_provided(pass, reference).await,
        None => Ok(None),
    }
}
