//! From a resource's text to its objects, in the order in which they can be created.

use kube::core::DynamicObject;
use serde_json::Value;

use super::source::Source;
use crate::render::yaml;

const DEFINITION: &str = "CustomResourceDefinition";

/// Kinds that other objects need, in the order in which they go first.
const PREREQUISITES: [&str; 9] = [
    "Namespace",
    DEFINITION,
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Secret",
    "ConfigMap",
    "ServiceAccount",
    "LimitRange",
];

pub(super) struct Item {
    pub(super) object: DynamicObject,
    /// What messages may call it.
    pub(super) title: String,
}

impl Item {
    fn kind(&self) -> &str {
        self.object.types.as_ref().map_or("", |types| &types.kind)
    }

    /// Whether this is the CustomResourceDefinition of `other`.
    pub(super) fn defines(&self, other: &Self) -> bool {
        let spec = &self.object.data["spec"];
        let group = other.object.types.as_ref().and_then(|types| types.api_version.split('/').next());
        self.kind() == DEFINITION && spec["names"]["kind"] == other.kind() && spec["group"].as_str() == group
    }
}

/// The objects of all keys, or what is wrong with the text.
pub(super) fn read(source: &Source) -> Result<Vec<Item>, String> {
    // Taken for applied, it would never be looked at again once it is filled.
    if source.values.is_empty() {
        return Err("it has no data".to_owned());
    }
    let mut items = Vec::new();
    for (key, value) in &source.values {
        let text = str::from_utf8(value).map_err(|_| format!("the key {key} does not hold UTF-8 text"))?;
        let documents = yaml::read(text).map_err(|error| {
            // The parser may name a key or a value.
            let cause = if source.is_confidential() { "invalid YAML".to_owned() } else { error.to_string() };
            format!("the key {key} holds {cause}")
        })?;
        for (number, document) in (1..).zip(documents.into_iter().flat_map(members)) {
            let place = format!("object {number} of the key {key}");
            let (object, name) = identify(document).ok_or_else(|| format!("{place} {INCOMPLETE}"))?;
            items.push(Item { object, title: if source.is_confidential() { place } else { name } });
        }
    }
    items.sort_by_key(|item| PREREQUISITES.iter().position(|kind| *kind == item.kind()).unwrap_or(usize::MAX));
    Ok(items)
}

const INCOMPLETE: &str = "lacks an apiVersion, a kind or a name, or has malformed metadata";

/// A document is an object, an array of them, or a `List`.
fn members(mut document: Value) -> Vec<Value> {
    if document["kind"] == "List" {
        document = document["items"].take();
    }
    match document {
        Value::Array(objects) => objects,
        Value::Null => Vec::new(),
        object => vec![object],
    }
}

/// The object, with its kind and name as a title.
fn identify(mut document: Value) -> Option<(DynamicObject, String)> {
    // The API server takes a label or an annotation with no value for an empty one.
    for map in ["/metadata/labels", "/metadata/annotations"] {
        let entries = document.pointer_mut(map).and_then(Value::as_object_mut).into_iter().flatten();
        entries.filter(|(_, value)| value.is_null()).for_each(|(_, value)| *value = "".into());
    }
    let object: DynamicObject = serde_json::from_value(document).ok()?;
    let types = object.types.as_ref().filter(|types| !types.api_version.is_empty() && !types.kind.is_empty())?;
    let name = object.metadata.name.as_ref().or(object.metadata.generate_name.as_ref())?;
    let title = match &object.metadata.namespace {
        Some(namespace) => format!("{} {namespace}/{name}", types.kind),
        None => format!("{} {name}", types.kind),
    };
    Some((object, title))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::addons::ResourceKind::{self, ConfigMap, Secret};

    fn titles(kind: ResourceKind, values: &[(&str, &str)]) -> Result<Vec<String>, String> {
        Ok(read(&Source::example(kind, "addon", values))?.into_iter().map(|item| item.title).collect())
    }

    fn object(kind: &str, name: &str) -> String {
        format!(r#"{{"apiVersion": "v1", "kind": "{kind}", "metadata": {{"name": "{name}"}}}}"#)
    }

    #[test]
    fn a_value_is_yaml_or_json_in_any_grouping() {
        let (a, b) = (object("Pod", "a"), object("Pod", "b"));
        for text in [
            format!("---\n{a}\n---\n# nothing\n---\n{b}\n"),
            format!("[\n\t{a},\n\t{b}\n]"),
            format!("{a}\n{b}"),
            format!("kind: List\nitems:\n- {a}\n- {b}"),
        ] {
            assert_eq!(titles(ConfigMap, &[("all", &text)]).unwrap(), ["Pod a", "Pod b"], "{text}");
        }
    }

    #[test]
    fn of_a_repeated_key_the_last_counts_and_a_key_needs_no_value() {
        let text =
            "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  annotations:\n  labels: {app: x, tier: , app: z}";
        let items = read(&Source::example(ConfigMap, "addon", &[("all", text)])).unwrap();
        assert_eq!(serde_json::json!(items[0].object.metadata.labels), serde_json::json!({"app": "z", "tier": ""}));
    }

    #[test]
    fn prerequisites_go_first_and_the_rest_keep_their_order() {
        let first = [object("Widget", "z"), object("Widget", "a"), object("Namespace", "n")].join("\n---\n");
        let second = [object("Pod", "p"), object(DEFINITION, "d")].join("\n---\n");
        assert_eq!(
            titles(ConfigMap, &[("2", &second), ("1", &first)]).unwrap(),
            ["Namespace n", "CustomResourceDefinition d", "Widget z", "Widget a", "Pod p"],
        );
    }

    #[test]
    fn a_fault_is_placed_and_a_secret_is_never_quoted() {
        let cases = [
            ("a: hunter2: 2", "the key all holds invalid YAML"),
            ("a: *hunter2", "the key all holds invalid YAML"),
            ("hunter2", "object 1 of the key all lacks"),
            ("{apiVersion: v1, kind: Pod, metadata: {labels: hunter2, name: a}}", "object 1 of the key all lacks"),
            ("{apiVersion: v1, metadata: {name: hunter2}}", "object 1 of the key all lacks"),
        ];
        for (text, want) in cases {
            let fault = titles(Secret, &[("all", text)]).unwrap_err();
            assert!(fault.starts_with(want) && !fault.contains("hunter2"), "{fault}");
        }
        assert_eq!(titles(Secret, &[("all", &object("Pod", "hunter2"))]).unwrap(), ["object 1 of the key all"]);
        assert!(titles(ConfigMap, &[("all", "a: 1\nb: c: d")]).unwrap_err().contains("line 2"));
        assert_eq!(titles(ConfigMap, &[]).unwrap_err(), "it has no data");
    }
}
