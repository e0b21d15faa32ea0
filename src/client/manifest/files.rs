//! From files to objects, which can still say where they were written.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::Deserialize;
use serde_json::Value;

use crate::api::admission::FieldError;
use crate::client::input::{self, Document, Origin, Source};
use crate::client::version;
use crate::object::{Dynamic, Object};
use crate::render::yaml;

/// Where each object of some files stands.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origins(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    /// The namespace as it was written.
    namespace: Option<String>,
    title: String,
    origin: Origin,
    /// Its version was written with no patch.
    is_release: bool,
}

/// The objects in the order in which they were written.
pub(crate) fn read(sources: Vec<Source>) -> Result<(Vec<Dynamic>, Origins), input::Error> {
    let mut documents = input::documents(sources)?;
    // A server-side apply would refuse a key with no value, which `kubectl apply` leaves out.
    documents.iter_mut().for_each(|document| yaml::drop_nulls(&mut document.value));
    let releases: Vec<_> = documents.iter_mut().map(|document| complete_version(&mut document.value)).collect();
    input::check(&documents)?;
    let objects = documents.iter().map(read_object).collect::<Result<Vec<_>, _>>()?;
    let entries = objects.iter().zip(documents).zip(releases).map(|((object, Document { origin, .. }), is_release)| {
        Entry { namespace: object.metadata.namespace.clone(), title: object.to_string(), origin, is_release }
    });
    let origins = Origins(entries.collect());
    Ok((objects, origins))
}

impl Origins {
    fn entry(&self, object: &Dynamic) -> Option<&Entry> {
        let title = object.to_string();
        let namesakes = || self.0.iter().rev().filter(|entry| entry.title == title);
        let written_in = |namespace: Option<&str>| namesakes().find(|entry| entry.namespace.as_deref() == namespace);
        written_in(Some(object.namespace())).or_else(|| written_in(None))
    }

    /// Where a field of one of the objects was written, and the object.
    pub(crate) fn locate(&self, object: &Dynamic, field: &str) -> String {
        self.entry(object).map_or_else(|| object.to_string(), |entry| format!("{}: {object}", entry.origin.of(field)))
    }

    /// Whether the patch of the object's Kubernetes version is capdock's choice.
    pub(crate) fn gives_only_a_release(&self, object: &Dynamic) -> bool {
        self.entry(object).is_some_and(|entry| entry.is_release)
    }

    /// The line that tells the user of a mistake in one of the objects.
    pub(crate) fn blame(&self, object: &Dynamic, FieldError { field, message }: &FieldError) -> String {
        match field.as_str() {
            "" => format!("{}: {message}", self.locate(object, "")),
            _ => format!("{}: {field}: {message}", self.locate(object, &by_position(object, field))),
        }
    }
}

/// Rules name the item of a list, as in `spec.patches[dns]`, and a file only knows its position.
fn by_position(object: &Dynamic, field: &str) -> String {
    let mut at = &object.body;
    let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty()).map(|step| {
        let named = |item: &Value| item["name"] == step || item["name"].is_null() && item["class"] == step;
        let position = at.as_array().and_then(|items| step.parse().ok().or_else(|| items.iter().position(named)));
        at = position.map_or(&at[step], |position| &at[position]);
        position.map_or(step.to_owned(), |position| position.to_string())
    });
    steps.collect::<Vec<_>>().join(".")
}

/// Gives `1.34` its patch, also where YAML has read it as a number. Says whether it did.
fn complete_version(document: &mut Value) -> bool {
    let pointer = document["kind"].as_str().and_then(version::pointer);
    let Some(value) = pointer.and_then(|pointer| document.pointer_mut(pointer)) else { return false };
    let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    version::complete(&written).map(|full| *value = full.into()).is_ok() && version::is_release(&written)
}

fn read_object(Document { value, origin }: &Document) -> Result<Dynamic, input::Error> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| value[field].as_str().unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let invalid = |error| input::Error::Mistakes(vec![format!("{}: {kind}: metadata: {error}", origin.of("metadata"))]);
    let mut object = DynamicObject::deserialize(value).map_err(invalid)?;
    // What `kubectl get -o yaml` adds belongs to the object that was read, not to the one that is wanted.
    let metadata = &mut object.metadata;
    if metadata.uid.take().is_some() {
        metadata.owner_references = None;
    }
    (metadata.resource_version, metadata.managed_fields) = (None, None);
    metadata.namespace.take_if(|namespace| namespace.is_empty());
    Ok(Dynamic::new(resource, object))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_found_in_its_namespace_and_in_the_item_that_it_names() {
        let thing = |namespace| {
            format!(
                "apiVersion: a/v1\nkind: Thing\nmetadata: {{name: t{namespace}}}\nspec:\n  parts:\n  - name: a\n  - name: b\n"
            )
        };
        let text = [thing(""), thing(", namespace: team")].join("---\n");
        let (objects, origins) = read(vec![Source::new("t.yaml", &text)]).unwrap();
        let refusal = FieldError { field: "spec.parts[b].name".into(), message: "no".into() };
        let lines: Vec<_> = objects.iter().map(|object| origins.blame(object, &refusal)).collect();
        let expected = ["t.yaml:7, document 1", "t.yaml:15, document 2"];
        assert_eq!(lines, expected.map(|place| format!("{place}: Thing t: spec.parts[b].name: no")));
    }

    #[test]
    fn a_key_with_no_value_is_left_out_and_a_list_may_have_no_items() {
        let text = "apiVersion: a/v1\nkind: Thing\nmetadata: {name: t, labels: {a: }}\nspec:\n  parts:\n  - {name: a, size: }\n  none:\n\
                    ---\nkind: List\nitems:\n";
        let (objects, _) = read(vec![Source::new("t.yaml", text)]).unwrap();
        let fields: Vec<_> = objects.iter().map(|object| &object.body).collect();
        assert_eq!(fields, [&serde_json::json!({"spec": {"parts": [{"name": "a"}]}})]);
    }
}
