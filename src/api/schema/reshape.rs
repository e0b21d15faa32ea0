//! Turning a schema into that of an older version, and using it to tell "empty" from "unset".

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde_json::Value;

use super::Schema;

/// A field that has been taken out of its object.
pub(in crate::api) struct Extracted {
    pub(in crate::api) schema: Schema,
    pub(in crate::api) required: bool,
}

impl Schema {
    /// Removes the field at a dotted path, and the objects that this leaves without any.
    pub(in crate::api) fn take(&mut self, path: &str) -> Option<Extracted> {
        take(&mut self.0, path)
    }

    /// Adds a field at a dotted path, and the objects on the way to it.
    pub(in crate::api) fn put(&mut self, path: &str, member: Extracted) {
        let (parents, name) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = parents.split_terminator('.').fold(&mut *self.0, |object, step| {
            object.properties.get_or_insert_default().entry(step.to_owned()).or_insert_with(|| *Self::object().0)
        });
        parent.properties.get_or_insert_default().insert(name.to_owned(), *member.schema.0);
        if member.required {
            parent.required.get_or_insert_default().push(name.to_owned());
        }
    }

    /// A list of named objects, as a map from their names.
    pub(in crate::api) fn into_map_by_name(self) -> Self {
        let Some(JSONSchemaPropsOrArray::Schema(mut item)) = self.0.items else { return Self::object() };
        take(&mut item, "name");
        Self::map_of(Self(item))
    }

    pub(in crate::api) fn requiring_nothing(self) -> Self {
        self.with(|it| it.required = None)
    }

    /// Accepts the empty values with which older clients say "unset". It also loses its descriptions, which would
    /// double the size of a CRD, and its CEL rules, which name fields.
    pub(in crate::api) fn loosened(mut self) -> Self {
        loosen(&mut self.0);
        self
    }

    /// Removes from `value` the empty fields that this schema has no use for.
    pub(in crate::api) fn drop_unset(&self, value: &mut Value) {
        drop_unset(&self.0, value);
    }
}

fn take(object: &mut JSONSchemaProps, path: &str) -> Option<Extracted> {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let fields = object.properties.as_mut()?;
    if let Some(rest) = rest {
        let inner = fields.get_mut(name)?;
        let member = take(inner, rest)?;
        if inner.properties.as_ref().is_some_and(|left| left.is_empty()) {
            take(object, name);
        }
        return Some(member);
    }
    let schema = Schema(Box::new(fields.remove(name)?));
    let required = object.required.iter().flatten().any(|other| other == name);
    object.required.iter_mut().for_each(|names| names.retain(|other| other != name));
    Some(Extracted { schema, required })
}

fn loosen(schema: &mut JSONSchemaProps) {
    (schema.min_properties, schema.min_items, schema.min_length) = (None, None, None);
    (schema.description, schema.x_kubernetes_validations) = (None, None);
    schema.minimum = schema.minimum.map(|minimum| if minimum == 1.0 { 0.0 } else { minimum });
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(loosen);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        loosen(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        loosen(value);
    }
}

fn drop_unset(schema: &JSONSchemaProps, value: &mut Value) {
    match (value, &schema.properties, &schema.items) {
        (Value::Object(fields), Some(schemas), _) => fields.retain(|name, field| {
            let Some(inner) = schemas.get(name) else { return true };
            drop_unset(inner, field);
            !means_unset(inner, field, schema.required.iter().flatten().any(|required| required == name))
        }),
        (Value::Array(items), _, Some(JSONSchemaPropsOrArray::Schema(inner))) => {
            items.iter_mut().for_each(|item| drop_unset(inner, item));
        }
        _ => {}
    }
}

fn means_unset(schema: &JSONSchemaProps, value: &Value, required: bool) -> bool {
    match value {
        _ if schema.x_kubernetes_preserve_unknown_fields == Some(true) => false,
        Value::Object(fields) => fields.is_empty() && (schema.min_properties.is_some() || schema.required.is_some()),
        Value::Array(items) => items.is_empty() && schema.min_items > Some(0),
        Value::String(text) => text.is_empty() && !required && schema.min_length != Some(0),
        Value::Number(number) => number.as_i64() == Some(0) && schema.minimum > Some(0.0),
        Value::Bool(_) | Value::Null => false,
    }
}
