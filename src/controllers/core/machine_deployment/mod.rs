//! MachineDeployment: one MachineSet for each template that it has had, and a rollout from the old to the new.

mod in_place;
mod observe;
mod rollout;
mod sets;
mod status;

use self::in_place::Offer;
use self::observe::Observed;
use super::{owned, revision};
use crate::api::common::InheritedKeys;
use crate::api::core::{Cluster, MachineDeployment, MachineSet};
use crate::api::keys::{annotation, finalizer};
use crate::api::naming;
use crate::contract;
use crate::extension::Extensions;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};

#[derive(Default)]
pub(super) struct MachineDeploymentController {
    extensions: Extensions,
}

impl Controller for MachineDeploymentController {
    type Object = MachineDeployment;
    const NAME: &'static str = "machinedeployment";
    const FINALIZER: Option<&'static str> = Some(finalizer::MACHINE_DEPLOYMENT);
    const DELETION_IS_ROUTINE: bool = true;

    async fn reconcile(&self, deployment: &mut MachineDeployment, pass: &Pass) -> Result<Outcome> {
        let cluster_name = deployment.spec.cluster_name.clone();
        let mut sets = owned::adopt::<MachineSet>(pass, deployment, &cluster_name, &deployment.spec.selector).await?;

        // First, for old sets too, and also while paused or deleting: a blocked drain may wait for a new timeout.
        let metadata = sets::metadata(deployment);
        contract::record_keys(pass, deployment, |it| &mut it.status.inherited_keys, &metadata).await?;
        for set in &mut sets {
            pass.edit(set, |set| sets::update_in_place(set, deployment)).await?;
        }
        deployment.status.inherited_keys = InheritedKeys::of(&metadata);
        let seen = Observed::of(deployment, sets, pass, pass.now()).await?;

        if deployment.is_deleting() {
            status::update(deployment, &seen, None);
            return owned::delete_children(pass, deployment, &cluster_name, &seen.sets).await;
        }
        let cluster = contract::cluster(pass, &cluster_name).await?;
        let obstacle = obstacle(deployment, cluster.as_ref(), pass).await?;
        let cluster = cluster.filter(|cluster| !cluster.is_deleting());
        let (offer, failure) = match cluster {
            Some(_) => match in_place::offer(deployment, &seen, &self.extensions, pass).await {
                Ok(offer) => (offer, None),
                Err(error) => (Offer::Unknown, Some(error)),
            },
            None => (Offer::Nothing, None),
        };
        let has_templates = obstacle.is_none();
        status::update(deployment, &seen, obstacle.or(failure.as_ref().map(ToString::to_string)).as_deref());
        revision::rollout_after(deployment).filter(|&after| after > pass.now()).inspect(|&after| pass.wake_at(after));

        if let Some(cluster) = cluster {
            deployment.set_owner(cluster.as_owner());
            roll(deployment, seen, has_templates, &offer, pass).await?;
        }
        failure.map_or(Ok(Outcome::Idle), Err)
    }

    fn is_routine(before: &MachineDeployment, after: &MachineDeployment) -> bool {
        owned::is_filling(after, after.spec.replicas, before.status.available_replicas, after.status.available_replicas)
    }
}

/// Why no new MachineSet can be made.
async fn obstacle(deployment: &MachineDeployment, cluster: Option<&Cluster>, pass: &Pass) -> Result<Option<String>> {
    let Some(cluster) = cluster else {
        return Ok(Some(format!("Cluster {} does not exist", deployment.spec.cluster_name)));
    };
    let spec = &deployment.spec.template.spec;
    for reference in spec.bootstrap.config_ref.iter().chain([&spec.infrastructure_ref]) {
        if let Err(missing) = super::lookup::template(reference, cluster, pass).await? {
            return Ok(Some(missing));
        }
    }
    Ok(None)
}

async fn roll(
    deployment: &mut MachineDeployment,
    mut seen: Observed,
    has_templates: bool,
    offer: &Offer,
    pass: &Pass,
) -> Result<()> {
    let mut plan = sets::plan(deployment, &seen, has_templates, offer);
    if plan.changes_machines(&seen) {
        let spec = &deployment.spec;
        let Some(sets) = owned::confirm(pass, deployment, &spec.cluster_name, &spec.selector).await? else {
            return Ok(());
        };
        let asked_about = seen.current_set().map(|set| set.uid().to_owned());
        seen = Observed::of(deployment, sets, &pass.live(), pass.now()).await?;
        // The set that the cache has missed wakes another pass, which asks the extension about that one.
        if *offer != Offer::Nothing && seen.current_set().map(Object::uid) != asked_about.as_deref() {
            return Ok(());
        }
        plan = sets::plan(deployment, &seen, has_templates, offer);
    }

    for (mut set, wanted) in seen.sets.into_iter().zip(plan.sets) {
        let Some(wanted) = wanted else {
            pass.delete(&set).await?;
            pass.note("SuccessfulDelete", format!("Deleted MachineSet {}", set.name()));
            continue;
        };
        let (from, to) = (set.spec.replicas.unwrap_or(0), wanted.spec.replicas.unwrap_or(0));
        pass.edit(&mut set, |set| *set = wanted).await?;
        if from != to {
            pass.note("SuccessfulScale", format!("Scaled MachineSet {} from {from} to {to}", set.name()));
        }
    }
    if let Some(replicas) = plan.create {
        let set = sets::new_set(deployment, replicas, plan.revision, &naming::random_suffix(), pass.now());
        let set = pass.create(set).await.inspect_err(|error| pass.warn("FailedCreate", error.to_string()))?;
        pass.note("SuccessfulCreate", format!("Created MachineSet {}", set.name()));
    }
    if plan.revision > 0 {
        deployment.set_annotation(annotation::REVISION, plan.revision.to_string());
    }
    Ok(())
}
