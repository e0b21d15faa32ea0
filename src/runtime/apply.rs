//! Server-side apply, for a controller that shares an object's fields with others.

use kube::core::{ApiResource, GroupVersion};
use serde_json::{Map, Value};

use super::rest::Part;
use super::{Error, Pass, Reader, Result};
use crate::object::{Dynamic, Object, patch};

impl Pass {
    /// Makes `intent` all that `manager` has to say about the object, and overrules whoever disagrees.
    /// With a UID in it, the intent never creates the object.
    pub(crate) async fn apply(&self, manager: &str, intent: &Dynamic) -> Result<Dynamic> {
        let (resource, key, body) = (&intent.resource, intent.key(), intent.encode()?);
        let mut applied = self.rest.apply(resource, &key, manager, &body).await;
        let emptied = emptied(&applied, &body);
        if !emptied.is_empty() {
            let stored = self.rest.get_whole(resource, &key).await?;
            let version = stored["metadata"]["resourceVersion"].as_str();
            if let Some(change) = patch::between(&stored, &with_empty(stored.clone(), &emptied)) {
                self.rest.patch(resource, &key, Part::Main, &patch::only_at(version, change)).await?;
            }
            applied = self.rest.apply(resource, &key, manager, &body).await;
        }
        Ok(Dynamic::decode(resource, &applied?)?)
    }
}

impl Reader {
    /// What [`Pass::apply`] would make of the object. It asks the API server, which stores nothing.
    pub(crate) async fn forecast(&self, manager: &str, intent: &Dynamic) -> Result<Dynamic> {
        let (resource, key, body) = (&intent.resource, intent.key(), intent.encode()?);
        let outcome = self.rest.try_apply(resource, &key, manager, &body).await;
        let emptied = emptied(&outcome, &body);
        if emptied.is_empty() {
            return Ok(Dynamic::decode(resource, &outcome?)?);
        }
        // The API server cannot say. This misses other fields that the intent drops, but the object changes anyway.
        let mut estimate = with_empty(self.rest.get_whole(resource, &key).await?, &emptied);
        json_patch::merge(&mut estimate, &body);
        json_patch::merge(&mut estimate, &serde_json::json!({"metadata": {"managedFields": null}}));
        Ok(Dynamic::decode(resource, &estimate.to_string())?)
    }

    /// The fields of the object that `manager` holds, in the API version in which it applied them: an intent that
    /// would change nothing, and that fails if the object changes first.
    pub(crate) async fn last_applied(&self, manager: &str, object: &Dynamic) -> Result<Dynamic> {
        let (mut resource, key) = (object.resource(), object.key());
        let mut stored = self.rest.get_whole(&resource, &key).await?;
        let version = holding(&stored, manager).and_then(|entry| entry.get("apiVersion")?.as_str());
        if let Some(other) = version.filter(|version| *version != resource.api_version) {
            let kind = other.parse::<GroupVersion>().map_err(Error::other)?.with_kind(&resource.kind);
            resource = ApiResource::from_gvk_with_plural(&kind, &resource.plural);
            stored = self.rest.get_whole(&resource, &key).await?;
        }

        let fields = holding(&stored, manager).and_then(|entry| entry.get("fieldsV1")?.as_object());
        let mut held = extract(&stored, fields.unwrap_or(&Map::new()));
        let identity = ["name", "namespace", "uid", "resourceVersion"].map(|field| {
            (field.to_owned(), stored.pointer(&format!("/metadata/{field}")).cloned().unwrap_or_default())
        });
        json_patch::merge(&mut held, &serde_json::json!({"metadata": Map::from_iter(identity)}));
        Ok(Dynamic::decode(&resource, &held.to_string())?)
    }
}

/// JSON pointers to the fields for which an intent was refused only because it empties them.
///
/// Where an apply removes the last member of an object, the API server puts null in its place, and then refuses that.
fn emptied<T>(outcome: &Result<T>, intent: &Value) -> Vec<String> {
    let details = outcome.as_ref().err().and_then(|error| error.status()?.details.as_ref());
    let nulls = details.iter().flat_map(|details| &details.causes).filter(|cause| cause.message.contains("null"));
    let pointers = nulls.map(|cause| format!("/{}", cause.field.replace(['.', '['], "/").replace(']', "")));
    pointers.filter(|pointer| intent.pointer(pointer).and_then(Value::as_object).is_some_and(Map::is_empty)).collect()
}

fn with_empty(mut object: Value, pointers: &[String]) -> Value {
    for pointer in pointers {
        if let Some(field) = object.pointer_mut(pointer) {
            *field = Map::new().into();
        }
    }
    object
}

fn holding<'a>(object: &'a Value, manager: &str) -> Option<&'a Value> {
    let mut entries = object.pointer("/metadata/managedFields")?.as_array()?.iter();
    entries.find(|it| it["manager"] == manager && it["operation"] == "Apply" && it["subresource"].is_null())
}

/// The part of `value` that a set of managed fields names. There, `f:` starts a field, `k:` the keys of a list's item,
/// and `v:` an item of a set. What has nothing under it is held as a whole.
fn extract(value: &Value, fields: &Map<String, Value>) -> Value {
    let within = |value: &Value, inner: &Value| match inner.as_object().filter(|inner| !inner.is_empty()) {
        Some(inner) => extract(value, inner),
        None => value.clone(),
    };
    match value {
        Value::Object(object) => {
            let field =
                |(name, value): (&String, _)| Some((name.clone(), within(value, fields.get(&format!("f:{name}"))?)));
            Value::Object(object.iter().filter_map(field).collect())
        }
        Value::Array(items) => {
            let held = |item| Some(within(item, fields.iter().find(|(step, _)| names(step, item))?.1));
            items.iter().filter_map(held).collect()
        }
        scalar => scalar.clone(),
    }
}

fn names(step: &str, item: &Value) -> bool {
    let parsed = step.split_once(':').and_then(|(sort, json)| Some((sort, serde_json::from_str::<Value>(json).ok()?)));
    match parsed {
        Some(("k", Value::Object(keys))) => keys.iter().all(|(key, value)| item.get(key) == Some(value)),
        Some(("v", value)) => value == *item,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_manager_holds_is_extracted() {
        let object = json!({
            "metadata": {"finalizers": ["theirs", "ours"], "labels": {"ours": "1", "theirs": "2"}},
            "spec": {"atomic": [1, 2], "args": [{"name": "a", "value": "1", "note": "theirs"}, {"name": "b"}]},
            "status": {"ready": true},
        });
        let fields = json!({
            "f:metadata": {"f:finalizers": {"v:\"ours\"": {}}, "f:labels": {"f:ours": {}, "f:gone": {}}},
            "f:spec": {"f:atomic": {}, "f:args": {"k:{\"name\":\"a\"}": {".": {}, "f:name": {}, "f:value": {}}}},
        });

        let want = json!({
            "metadata": {"finalizers": ["ours"], "labels": {"ours": "1"}},
            "spec": {"atomic": [1, 2], "args": [{"name": "a", "value": "1"}]},
        });
        assert_eq!(extract(&object, fields.as_object().unwrap()), want);
    }
}
