//! What a binding says of a set: which resources are due, and why the last attempt failed.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::source::{Source, Sources};
use crate::api::addons::{
    ClusterResourceSet, ClusterResourceSetBinding, MAX_RESOURCES, ResourceBinding, SetBinding, Strategy,
};
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::api::selector;
use crate::object::Object;

/// A binding has no status, so an annotation for each set tells it of a failure.
const FAILURE_PREFIX: &str = "failure.addons.capdock/";

/// The annotations of an object share 256 KiB, and a binding may have 100 sets.
const MAX_FAILURE_BYTES: usize = 2000;

pub(super) fn selects(set: &ClusterResourceSet, cluster: &Cluster) -> bool {
    let wanted = &set.spec.cluster_selector;
    !cluster.is_deleting() && !selector::is_empty(wanted) && selector::matches(wanted, cluster.labels())
}

pub(super) fn enrol(binding: &mut ClusterResourceSetBinding, set: &ClusterResourceSet) {
    binding.set_owner(set.as_owner());
    if binding.spec.entry(set.name()).is_none() {
        binding.spec.bindings.push(SetBinding { cluster_resource_set_name: set.name().into(), resources: Vec::new() });
    }
}

pub(super) fn withdraw(binding: &mut ClusterResourceSetBinding, set: &ClusterResourceSet) {
    binding.retain_owners(|owner| owner.uid != set.uid());
    binding.spec.bindings.retain(|entry| entry.cluster_resource_set_name != set.name());
    set_failure(binding, set, None);
}

/// The resources that the set has yet to apply to the binding's Cluster.
pub(super) fn due<'a>(
    binding: &ClusterResourceSetBinding,
    set: &ClusterResourceSet,
    sources: &'a Sources,
) -> Vec<&'a Source> {
    let records = binding.spec.entry(set.name()).map(|entry| entry.resources.as_slice()).unwrap_or_default();
    let follows_edits = set.spec.strategy == Some(Strategy::Reconcile);
    let is_done = |source: &Source| {
        let record = records.iter().find(|record| record.is_for(&source.reference));
        record.is_some_and(|record| record.applied && !(follows_edits && record.hash.as_ref() != Some(&source.hash)))
    };
    sources.found.iter().filter(|source| !is_done(source)).collect()
}

/// Notes an attempt. One that ends as the last did changes nothing, so retries write nothing.
pub(super) fn record(
    binding: &mut ClusterResourceSetBinding,
    set: &ClusterResourceSet,
    source: &Source,
    applied: bool,
    now: Timestamp,
) {
    let mut entries = binding.spec.bindings.iter_mut();
    let Some(entry) = entries.find(|entry| entry.cluster_resource_set_name == set.name()) else { return };
    let new = ResourceBinding {
        kind: source.reference.kind,
        name: source.reference.name.clone(),
        applied,
        hash: Some(source.hash.clone()),
        last_applied_time: Some(Time(now)),
    };
    match entry.resources.iter_mut().find(|old| old.is_for(&source.reference)) {
        Some(old) if (old.applied, &old.hash) == (new.applied, &new.hash) => {}
        Some(old) => *old = new,
        None => entry.resources.push(new),
    }
    // A resource that has left the set is remembered, in case it comes back, for as long as there is room.
    if entry.resources.len() > usize::from(MAX_RESOURCES) {
        entry.resources.retain(|record| set.spec.resources.iter().any(|listed| record.is_for(listed)));
    }
}

pub(super) fn failure<'a>(binding: &'a ClusterResourceSetBinding, set: &ClusterResourceSet) -> Option<&'a str> {
    binding.annotation(&failure_key(set))
}

pub(super) fn set_failure(binding: &mut ClusterResourceSetBinding, set: &ClusterResourceSet, failure: Option<&str>) {
    match failure {
        Some(text) => binding.set_annotation(&failure_key(set), &text[..text.floor_char_boundary(MAX_FAILURE_BYTES)]),
        None => binding.remove_annotation(&failure_key(set)),
    }
}

fn failure_key(set: &ClusterResourceSet) -> String {
    format!("{FAILURE_PREFIX}{}", label::value_for(set.name()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addons::ResourceKind::ConfigMap;
    use crate::api::addons::Strategy::{ApplyOnce, Reconcile};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn enrolled(strategy: Strategy) -> (ClusterResourceSetBinding, ClusterResourceSet) {
        let (mut binding, mut set) = (ClusterResourceSetBinding::default(), ClusterResourceSet::default());
        (set.metadata.name, set.spec.strategy) = (Some("network".into()), Some(strategy));
        enrol(&mut binding, &set);
        (binding, set)
    }

    fn source(name: &str, text: &str) -> Source {
        Source::example(ConfigMap, name, &[("all", text)])
    }

    #[test]
    fn a_resource_is_due_until_it_is_applied_and_with_reconcile_again_when_edited() {
        let cases = [
            (ApplyOnce, None, true),
            (ApplyOnce, Some(("new", false)), true),
            (ApplyOnce, Some(("new", true)), false),
            (ApplyOnce, Some(("old", true)), false),
            (Reconcile, None, true),
            (Reconcile, Some(("new", false)), true),
            (Reconcile, Some(("new", true)), false),
            (Reconcile, Some(("old", true)), true),
        ];
        let sources = Sources { found: vec![source("cni", "new")], ..Sources::default() };
        for (strategy, last, is_due) in cases {
            let (mut binding, set) = enrolled(strategy);
            if let Some((text, applied)) = last {
                record(&mut binding, &set, &source("cni", text), applied, NOW);
            }
            assert_eq!(due(&binding, &set, &sources).len(), usize::from(is_due), "{strategy} after {last:?}");
        }
    }

    #[test]
    fn failing_again_changes_nothing() {
        let (mut binding, set) = enrolled(ApplyOnce);
        record(&mut binding, &set, &source("cni", "text"), false, NOW);
        let first = binding.clone();

        enrol(&mut binding, &set);
        record(&mut binding, &set, &source("cni", "text"), false, Timestamp::MAX);

        assert_eq!(binding, first);
    }

    #[test]
    fn resources_that_have_left_the_set_make_room() {
        let (mut binding, mut set) = enrolled(ApplyOnce);
        for number in 0..=MAX_RESOURCES {
            let source = source(&format!("cni-{number}"), "text");
            set.spec.resources = vec![source.reference.clone()];
            record(&mut binding, &set, &source, true, NOW);
        }
        let names: Vec<_> = binding.spec.bindings[0].resources.iter().map(|record| record.name.as_str()).collect();
        assert_eq!(names, ["cni-100"]);
    }
}
