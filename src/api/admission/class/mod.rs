//! ClusterClasses.

mod compatibility;
mod patches;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeSet;

use kube::core::ObjectMeta;

pub(super) use self::compatibility::validate as validate_compatibility;
use super::machine::{self, ANY_SUFFIX, Role};
use super::{Admit, Field, FieldError, Lookup, Related, Write, metadata, policy, replicas, topology};
use crate::api::condition::name_some;
use crate::api::core::{
    ClassNaming, ClassTemplate, ClassTemplateReference, ClassVariable, Cluster, ClusterClass, ControlPlaneClass,
    WorkersClass,
};
use crate::api::naming::{self, Part};
use crate::api::variables;
use crate::api::version::Version;

/// What is wrong with the variables that an extension defines.
pub(crate) fn variable_refusals(variables: &[ClassVariable]) -> Vec<FieldError> {
    Field::inspect(false, |at| validate_variables(variables, at))
}

/// Why the class cannot be deleted. A Cluster that is being deleted itself has no more need of it.
pub(crate) fn deletion_refusal(class: &ClusterClass, clusters: &[Cluster]) -> Option<String> {
    let users = clusters.iter().filter(|cluster| cluster.is_of(class) && cluster.metadata.deletion_timestamp.is_none());
    let path = |it: &ObjectMeta| format!("{}/{}", it.namespace.as_deref().unwrap_or_default(), metadata::name(it));
    let users: Vec<_> = users.map(|cluster| path(&cluster.metadata)).collect();
    let name = metadata::name(&class.metadata);
    (!users.is_empty()).then(|| {
        format!("ClusterClass {name} cannot be deleted, because it is used by {}", name_some("Cluster", users))
    })
}

impl Admit for ClusterClass {
    fn validate(&self, at: &Field<'_>) {
        let (spec, at) = (&self.spec, at.field("spec"));
        validate_reference(&spec.infrastructure.template_ref, &at.field("infrastructure"));
        validate_naming(&spec.infrastructure.naming, Part::Cluster, &at.field("infrastructure"));
        validate_control_plane(&spec.control_plane, &at.field("controlPlane"));
        validate_workers(&spec.workers, &at.field("workers"));
        validate_versions(&spec.kubernetes_versions, &at);
        validate_variables(&spec.variables, &at);
        patches::validate(self, &at);
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        validate_compatibility(self, old, at);
    }

    fn lookups(write: &Write<'_>) -> Vec<Lookup> {
        let edits_spec = write.old.is_some_and(|old| old.get("spec") != write.object.get("spec"));
        edits_spec.then_some(Lookup::Clusters).into_iter().collect()
    }

    /// An edit must not take from a Cluster what it uses. Variables are exempt: a Cluster can only follow the class.
    fn validate_among(&self, old: Option<&Self>, related: &Related, at: &Field<'_>) {
        let Some(old) = old else { return };
        for cluster in related.clusters.iter().filter(|cluster| cluster.is_of(self)) {
            let misfits = |class| Field::inspect(false, |at| topology::validate_fit(cluster, class, at));
            let (before, namespace) = (misfits(old), cluster.metadata.namespace.as_deref().unwrap_or_default());
            for misfit in misfits(self).into_iter().filter(|misfit| !before.contains(misfit)) {
                let name = metadata::name(&cluster.metadata);
                at.field("spec").refuse(format!("would break Cluster {namespace}/{name}: {misfit}"));
            }
        }
    }
}

fn validate_control_plane(class: &ControlPlaneClass, at: &Field<'_>) {
    validate_reference(&class.template_ref, at);
    match &class.machine_infrastructure {
        Some(machines) => validate_reference(&machines.template_ref, &at.field("machineInfrastructure")),
        None => at.field("healthCheck").require(!class.health_check.is_defined(), "needs a machineInfrastructure"),
    }
    metadata::validate_template(&class.metadata, at);
    validate_naming(&class.naming, Part::Cluster, at);
    machine::validate_taints(&class.taints, Role::ControlPlane, at);
    let health = &class.health_check;
    policy::validate_health(&health.checks, &health.remediation.trigger_if, &at.field("healthCheck"));
}

fn validate_workers(workers: &WorkersClass, at: &Field<'_>) {
    let validate_templates = |bootstrap: &ClassTemplate, infrastructure: &ClassTemplate, at: &Field<'_>| {
        validate_reference(&bootstrap.template_ref, &at.field("bootstrap"));
        validate_reference(&infrastructure.template_ref, &at.field("infrastructure"));
    };
    for (class, at) in at.each_named("machineDeployments", &workers.machine_deployments, |it| &it.class) {
        validate_templates(&class.bootstrap, &class.infrastructure, &at);
        metadata::validate_template(&class.metadata, &at);
        validate_naming(&class.naming, Part::Deployment("workers"), &at);
        machine::validate_taints(&class.taints, Role::Worker, &at);
        replicas::validate_strategy(class.rollout.strategy.as_ref(), &at);
        policy::validate_deployment_health(&class.health_check.checks, &class.health_check.remediation, &at);
    }
    for (class, at) in at.each_named("machinePools", &workers.machine_pools, |it| &it.class) {
        validate_templates(&class.bootstrap, &class.infrastructure, &at);
        metadata::validate_template(&class.metadata, &at);
        validate_naming(&class.naming, Part::Pool("workers"), &at);
        machine::validate_taints(&class.taints, Role::Worker, &at);
    }
}

/// Only the schema of v1beta1 lets a partial reference through.
fn validate_reference(reference: &ClassTemplateReference, at: &Field<'_>) {
    let at = at.field("templateRef");
    at.field("name").require(!reference.name.is_empty(), "is needed");
    at.field("apiVersion").require(
        !reference.api_version.is_empty() && reference.api_version.matches('/').count() <= 1,
        "must be a group and a version, such as infrastructure.cluster.x-k8s.io/v1beta2",
    );
    at.field("kind").require(
        reference.kind.strip_suffix("Template").is_some_and(|made| !made.is_empty()),
        "must be a kind followed by Template, such as DockerMachineTemplate",
    );
}

fn validate_naming(naming: &ClassNaming, part: Part<'_>, at: &Field<'_>) {
    at.field("naming.template").require_ok(naming::part_name(naming, part, "cluster", ANY_SUFFIX));
}

fn validate_versions(versions: &[String], at: &Field<'_>) {
    let mut previous: Option<Version> = None;
    for (text, at) in at.each("kubernetesVersions", versions) {
        let version = Version::from_short(text);
        if let (Ok(version), Some(previous)) = (&version, &previous) {
            if version == previous || version.is_older_than(previous) {
                at.refuse(format!("must be newer than {previous}, which comes before it"));
            } else if version.release() > previous.next_release() {
                at.refuse(format!("skips a minor version after {previous}"));
            }
        }
        previous = version.as_ref().ok().cloned().or(previous);
        at.require_ok(version);
    }
}

fn validate_variables(defined: &[ClassVariable], at: &Field<'_>) {
    let mut names = BTreeSet::new();
    for (variable, at) in at.each_named("variables", defined, |it| &it.name) {
        at.field("name").require(names.insert(&variable.name), "is defined twice");
        metadata::validate_template(&variable.deprecated_metadata, &at);
        at.adopt(variables::check_definition(&variable.name, &variable.schema.open_api.0, at.path()));
    }
}
