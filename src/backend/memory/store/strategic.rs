//! Strategic merge patches. There are no schemas here, so a list's field name says how it merges.

use serde_json::{Map, Value};

use super::Json;

pub(crate) fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else {
        *target = patch.clone();
        return;
    };
    let mut fields = match target.take() {
        Value::Object(fields) if patch.get("$patch").is_none_or(|directive| directive != "replace") => fields,
        _ => Map::new(),
    };
    if let Some(kept) = patch.get("$retainKeys") {
        fields.retain(|name, _| kept.items().iter().any(|kept| kept == name));
    }
    for (name, value) in patch {
        if let Some(list) = name.strip_prefix("$deleteFromPrimitiveList/") {
            if let Some(Value::Array(items)) = fields.get_mut(list) {
                items.retain(|item| !value.items().contains(item));
            }
        } else if value.is_null() || value["$patch"] == "delete" {
            fields.remove(name);
        } else if !name.starts_with('$') {
            match (fields.entry(name).or_insert(Value::Null), value) {
                (Value::Array(items), Value::Array(changes)) => merge_list(name, items, changes),
                (field, _) => merge(field, value),
            }
        }
    }
    *target = Value::Object(fields);
}

fn merge_list(name: &str, items: &mut Vec<Value>, changes: &[Value]) {
    let key = match name {
        "containers" | "initContainers" | "env" | "imagePullSecrets" | "secrets" | "volumes" => "name",
        "addresses" | "conditions" => "type",
        "ownerReferences" => "uid",
        "volumeMounts" => "mountPath",
        "ports" if changes.iter().any(|port| port.get("containerPort").is_some()) => "containerPort",
        "ports" => "port",
        "finalizers" => {
            let added: Vec<_> = changes.iter().filter(|change| !items.contains(change)).cloned().collect();
            return items.extend(added);
        }
        _ => return changes.clone_into(items),
    };
    if changes.iter().any(|change| change["$patch"] == "replace") {
        *items = changes.iter().filter(|change| change.get("$patch").is_none()).cloned().collect();
        return;
    }
    for change in changes {
        if change["$patch"] == "delete" {
            items.retain(|item| item[key] != change[key]);
        } else if let Some(item) = items.iter_mut().find(|item| item[key] == change[key]) {
            merge(item, change);
        } else {
            let mut item = Value::Null;
            merge(&mut item, change);
            items.push(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_merge_by_their_key_or_are_replaced() {
        for (before, patch, after) in [
            (
                json!({"containers": [{"name": "a", "image": "1", "tty": true}, {"name": "b"}]}),
                json!({"$setElementOrder/containers": [{"name": "a"}], "containers": [{"name": "a", "image": "2"}]}),
                json!({"containers": [{"name": "a", "image": "2", "tty": true}, {"name": "b"}]}),
            ),
            (
                json!({"conditions": [{"type": "Ready"}, {"type": "Old"}]}),
                json!({"conditions": [{"type": "Old", "$patch": "delete"}, {"type": "New"}]}),
                json!({"conditions": [{"type": "Ready"}, {"type": "New"}]}),
            ),
            (json!({"taints": [{"key": "a"}]}), json!({"taints": [{"key": "b"}]}), json!({"taints": [{"key": "b"}]})),
            (
                json!({"finalizers": ["a", "b"]}),
                json!({"$deleteFromPrimitiveList/finalizers": ["a"], "finalizers": ["b", "c"]}),
                json!({"finalizers": ["b", "c"]}),
            ),
            (json!({"a": 1, "b": 2, "c": 3}), json!({"$retainKeys": ["a", "b"], "b": null}), json!({"a": 1})),
        ] {
            let mut merged = before;
            merge(&mut merged, &patch);
            assert_eq!(merged, after, "{patch}");
        }
    }
}
