//! A control plane that is going, or whose Cluster or namespace is.
//!
//! This reads only Machines. Secrets, templates, the Cluster and the workload API may all be gone already.

use super::apply::lift_hook;
use super::{propagate, status, sweep};
use crate::api::condition::{Condition, name_some, types};
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{Cluster, Machine};
use crate::api::keys::annotation::KCP_CLEANUP_HOOK;
use crate::api::keys::label;
use crate::contract::{self, MachineSummary};
use crate::object::Object;
use crate::runtime::{Outcome, Pass, Reader, Result};

pub(crate) async fn wind_down(
    pass: &Pass,
    plane: &mut KubeadmControlPlane,
    cluster: Option<&Cluster>,
) -> Result<Outcome> {
    let mut left = Left::read(pass, plane, cluster).await?;
    propagate(pass, plane, &mut left.own).await?;
    let obstacle = match cluster {
        _ if plane.is_deleting() => None,
        Some(_) => Some("The Cluster is being deleted"),
        None => Some("Waiting for a Cluster whose controlPlaneRef names this control plane"),
    };
    status::report_machines(plane, &left.own, obstacle);

    let orphaning = contract::is_orphaning(plane);
    let is_due = |machine: &Machine| match machine.is_deleting() {
        true => machine.annotation(KCP_CLEANUP_HOOK).is_some(),
        false => plane.is_deleting() && !orphaning,
    };
    // What follows cannot be undone, and the cache may lack a Machine that was created just before the deletion.
    if left.workers.is_empty() && (left.own.iter().any(is_due) || left.own.is_empty() && plane.is_deleting()) {
        left = Left::read(&pass.live(), plane, cluster).await?;
    }
    // The hook is what keeps a Machine that was deleted early, as with its namespace, serving the workers.
    if left.workers.is_empty() {
        for machine in left.own.iter().filter(|machine| is_due(machine)) {
            pass.delete(machine).await?;
            lift_hook(pass, machine).await?;
        }
    }
    if !plane.is_deleting() {
        return Ok(Outcome::Idle);
    }

    let unavailable = Condition::no(types::AVAILABLE, "NotAvailable").because("The control plane is being deleted");
    plane.status.conditions.extend([unavailable, left.condition(cluster)]);
    if !left.own.is_empty() || !left.workers.is_empty() {
        return Ok(Outcome::Idle);
    }
    if let Some(cluster) = plane.label(label::CLUSTER_NAME) {
        sweep(pass, plane, cluster).await?;
    }
    Ok(Outcome::Released)
}

/// The Machines that the control plane outlasts.
struct Left {
    own: Vec<Machine>,
    workers: Vec<Machine>,
}

impl Left {
    async fn read(reader: &Reader, plane: &KubeadmControlPlane, cluster: Option<&Cluster>) -> Result<Self> {
        let name = cluster.map(Object::name).or(plane.label(label::CLUSTER_NAME));
        let machines: Vec<Machine> = match name {
            Some(name) => reader.members(name).await?,
            None => reader.list().await?,
        };
        let (own, mut workers): (Vec<_>, Vec<_>) = machines.into_iter().partition(|it| it.is_controlled_by(plane));
        let serves_them = !own.is_empty() || cluster.is_some_and(Object::is_deleting);
        workers.retain(|worker| name.is_some() && serves_them && !contract::is_control_plane(worker));
        Ok(Self { own, workers })
    }

    fn condition(&self, cluster: Option<&Cluster>) -> Condition {
        let deleting = |reason| Condition::yes(types::DELETING, reason);
        if !self.workers.is_empty() {
            let workers = name_some("worker Machine", self.workers.iter().map(Object::name));
            let advice = match cluster.filter(|cluster| !cluster.is_deleting()) {
                Some(cluster) => format!(": delete the workers, or Cluster {}", cluster.name()),
                None => String::new(),
            };
            deleting("WaitingForWorkersDeletion").because(format!("Waiting for {workers} to be deleted{advice}"))
        } else if !self.own.is_empty() {
            deleting("WaitingForMachineDeletion").because(MachineSummary::of(&self.own).awaited())
        } else {
            deleting("DeletionCompleted")
        }
    }
}
