//! Cluster: ties the providers' objects together, sums up their state, and takes them down in order.

mod deletion;
mod kubeconfig;
mod observe;
mod status;

use self::observe::Observed;
use crate::api::condition::{Condition, types};
use crate::api::core::Cluster;
use crate::api::keys::{finalizer, label};
use crate::object::{Key, Object};
use crate::runtime::{Controller, Outcome, Pass, Result};
use crate::workload::Workloads;

pub(super) struct ClusterController {
    pub(super) workloads: Workloads,
}

impl Controller for ClusterController {
    type Object = Cluster;
    const NAME: &'static str = "cluster";
    const FINALIZER: Option<&'static str> = Some(finalizer::CLUSTER);
    const DELETION_IS_ROUTINE: bool = true;

    async fn reconcile(&self, cluster: &mut Cluster, pass: &Pass) -> Result<Outcome> {
        let mut seen = Observed::of(cluster, pass, &self.workloads).await?;
        let before = cluster.status.clone();

        let (deleting, outcome) = if cluster.is_deleting() {
            deletion::advance(cluster, &seen, pass).await?
        } else {
            adopt_providers(cluster, &mut seen, pass).await?;
            (Condition::flag(types::DELETING, false), Outcome::Idle)
        };
        status::update(cluster, &seen, deleting);
        for (reason, message) in status::news(&before, &cluster.status) {
            pass.note(&reason, message);
        }

        if seen.control_plane.is_none() && cluster.spec.topology.is_none() && !cluster.is_deleting() {
            kubeconfig::ensure(cluster, pass).await?;
        }
        Ok(outcome)
    }

    fn is_routine(before: &Cluster, after: &Cluster) -> bool {
        let statuses = [&before.status, &after.status];
        let [was_up, is_up] = statuses.map(|status| status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED));
        before.status.initialization == after.status.initialization
            && before.status.failure_domains == after.status.failure_domains
            && was_up == is_up
            && !statuses.iter().any(|status| status.conditions.is_true(types::AVAILABLE))
    }

    fn forget(&self, cluster: &Key) {
        self.workloads.disconnect(cluster);
    }
}

/// Providers wait for this owner reference before they act.
async fn adopt_providers(cluster: &Cluster, seen: &mut Observed, pass: &Pass) -> Result<()> {
    let owner = if cluster.spec.topology.is_some() { cluster.as_controller() } else { cluster.as_owner() };
    let lookups = seen.infrastructure.iter_mut().chain(&mut seen.control_plane);
    for provided in lookups.filter_map(|lookup| lookup.found_mut()) {
        pass.edit(&mut provided.object, |object| {
            object.set_owner(owner.clone());
            object.set_label(label::CLUSTER_NAME, cluster.name());
        })
        .await?;
    }
    Ok(())
}
