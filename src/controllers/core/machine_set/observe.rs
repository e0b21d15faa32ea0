//! What a MachineSet needs to know before it adds or removes a Machine.

use super::super::lookup::{Lookup, template};
use super::super::{in_place_move, revision};
use super::preflight;
use crate::api::condition::types;
use crate::api::core::{
    Cluster, Machine, MachineDeployment, MachineDeploymentRolloutStrategyType as StrategyType, MachineSet,
};
use crate::api::keys::annotation;
use crate::contract::{self, MachineParts, ProviderRole};
use crate::controllers::settings::PreflightChecks;
use crate::object::Object;
use crate::runtime::{Pass, Result};

pub(super) struct Observed {
    pub(super) machines: Vec<Machine>,
    pub(super) deployment: Option<MachineDeployment>,
    /// The set that takes over the Machines that this one gives up.
    pub(super) destination: Option<MachineSet>,
    /// What a new Machine is made of, or why none can be made now.
    pub(super) parts: Result<MachineParts, String>,
    /// Why a Machine that is remediated would get no replacement, from this set or from its successor.
    pub(super) replacement_obstacle: Option<String>,
    /// The remediations in the deployment's other sets that come before those of this one.
    pub(super) remediations_elsewhere: usize,
}

impl Observed {
    pub(super) async fn of(
        set: &MachineSet,
        cluster: &Cluster,
        machines: Vec<Machine>,
        checks: &PreflightChecks,
        pass: &Pass,
    ) -> Result<Self> {
        let owners = pass.ignoring_status();
        let deployment = contract::resolve_owner::<MachineDeployment>(&owners, set).await?;
        let destination = owners.get::<MachineSet>(in_place_move::destination(set).unwrap_or_default());
        let destination = destination.await?.filter(|other| {
            !other.is_deleting() && deployment.as_ref().is_some_and(|deployment| other.is_controlled_by(deployment))
        });
        let parts = parts(set, cluster, checks, pass).await?;
        let replacement_obstacle = parts.as_ref().err().cloned();
        let mut seen =
            Self { machines, deployment, destination, parts, replacement_obstacle, remediations_elsewhere: 0 };
        if seen.machines.iter().any(is_marked) {
            seen.consider_siblings(set, cluster, checks, pass).await?;
        }
        Ok(seen)
    }

    async fn consider_siblings(
        &mut self,
        set: &MachineSet,
        cluster: &Cluster,
        checks: &PreflightChecks,
        pass: &Pass,
    ) -> Result<()> {
        let Some(deployment) = &self.deployment else { return Ok(()) };
        let mut siblings = pass.ignoring_status().members::<MachineSet>(cluster.name()).await?;
        siblings.retain(|other| other.is_controlled_by(deployment) && other.uid() != set.uid());
        if let Some(successor) = successor(set, &siblings, deployment) {
            self.replacement_obstacle = parts(successor, cluster, checks, pass).await?.err();
        }
        let machines = pass.members::<Machine>(cluster.name()).await?;
        self.remediations_elsewhere = remediations_before(set, &siblings, &machines);
        Ok(())
    }
}

/// A health check has asked for its remediation.
pub(super) fn is_marked(machine: &Machine) -> bool {
    machine.status.conditions.is_false(types::OWNER_REMEDIATED)
}

/// Under `OnDelete` an old set creates nothing, and the newest fills the places that it gives up.
fn successor<'a>(
    set: &MachineSet,
    siblings: &'a [MachineSet],
    deployment: &MachineDeployment,
) -> Option<&'a MachineSet> {
    let strategy = deployment.spec.rollout.strategy.as_ref()?;
    let newest = siblings.iter().filter(|other| !other.is_deleting()).max_by_key(|&other| revision::number(other))?;
    let is_retired = strategy.type_ == StrategyType::OnDelete && deployment.spec.paused != Some(true);
    (is_retired && revision::number(newest) > revision::number(set)).then_some(newest)
}

/// Sets are reconciled side by side. So that two do not take the same place, an older one leaves room for a newer one.
fn remediations_before(set: &MachineSet, siblings: &[MachineSet], machines: &[Machine]) -> usize {
    let comes_first = |machine: &&Machine| {
        // One that never joined may be kept for a long while.
        let is_due = machine.status.node_ref.is_some();
        let mut owners = siblings.iter().filter(|&other| machine.is_controlled_by(other));
        owners.any(|other| machine.is_deleting() || (is_due && revision::number(other) > revision::number(set)))
    };
    machines.iter().filter(|machine| is_marked(machine)).filter(comes_first).count()
}

async fn parts(
    set: &MachineSet,
    cluster: &Cluster,
    checks: &PreflightChecks,
    pass: &Pass,
) -> Result<Result<MachineParts, String>> {
    let spec = &set.spec.template.spec;
    let infrastructure = template(&spec.infrastructure_ref, cluster, pass).await?;
    let bootstrap = match &spec.bootstrap.config_ref {
        Some(reference) => Some(template(reference, cluster, pass).await?),
        None => None,
    };
    let control_plane =
        Lookup::of_optional(pass, cluster.spec.control_plane_ref.as_ref(), ProviderRole::ControlPlane).await?;

    let assemble = || {
        if cluster.is_deleting() {
            return Err(format!("Cluster {} is being deleted", cluster.name()));
        }
        if set.annotation(annotation::DISABLE_MACHINE_CREATE) == Some("true") {
            return Err(format!("the annotation {} is true", annotation::DISABLE_MACHINE_CREATE));
        }
        let (infrastructure, bootstrap) = (infrastructure?, bootstrap.transpose()?);
        if let Some(control_plane) = &control_plane {
            let own = set.annotation(annotation::SKIP_PREFLIGHT_CHECKS).filter(|checks| !checks.is_empty());
            let skipped = own.or_else(|| bootstrap.as_ref()?.annotation(annotation::SKIP_PREFLIGHT_CHECKS));
            preflight::check(spec, cluster, control_plane, checks, skipped.unwrap_or_default())?;
        }
        let instantiate = |template| contract::instantiate(template).map_err(|error| error.to_string());
        Ok(MachineParts {
            infrastructure: instantiate(&infrastructure)?,
            bootstrap: bootstrap.as_ref().map(instantiate).transpose()?,
        })
    };
    Ok(assemble())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn set(revision: u64) -> MachineSet {
        let annotations = json!({annotation::REVISION: revision.to_string()});
        let name = format!("set-{revision}");
        from_value(json!({"metadata": {"name": name, "uid": name, "annotations": annotations}})).unwrap()
    }

    #[test]
    fn only_a_rollout_on_delete_that_is_not_paused_replaces_through_the_newest_set() {
        let cases = [
            ("OnDelete", false, 2, Some("set-3")),
            ("OnDelete", false, 4, None),
            ("OnDelete", true, 2, None),
            ("RollingUpdate", false, 2, None),
        ];
        let siblings = [set(1), set(3)];
        for (strategy, paused, own, want) in cases {
            let spec = json!({"paused": paused, "rollout": {"strategy": {"type": strategy}}});
            let found = successor(&set(own), &siblings, &from_value(json!({"spec": spec})).unwrap());
            assert_eq!(found.map(Object::name), want, "{spec} {own}");
        }
    }

    #[test]
    fn a_set_leaves_room_for_remediations_that_are_underway_or_due_in_a_newer_set() {
        let siblings = [set(1), set(3)];
        for (owner, is_deleting, want) in [(1, false, 0), (1, true, 1), (3, false, 1), (9, true, 0)] {
            let metadata = json!({"deletionTimestamp": is_deleting.then_some("1970-01-01T00:00:00Z")});
            let status =
                json!({"nodeRef": {"name": "n"}, "conditions": [{"type": "OwnerRemediated", "status": "False"}]});
            let mut machine: Machine = from_value(json!({"metadata": metadata, "status": status})).unwrap();
            machine.set_owner(set(owner).as_controller());
            assert_eq!(remediations_before(&set(2), &siblings, &[machine]), want, "{owner} {is_deleting}");
        }
    }
}
