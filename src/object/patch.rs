//! The difference between an object as it was read and as a pass left it.

use jiff::Timestamp;
use json_patch::{AddOperation, PatchOperation};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::Object;
use crate::object::error::Result;
use crate::render::yaml;

/// The body of a server-side apply. The API server reads that as YAML, which would change or refuse some of JSON's text.
#[derive(Debug)]
pub(crate) struct Verbatim<T>(pub(crate) T);

impl<T: Serialize> Serialize for Verbatim<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = serde_json::to_string(&self.0).and_then(|json| RawValue::from_string(yaml::escape_json(&json)));
        json.map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// The JSON merge patch from `before` to `after`, unless they are equal.
pub(crate) fn between(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = before.iter().filter(|(key, _)| !after.contains_key(*key)).map(|(key, _)| (key.clone(), Value::Null));
    let changed = after
        .iter()
        .filter_map(|(key, new)| Some((key.clone(), between(before.get(key).unwrap_or(&Value::Null), new)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}

/// The patch from one state of an object to another, which fails if anyone else has changed it since.
pub(crate) fn merge_patch<O: Object>(before: &O, after: &O) -> Result<Option<Value>> {
    let version = before.metadata().resource_version.as_deref();
    Ok(between(&before.encode()?, &after.encode()?).map(|patch| only_at(version, patch)))
}

/// Adds an object field by field where `stored` has one already. A type does not see one that holds only unknown fields.
pub(crate) fn sparing(stored: &Value, operation: PatchOperation) -> Vec<PatchOperation> {
    match operation {
        PatchOperation::Add(AddOperation { path, value: Value::Object(fields) })
            if stored.pointer(path.as_str()).is_some_and(Value::is_object) =>
        {
            let add = |(key, value)| PatchOperation::Add(AddOperation { path: path.with_trailing_token(key), value });
            fields.into_iter().flat_map(|field| sparing(stored, add(field))).collect()
        }
        other => vec![other],
    }
}

/// Splits off the status, which is written by a request of its own.
pub(crate) fn take_status(object: &mut Value) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default()
}

/// Makes the write fail if anyone has changed the object since it was read.
pub(crate) fn only_at(version: Option<&str>, mut patch: Value) -> Value {
    json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": version}}));
    patch
}

/// Completes the conditions that the pass has set.
pub(crate) fn stamp_conditions(status: &mut Value, generation: Option<i64>, now: Timestamp) {
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten().filter_map(Value::as_object_mut) {
        condition.entry("lastTransitionTime").or_insert_with(|| format!("{now:.0}").into());
        if let Some(generation) = generation {
            condition.entry("observedGeneration").or_insert(generation.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_addition_spares_the_fields_that_the_type_did_not_see() {
        let mut stored = json!({"plane": {"newer": 1, "rollout": {"newest": 2}}});
        let change = json_patch::diff(&json!({}), &json!({"plane": {"rollout": {"after": 3}, "new": {"a/b": 4}}}));

        let spared = sparing(&stored, change.0[0].clone());

        json_patch::patch(&mut stored, &spared).unwrap();
        assert_eq!(stored, json!({"plane": {"newer": 1, "rollout": {"newest": 2, "after": 3}, "new": {"a/b": 4}}}));
    }

    fn any_object() -> impl Strategy<Value = Value> {
        let object = |inner| prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|fields| json!(fields));
        let leaf = prop_oneof![(0..3).prop_map(Value::from), prop::collection::vec(0..2, 0..2).prop_map(Value::from)];
        object(leaf.prop_recursive(3, 12, 3, object).boxed())
    }

    proptest! {
        #[test]
        fn applying_the_patch_gives_the_new_object(before in any_object(), after in any_object()) {
            let patch = between(&before, &after);
            prop_assert_eq!(patch.is_none(), before == after);
            let mut patched = before;
            patch.inspect(|patch| json_patch::merge(&mut patched, patch));
            prop_assert_eq!(patched, after);
        }
    }

    #[test]
    fn a_patch_names_only_what_changed() {
        let before = json!({"spec": {"replicas": 1, "version": "v1", "paused": true}});
        let after = json!({"spec": {"replicas": 2, "version": "v1"}});
        assert_eq!(between(&before, &after), Some(json!({"spec": {"replicas": 2, "paused": null}})));
    }

    #[test]
    fn stamping_leaves_the_conditions_of_others_alone() {
        let theirs = json!({"type": "Theirs", "lastTransitionTime": "2020-01-01T00:00:00Z", "observedGeneration": 1});
        let mut status = json!({"conditions": [theirs, {"type": "Ours"}]});
        stamp_conditions(&mut status, Some(2), "2030-01-01T00:00:00.75Z".parse().unwrap());
        let ours = json!({"type": "Ours", "lastTransitionTime": "2030-01-01T00:00:00Z", "observedGeneration": 2});
        assert_eq!(status, json!({"conditions": [theirs, ours]}));
    }
}
