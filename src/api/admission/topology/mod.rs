//! A Cluster's `spec.topology`: by itself, against its class, and against what it was.

mod change;
mod fit;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use self::change::ANY_VERSION;
pub(super) use self::change::{lookups, validate_among, validate_change, warning};
pub(super) use self::fit::validate as validate_fit;
pub(crate) use self::values::default_variables;
use super::machine::{self, Role};
use super::{Field, FieldError, metadata, policy, replicas};
use crate::api::core::{Cluster, ClusterClass, Topology};
use crate::api::keys::annotation;
use crate::api::version::Version;

/// Why the Cluster cannot be of this class. Its variables must have their defaults.
pub(crate) fn refusals(cluster: &Cluster, old: Option<&Cluster>, class: &ClusterClass) -> Vec<FieldError> {
    Field::inspect(false, |at| {
        fit::validate(cluster, class, at);
        values::validate(cluster, old, class, at);
    })
}

/// The rules that need no class.
pub(super) fn validate(cluster: &Cluster, topology: &Topology, at: &Field<'_>) {
    let concurrency = metadata::annotation(&cluster.metadata, annotation::UPGRADE_CONCURRENCY);
    at.field("metadata.annotations").field(annotation::UPGRADE_CONCURRENCY).require(
        concurrency.is_none_or(|count| count.parse::<usize>().is_ok_and(|count| count >= 1)),
        "must be a whole number, at least 1",
    );

    let at = at.field("spec.topology");
    at.field("classRef.name").require(!topology.class_ref.name.is_empty(), "is needed");
    at.field("version").require_ok(topology.version.parse::<Version>());

    let (plane, at_plane) = (&topology.control_plane, at.field("controlPlane"));
    metadata::validate_template(&plane.metadata, &at_plane);
    machine::validate_taints(&plane.taints, Role::ControlPlane, &at_plane);
    let health = &plane.health_check;
    policy::validate_health(&health.checks, &health.remediation.trigger_if, &at_plane.field("healthCheck"));

    let (workers, at) = (&topology.workers, at.field("workers"));
    for (deployment, at) in at.each_named("machineDeployments", &workers.machine_deployments, |it| &it.name) {
        at.field("name").require(!deployment.name.is_empty(), "is needed");
        metadata::validate_template(&deployment.metadata, &at);
        machine::validate_taints(&deployment.taints, Role::Worker, &at);
        replicas::validate_strategy(deployment.rollout.strategy.as_ref(), &at);
        policy::validate_deployment_health(&deployment.health_check.checks, &deployment.health_check.remediation, &at);
        at.field("replicas").require(
            deployment.replicas.is_none() || !replicas::is_autoscaled(&deployment.metadata),
            "cannot be set together with an autoscaler's annotations",
        );
    }
    for (pool, at) in at.each_named("machinePools", &workers.machine_pools, |it| &it.name) {
        at.field("name").require(!pool.name.is_empty(), "is needed");
        metadata::validate_template(&pool.metadata, &at);
        machine::validate_taints(&pool.taints, Role::Worker, &at);
    }
}
