//! What flows from an owner to its Machines in place, with no rollout.

use std::collections::BTreeSet;

use super::find;
use crate::api::common::{InheritedKeys, StringMap, TemplateMeta};
use crate::api::core::{Machine, MachineSpec};
use crate::api::keys::annotation::{INHERITED_ANNOTATIONS, INHERITED_LABELS};
use crate::api::keys::label;
use crate::object::Object;
use crate::runtime::{Pass, Result};

/// What admission gives a Machine that names none.
const NODE_DELETION_TIMEOUT_SECONDS: i32 = 10;

/// An owner gives these for as long as it lives, so most owners have nothing to record.
const PERMANENT_LABELS: [&str; 10] = [
    label::CLUSTER_NAME,
    label::CONTROL_PLANE,
    label::CONTROL_PLANE_NAME,
    label::DEPLOYMENT_NAME,
    label::SET_NAME,
    label::POOL_NAME,
    label::TEMPLATE_HASH,
    label::TOPOLOGY_OWNED,
    label::TOPOLOGY_DEPLOYMENT_NAME,
    label::TOPOLOGY_POOL_NAME,
];

impl InheritedKeys {
    /// The record of an owner all of whose objects have inherited `metadata`.
    pub(crate) fn of(metadata: &TemplateMeta) -> Self {
        let labels = metadata.labels.keys().filter(|key| !PERMANENT_LABELS.contains(&key.as_str()));
        Self { labels: labels.cloned().collect(), annotations: metadata.annotations.keys().cloned().collect() }
    }

    fn including(&self, metadata: &TemplateMeta) -> Self {
        let union = |old: &[String], new| Vec::from_iter(old.iter().cloned().chain(new).collect::<BTreeSet<_>>());
        let Self { labels, annotations } = Self::of(metadata);
        Self { labels: union(&self.labels, labels), annotations: union(&self.annotations, annotations) }
    }
}

/// Stores any new key of `metadata` in the owner's status. That comes before passing it on, or a crash could leave a key
/// that nothing would ever remove.
pub(crate) async fn record_keys<O: Object>(
    pass: &Pass,
    owner: &mut O,
    keys: fn(&mut O) -> &mut InheritedKeys,
    metadata: &TemplateMeta,
) -> Result<()> {
    let all = keys(owner).including(metadata);
    if all != *keys(owner) {
        *keys(owner) = all;
        pass.save(owner).await?;
    }
    Ok(())
}

/// Sets the owner's labels and annotations. Those that it set `earlier` and no longer has are removed, and those of
/// others stay.
pub(crate) fn inherit(object: &mut impl Object, from: &TemplateMeta, earlier: &InheritedKeys) {
    let (mut labels, mut annotations) = (object.labels().clone(), object.annotations().clone());
    let [old_labels, old_annotations] =
        [INHERITED_LABELS, INHERITED_ANNOTATIONS].map(|record| annotations.remove(record).unwrap_or_default());
    labels.retain(|key, _| !earlier.labels.contains(key));
    annotations.retain(|key, _| !earlier.annotations.contains(key));
    replace_keys(&mut labels, &old_labels, &from.labels);
    replace_keys(&mut annotations, &old_annotations, &from.annotations);

    let metadata = object.metadata_mut();
    metadata.labels = Some(labels).filter(|labels| !labels.is_empty());
    metadata.annotations = Some(annotations).filter(|annotations| !annotations.is_empty());
}

/// Puts `entries` in place of the keys in the comma list `earlier`. Gives the list for next time.
pub(crate) fn replace_keys(map: &mut StringMap, earlier: &str, entries: &StringMap) -> String {
    for key in earlier.split(',') {
        map.remove(key);
    }
    map.extend(entries.clone());
    entries.keys().cloned().collect::<Vec<_>>().join(",")
}

/// The part of a Machine's spec that changes with no rollout.
pub(crate) fn copy_in_place_fields(to: &mut MachineSpec, from: &MachineSpec) {
    to.min_ready_seconds = from.min_ready_seconds;
    to.readiness_gates.clone_from(&from.readiness_gates);
    to.taints.clone_from(&from.taints);
    to.deletion.clone_from(&from.deletion);
}

/// Brings a Machine, its infra machine and its bootstrap config up to the owner's in-place fields.
///
/// Call it also while the owner or the Machine is being deleted: a new timeout is how a user frees a blocked drain.
pub(crate) async fn propagate(
    pass: &Pass,
    machine: &mut Machine,
    metadata: &TemplateMeta,
    earlier: &InheritedKeys,
    spec: &MachineSpec,
) -> Result<()> {
    let deleting = machine.is_deleting();
    let update = |machine: &mut Machine| {
        copy_in_place_fields(&mut machine.spec, spec);
        machine.spec.deletion.node_deletion_timeout_seconds.get_or_insert(NODE_DELETION_TIMEOUT_SECONDS);
        // A hook that was lifted from a deleting Machine must stay lifted.
        if !deleting {
            inherit(machine, metadata, earlier);
        }
    };
    pass.edit(machine, update).await?;
    if deleting {
        return Ok(());
    }
    for reference in
        [Some(&machine.spec.infrastructure_ref), machine.spec.bootstrap.config_ref.as_ref()].into_iter().flatten()
    {
        if let Some(mut part) = find(&pass.ignoring_status(), reference).await? {
            pass.edit(&mut part.object, |part| inherit(part, metadata, earlier)).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_the_owner_drops_goes_and_the_keys_of_others_stay() {
        let with = |keys: &[&str]| {
            let map: StringMap = keys.iter().map(|key| (key.to_string(), "x".to_owned())).collect();
            TemplateMeta { labels: map.clone(), annotations: map }
        };
        let mut machine = Machine::default();
        machine.set_label("theirs", "x");
        machine.set_annotation("theirs", "x");
        let untouched = machine.clone();

        inherit(&mut machine, &with(&["a", "b"]), &InheritedKeys::default());
        let recorded = InheritedKeys::of(&with(&["a", "b"])).including(&with(&["b", "c"]));
        inherit(&mut machine, &with(&["b", "c"]), &recorded);
        assert_eq!(machine.labels(), &with(&["b", "c", "theirs"]).labels);
        assert_eq!((machine.annotation("a"), machine.annotation("c")), (None, Some("x")));

        inherit(&mut machine, &with(&[]), &recorded);
        assert_eq!(machine, untouched);
    }

    #[test]
    fn the_keys_that_an_object_of_the_first_stored_format_lists_itself_go_with_their_lists() {
        let mut machine = Machine::default();
        machine.set_label("dropped", "x");
        machine.set_annotation("dropped", "x");
        machine.set_annotation(INHERITED_LABELS, "dropped");
        machine.set_annotation(INHERITED_ANNOTATIONS, "dropped");

        inherit(&mut machine, &TemplateMeta::default(), &InheritedKeys::default());

        assert_eq!(machine, Machine::default());
    }
}
