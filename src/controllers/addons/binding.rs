//! ClusterResourceSetBinding: applies to one Cluster what its sets have yet to apply.

use super::delivery::Delivery;
use super::ledger;
use super::source::Sources;
use crate::api::addons::{ClusterResourceSet, ClusterResourceSetBinding, Strategy};
use crate::api::core::Cluster;
use crate::api::init_record;
use crate::api::keys::annotation;
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::workload::Workloads;
use crate::workload::objects::Existing;

pub(super) struct BindingController {
    pub(super) workloads: Workloads,
}

impl Controller for BindingController {
    type Object = ClusterResourceSetBinding;
    const NAME: &'static str = "clusterresourcesetbinding";
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, binding: &mut ClusterResourceSetBinding, pass: &Pass) -> Result<Outcome> {
        let Some(cluster) = living_cluster(binding, pass).await? else {
            pass.delete(binding).await?;
            return Ok(Outcome::Idle);
        };
        // A first machine that answers may still be abandoned, and would take the add-ons with it.
        if binding.is_deleting() || !init_record::is_up(&cluster) {
            return Ok(Outcome::Idle);
        }
        // In the target of a move, the record of what has been applied may be yet to come.
        if cluster.annotation(annotation::MOVING_FROM).is_some() {
            return Ok(Outcome::Idle);
        }

        let mut failures = Vec::new();
        for set in active_sets(binding, &cluster, pass).await? {
            let failure = self.apply(binding, &set, &cluster, pass).await?;
            ledger::set_failure(binding, &set, failure.as_deref());
            failures.extend(failure);
        }
        // An error brings a retry, with back-off. An outage needs none: the cluster's return wakes the pass.
        if failures.is_empty() { Ok(Outcome::Idle) } else { Err(Error::other(failures.join("; "))) }
    }
}

impl BindingController {
    /// Applies and records the resources of one set that are due. Says what the cluster has refused, if anything.
    async fn apply(
        &self,
        binding: &mut ClusterResourceSetBinding,
        set: &ClusterResourceSet,
        cluster: &Cluster,
        pass: &Pass,
    ) -> Result<Option<String>> {
        let sources = Sources::of(set, pass).await?;
        let due = ledger::due(binding, set, &sources);
        if due.is_empty() || !sources.mistyped.is_empty() {
            return Ok(None);
        }
        let Ok(workload) = self.workloads.connect(pass, cluster).await? else { return Ok(None) };
        let existing = match set.spec.strategy.unwrap_or_default() {
            Strategy::ApplyOnce => Existing::Keep,
            Strategy::Reconcile => Existing::Replace,
        };

        let (mut delivery, mut failures) = (Delivery::to(&workload), Vec::new());
        for source in due {
            let sent = delivery.send(source, existing, pass).await;
            // After half a new content, going back to the old one must apply that again.
            ledger::record(binding, set, source, matches!(sent, Ok(None)), pass.now());
            failures.extend(sent?.map(|fault| format!("{}: {fault}", source.reference)));
        }
        Ok((!failures.is_empty()).then(|| failures.join("; ")))
    }
}

async fn living_cluster(binding: &ClusterResourceSetBinding, pass: &Pass) -> Result<Option<Cluster>> {
    let name = Some(binding.spec.cluster_name.as_str()).filter(|name| !name.is_empty()).unwrap_or(binding.name());
    let is_alive = |cluster: &Cluster| !cluster.is_deleting();
    match contract::cluster(pass, name).await?.filter(is_alive) {
        // The cache may not yet have a Cluster that was restored together with its binding.
        None => Ok(pass.live().get::<Cluster>(name).await?.filter(is_alive)),
        cached => Ok(cached),
    }
}

/// The binding's sets that still select the Cluster, and are neither paused nor going.
async fn active_sets(
    binding: &ClusterResourceSetBinding,
    cluster: &Cluster,
    pass: &Pass,
) -> Result<Vec<ClusterResourceSet>> {
    let (reader, mut sets) = (pass.ignoring_status(), Vec::new());
    for entry in &binding.spec.bindings {
        sets.extend(reader.get::<ClusterResourceSet>(&entry.cluster_resource_set_name).await?);
    }
    sets.retain(|set| {
        ledger::selects(set, cluster) && !set.is_deleting() && set.annotation(annotation::PAUSED).is_none()
    });
    Ok(sets)
}
