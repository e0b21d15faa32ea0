//! Which of a patch's changes count.

use serde_json::{Map, Value};

use super::TemplateRole;
use crate::api::keys::{annotation, label};

/// Within `spec.template`.
const PATCHABLE: [&[&str]; 3] = [&["spec"], &["metadata", "labels"], &["metadata", "annotations"]];

/// By these capdock finds its objects again.
const IDENTITY: [(&str, &str); 6] = [
    ("labels", label::CLUSTER_NAME),
    ("labels", label::TOPOLOGY_OWNED),
    ("labels", label::TOPOLOGY_DEPLOYMENT_NAME),
    ("labels", label::TOPOLOGY_POOL_NAME),
    ("annotations", annotation::CLONED_FROM_NAME),
    ("annotations", annotation::CLONED_FROM_GROUP_KIND),
];

/// What the topology decides for a control plane, under either contract.
const OF_TOPOLOGY: [&str; 15] = [
    "replicas",
    "version",
    "rollout.after",
    "rolloutAfter",
    "machineTemplate.metadata",
    "machineTemplate.spec.infrastructureRef",
    "machineTemplate.spec.readinessGates",
    "machineTemplate.spec.taints",
    "machineTemplate.spec.deletion",
    "machineTemplate.infrastructureRef",
    "machineTemplate.readinessGates",
    "machineTemplate.taints",
    "machineTemplate.nodeDrainTimeout",
    "machineTemplate.nodeVolumeDetachTimeout",
    "machineTemplate.nodeDeletionTimeout",
];

/// The template as it was, with what patches may change taken from `patched`. A field that is null is left unset.
pub(super) fn permitted(mut template: Value, patched: &Value, role: &TemplateRole) -> Value {
    let original = template.clone();
    let within = |path: &[&'static str]| [&["spec", "template"], path].concat();
    for path in PATCHABLE {
        copy(patched, &mut template, &within(path));
    }
    for (map, key) in IDENTITY {
        copy(&original, &mut template, &within(&["metadata", map, key]));
    }
    if *role == TemplateRole::ControlPlane {
        for field in OF_TOPOLOGY {
            copy(&original, &mut template, &within(&["spec"].into_iter().chain(field.split('.')).collect::<Vec<_>>()));
        }
    }
    prune(&mut template, Value::is_null);
    template
}

/// Makes the field at `path` the same in `to`, be it there or not. Objects that are left empty by that go too.
fn copy(from: &Value, to: &mut Value, path: &[&str]) {
    let Some((&key, rest)) = path.split_first() else { return to.clone_from(from) };
    let source = &from[key];
    if to.is_null() && path.iter().try_fold(from, |value, &key| value.get(key)).is_some() {
        *to = Map::new().into();
    }
    let Some(fields) = to.as_object_mut() else { return };
    let field = fields.entry(key).or_insert(Value::Null);
    let is_empty = |field: &Value| field.as_object().is_some_and(Map::is_empty);
    let was_empty = is_empty(field);
    copy(source, field, rest);
    if field.is_null() || (!was_empty && is_empty(field) && source.is_null()) {
        fields.remove(key);
    }
}

/// Removes the fields that are `unwanted`, innermost first.
pub(super) fn prune(value: &mut Value, unwanted: fn(&Value) -> bool) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            prune(field, unwanted);
            !unwanted(field)
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| prune(item, unwanted)),
        _ => {}
    }
}
