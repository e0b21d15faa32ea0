//! The mistakes in a document that show without an API server: a wrong kind, version, field or type.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::api::ApiResource;
use serde_json::Value;

use super::{Document, Error};
use crate::api;
use crate::client::kind;

/// Finding a mistake's line means reading its file again.
const MAX_MISTAKES: usize = 10;
const METADATA_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

static DEFINITIONS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(api::crds);

pub(crate) struct Mistake {
    pub(crate) field: String,
    pub(crate) problem: String,
}

/// Kinds that capdock does not define pass if they are objects at all. The API server judges those.
pub(crate) fn check(documents: &[Document]) -> Result<(), Error> {
    let mut found = documents
        .iter()
        .flat_map(|document| mistakes(&document.value).into_iter().map(move |mistake| (document, mistake)));
    let line = |(document, Mistake { field, problem }): (&Document, Mistake)| {
        let words = [&document.value["kind"], &document.value["metadata"]["name"]].map(Value::as_str);
        let subject = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let parts = [document.origin.of(&field), subject, field, problem];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    };
    let mut lines: Vec<_> = found.by_ref().take(MAX_MISTAKES).map(line).collect();
    if let more @ 1.. = found.count() {
        lines.push(format!("and {more} more"));
    }
    if lines.is_empty() { Ok(()) } else { Err(Error::Mistakes(lines)) }
}

/// The schema of one version of a kind that capdock defines.
pub(crate) fn schema_of(resource: &ApiResource) -> Option<Value> {
    let mut definitions = DEFINITIONS.iter().map(|definition| &definition.spec);
    let definition = definitions.find(|spec| spec.group == resource.group && spec.names.kind == resource.kind)?;
    let served = definition.versions.iter().find(|served| served.name == resource.version)?;
    serde_json::to_value(served.schema.as_ref()?.open_api_v3_schema.as_ref()?).ok()
}

/// `; did you mean X?` if one of the known words is close to the one that was typed, and otherwise nothing.
pub(crate) fn near_miss<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(typed, known, typed.len().div_ceil(3).min(3))
        .map(|meant| format!("; did you mean {meant}?"))
        .unwrap_or_default()
}

fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, within: usize) -> Option<&'a str> {
    let plausible = known.into_iter().filter(|word| word.len().abs_diff(typed.len()) <= within);
    let distance = |word: &str| strsim::damerau_levenshtein(&typed.to_lowercase(), &word.to_lowercase());
    plausible.map(|word| (distance(word), word)).filter(|(distance, _)| *distance <= within).min().map(|(_, word)| word)
}

pub(crate) fn mistakes(object: &Value) -> Vec<Mistake> {
    let mut found = Mistakes::default();
    if !object.is_object() {
        found.add("", "expected an object with an apiVersion, a kind and a name".to_owned());
        return found.0;
    }
    if kind::is_config(object) {
        let advice = "a configuration of kind's is taken only by itself, by `up -f` and `generate cluster --from`";
        found.add("", advice.to_owned());
        return found.0;
    }
    let mut header = |field: &str| {
        let value = field.split('.').fold(object, |value, step| &value[step]);
        match value {
            Value::String(text) if !text.is_empty() => return Some(text),
            Value::Null | Value::String(_) => found.add(field, "is missing".to_owned()),
            _ => found.add(field, "must be a string; put it in quotes".to_owned()),
        }
        None
    };
    let (api_version, kind, _) = (header("apiVersion"), header("kind"), header("metadata.name"));
    found.in_metadata(&object["metadata"]);
    if let Some(schema) = api_version.zip(kind).and_then(|(api_version, kind)| found.schema_for(api_version, kind)) {
        found.against(schema, object, "");
    }
    found.0
}

#[derive(Default)]
struct Mistakes(Vec<Mistake>);

impl Mistakes {
    fn add(&mut self, field: &str, problem: String) {
        self.0.push(Mistake { field: field.trim_start_matches('.').to_owned(), problem });
    }

    fn in_metadata(&mut self, metadata: &Value) {
        for key in metadata.as_object().into_iter().flatten().map(|(key, _)| key.as_str()) {
            if !METADATA_FIELDS.contains(&key) {
                self.add(&format!("metadata.{key}"), format!("unknown field{}", near_miss(key, METADATA_FIELDS)));
            }
        }
        for map in ["labels", "annotations"] {
            for (key, _) in metadata[map].as_object().into_iter().flatten().filter(|(_, value)| !value.is_string()) {
                self.add(&format!("metadata.{map}.{key}"), "must be a string; put it in quotes".to_owned());
            }
        }
    }

    fn schema_for(&mut self, api_version: &str, kind: &str) -> Option<&'static JSONSchemaProps> {
        let (group, version) = api_version.split_once('/').filter(|(group, _)| group.ends_with("cluster.x-k8s.io"))?;
        let in_group = || DEFINITIONS.iter().map(|definition| &definition.spec).filter(|spec| spec.group == group);
        let Some(definition) = in_group().find(|spec| spec.names.kind == kind) else {
            // Other providers share these groups, so only a kind that is all but one of ours is taken for a slip.
            if let Some(meant) = closest(kind, in_group().map(|spec| spec.names.kind.as_str()), 1) {
                self.add("kind", format!("unknown kind; did you mean {meant}?"));
            } else if let Some(meant) = DEFINITIONS.iter().find(|definition| definition.spec.names.kind == kind) {
                self.add("apiVersion", format!("wrong group; did you mean {}/{version}?", meant.spec.group));
            }
            return None;
        };
        let Some(served) = definition.versions.iter().find(|served| served.name == version) else {
            let served: Vec<_> = definition.versions.iter().map(|served| served.name.as_str()).collect();
            let advice = match version {
                "v1alpha3" | "v1alpha4" => ". Cluster API has dropped it. Most of its fields are the same in v1beta1",
                _ => "",
            };
            self.add("apiVersion", format!("{version} is not served; use {}{advice}", served.join(" or ")));
            return None;
        };
        served.schema.as_ref()?.open_api_v3_schema.as_ref()
    }

    fn against(&mut self, schema: &JSONSchemaProps, value: &Value, field: &str) {
        match (schema.type_.as_deref(), value) {
            (Some("object"), Value::Object(fields)) => {
                // The API server ignores a status that comes with an object.
                for (key, value) in fields.iter().filter(|(key, _)| !field.is_empty() || *key != "status") {
                    self.against_field(schema, key, value, &format!("{field}.{key}"));
                }
            }
            (Some("array"), Value::Array(items)) => {
                if let Some(JSONSchemaPropsOrArray::Schema(schema)) = &schema.items {
                    items.iter().zip(0..).for_each(|(item, at)| self.against(schema, item, &format!("{field}[{at}]")));
                }
            }
            (None, _) | (_, Value::Null) => {}
            (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("number"), Value::Number(_)) => {}
            (Some("integer"), Value::Number(number)) if !number.is_f64() => {}
            (Some(expected), _) => {
                let wanted = match expected {
                    "string" if !value.is_array() => "a string; put it in quotes",
                    "string" => "a string",
                    "integer" | "number" => "a whole number, without quotes",
                    "boolean" => "true or false, without quotes",
                    "array" => "a list",
                    _ => "a mapping",
                };
                self.add(field, format!("must be {wanted}"));
            }
        }
    }

    fn against_field(&mut self, parent: &JSONSchemaProps, key: &str, value: &Value, field: &str) {
        match (&parent.properties, &parent.additional_properties) {
            (_, Some(JSONSchemaPropsOrBool::Schema(schema))) => self.against(schema, value, field),
            (Some(known), _) => match known.get(key) {
                Some(schema) => self.against(schema, value, field),
                None if parent.x_kubernetes_preserve_unknown_fields == Some(true) => {}
                None => self.add(field, format!("unknown field{}", near_miss(key, known.keys().map(String::as_str)))),
            },
            (None, _) => {}
        }
    }
}
