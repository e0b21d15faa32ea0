//! Creating or editing a topology: the rules that depend on the class, and on how far the last upgrade has come.

use super::{refusals, values};
use crate::api::admission::{Field, Lookup, Related, Versions, class, metadata};
use crate::api::core::{Cluster, ClusterClass, MachineTemplateSpec, StatusVersion};
use crate::api::keys::{annotation, label};
use crate::api::version::Version;

const ADOPT_ANYWAY: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check";
pub(crate) const ANY_VERSION: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check";
const LAST_UPGRADE_HOOK: &str = "AfterClusterUpgrade";

/// A write that leaves the topology alone is not held against the class, so that a Cluster can be paused, annotated
/// and reconciled whatever state its class is in.
fn writes_topology(cluster: &Cluster, old: Option<&Cluster>) -> bool {
    cluster.spec.topology.is_some() && old.is_none_or(|old| old.spec.topology != cluster.spec.topology)
}

/// From which version to which, if it changes.
fn version_change(cluster: &Cluster, old: Option<&Cluster>) -> Option<(Version, Version)> {
    let version = |cluster: &Cluster| cluster.spec.topology.as_ref()?.version.parse::<Version>().ok();
    Some((version(old?)?, version(cluster)?)).filter(|(from, to)| from != to)
}

fn is_annotated(cluster: &Cluster, key: &str) -> bool {
    metadata::annotation(&cluster.metadata, key).is_some()
}

pub(in crate::api::admission) fn lookups(cluster: &Cluster, old: Option<&Cluster>) -> Vec<Lookup> {
    if !writes_topology(cluster, old) {
        return Vec::new();
    }
    let classes = cluster.class_key().into_iter().chain(old.and_then(Cluster::class_key));
    let mut lookups: Vec<_> =
        classes.map(|(namespace, name)| Lookup::Class { namespace: namespace.into(), name: name.into() }).collect();
    lookups.dedup();
    if version_change(cluster, old).is_some() && !is_annotated(cluster, ANY_VERSION) {
        lookups.extend(old.and_then(|old| old.spec.control_plane_ref.clone()).map(Lookup::ControlPlane));
        lookups.push(Lookup::Workers { cluster: metadata::name(&cluster.metadata).to_owned() });
    }
    lookups
}

pub(in crate::api::admission) fn warning(
    cluster: &Cluster,
    old: Option<&Cluster>,
    related: &Related,
) -> Option<String> {
    let (namespace, name) = cluster.class_key().filter(|_| writes_topology(cluster, old))?;
    match related.class_of(cluster) {
        None => old.is_none().then(|| {
            format!("ClusterClass {namespace}/{name} does not exist. The Cluster waits for it, and is checked then")
        }),
        Some(class) if values::definitions(class).is_none() => {
            Some(format!("ClusterClass {namespace}/{name} is not VariablesReady. Variables are checked when it is"))
        }
        Some(_) => version_change(cluster, old)
            .filter(|_| is_annotated(cluster, ANY_VERSION))
            .map(|(from, to)| format!("the change from {from} to {to} was not checked, because of {ANY_VERSION}")),
    }
}

pub(in crate::api::admission) fn validate_change(cluster: &Cluster, old: &Cluster, at: &Field<'_>) {
    match (&old.spec.topology, &cluster.spec.topology) {
        (Some(_), None) => at.field("spec.topology").refuse("cannot be removed"),
        (None, Some(_)) => at.field("spec.topology.classRef").require(
            is_annotated(cluster, ADOPT_ANYWAY),
            &format!("cannot be added to an existing Cluster without the annotation {ADOPT_ANYWAY}"),
        ),
        _ => {}
    }
}

pub(in crate::api::admission) fn validate_among(
    cluster: &Cluster,
    old: Option<&Cluster>,
    related: &Related,
    at: &Field<'_>,
) {
    let Some((namespace, name)) = cluster.class_key().filter(|_| writes_topology(cluster, old)) else { return };
    let at_class = at.field("spec.topology.classRef");
    let Some(class) = related.class_of(cluster) else {
        // A new Cluster may come before its class, and one that is being deleted must stay within reach of its timeouts.
        let may_lack_it = old.is_none() || cluster.metadata.deletion_timestamp.is_some();
        return at_class.require(may_lack_it, &format!("ClusterClass {namespace}/{name} does not exist"));
    };

    match old.filter(|old| old.is_of(class)) {
        Some(old) => {
            // The class may have moved on since the Cluster was last written.
            let tolerated = refusals(old, None, class);
            at.adopt(refusals(cluster, Some(old), class).into_iter().filter(|it| !tolerated.contains(it)));
        }
        None => {
            at.adopt(refusals(cluster, old, class));
            let is_going = class.metadata.deletion_timestamp.is_some();
            at_class.require(!is_going, &format!("ClusterClass {namespace}/{name} is being deleted"));
            old.into_iter().for_each(|old| validate_rebase(class, old, related, &at_class));
        }
    }
    if let Some((from, to)) = version_change(cluster, old).filter(|_| !is_annotated(cluster, ANY_VERSION))
        && let Some(obstacle) = objection_to_step(&from, &to, class).or_else(|| unfinished(cluster, &from, related))
    {
        at.field("spec.topology.version").refuse(format!("cannot go from {from} to {to}: {obstacle}"));
    }
}

fn validate_rebase(class: &ClusterClass, old: &Cluster, related: &Related, at: &Field<'_>) {
    let Some((namespace, name)) = old.class_key() else { return };
    let Some(old_class) = related.class_of(old) else {
        return at.refuse(format!("cannot change while ClusterClass {namespace}/{name} is missing, to compare with"));
    };
    for difference in Field::inspect(false, |at| class::validate_compatibility(class, old_class, at)) {
        at.refuse(format!("the class is not compatible with {namespace}/{name}: {difference}"));
    }
}

fn objection_to_step(from: &Version, to: &Version, class: &ClusterClass) -> Option<String> {
    let knows_the_way = !class.spec.kubernetes_versions.is_empty()
        || class.spec.upgrade.external.generate_upgrade_plan_extension.is_some();
    if to.is_older_than(from) {
        Some("Kubernetes cannot be downgraded".to_owned())
    } else if to.release() > from.next_release() && !knows_the_way {
        Some("upgrade one minor version at a time, or list kubernetesVersions in the class".to_owned())
    } else {
        None
    }
}

/// What has yet to reach `version`.
fn unfinished(cluster: &Cluster, version: &Version, related: &Related) -> Option<String> {
    let pending = metadata::annotation(&cluster.metadata, annotation::PENDING_HOOKS).unwrap_or_default();
    if pending.split(',').any(|hook| hook.trim() == LAST_UPGRADE_HOOK) {
        // Test suites look for these words.
        return Some(format!("the last upgrade's {LAST_UPGRADE_HOOK:?} hook is still blocking"));
    }
    let lags = |it: &Versions| it.wanted.as_ref() != Some(version) || it.oldest.as_ref().is_some_and(|it| it < version);
    match &related.control_plane {
        None | Some(Versions { oldest: None, .. }) => {
            return Some("the control plane is not provisioned yet".to_owned());
        }
        Some(plane) if lags(plane) => return Some(format!("the control plane has yet to reach {version}")),
        Some(_) => {}
    }

    let deployments = related.deployments.iter();
    let deployments = deployments.map(|it| ("MachineDeployment", &it.metadata, &it.spec.template, &it.status.versions));
    let pools = related.pools.iter().map(|it| ("MachinePool", &it.metadata, &it.spec.template, &it.status.versions));
    let mut managed =
        deployments.chain(pools).filter(|(_, it, ..)| metadata::label(it, label::TOPOLOGY_OWNED).is_some());
    let (kind, late, ..) = managed.find(|(.., template, running)| lags(&versions_of(template, running)))?;
    Some(format!("{kind} {} has yet to reach {version}", metadata::name(late)))
}

fn versions_of(template: &MachineTemplateSpec, running: &[StatusVersion]) -> Versions {
    Versions {
        wanted: template.spec.version.as_ref().and_then(|it| it.parse().ok()),
        oldest: running.iter().filter_map(|it| it.version.parse().ok()).min(),
    }
}
