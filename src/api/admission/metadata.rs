//! Names, labels, annotations and selectors.

use kube::core::ObjectMeta;

use super::Field;
use crate::api::common::{ContractVersionedObjectReference, StringMap, TemplateMeta};
use crate::api::keys::label;
use crate::api::naming::{is_label_value, is_qualified};
use crate::api::selector::LabelSelector;

const WORD: &str = "at most 63 letters and digits, with '-', '_' or '.' between them";

pub(super) fn name(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

pub(super) fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(super) fn label_with_cluster(metadata: &mut ObjectMeta, cluster: &str) {
    metadata.labels.get_or_insert_default().insert(label::CLUSTER_NAME.to_owned(), cluster.to_owned());
}

/// For a kind whose name goes into the labels of other objects.
pub(super) fn validate_name(metadata: &ObjectMeta, at: &Field<'_>) {
    at.field("metadata.name").require(is_label_value(name(metadata)), "must be at most 63 characters long");
}

/// Only the schemas of older versions let a partial reference through.
pub(super) fn validate_reference(reference: &ContractVersionedObjectReference, at: &Field<'_>) {
    at.field("apiGroup")
        .require(!reference.api_group.is_empty(), "is needed; in v1beta1 it is the start of apiVersion");
    at.field("kind").require(!reference.kind.is_empty(), "is needed");
    at.field("name").require(!reference.name.is_empty(), "is needed");
}

/// A template that has moved to the `Dev*` kinds keeps its names, and may be applied over a cluster that it made before.
pub(super) fn validate_kept_kind(
    new: &ContractVersionedObjectReference,
    old: &ContractVersionedObjectReference,
    at: &Field<'_>,
) {
    let twin = old.kind.strip_prefix("Docker").map(|rest| format!("Dev{rest}"));
    if twin.as_ref() == Some(&new.kind) && (&new.api_group, &new.name) == (&old.api_group, &old.name) {
        at.field("kind").refuse(format!(
            "would replace the cluster's machines: keep {}, as `capdock generate cluster --kubeconfig FILE` does, or \
             give the {} another name",
            old.kind, new.kind
        ));
    }
}

pub(super) fn validate_template(metadata: &TemplateMeta, at: &Field<'_>) {
    validate_labels(&metadata.labels, &at.field("metadata.labels"));
    for key in metadata.annotations.keys() {
        validate_key(&key.to_lowercase(), &at.field("metadata.annotations"));
    }
}

pub(super) fn validate_selector(selector: &LabelSelector, at: &Field<'_>) {
    if let Some(labels) = &selector.match_labels {
        validate_labels(labels, &at.field("matchLabels"));
    }
    for (expression, at) in at.each("matchExpressions", selector.match_expressions.as_deref().unwrap_or_default()) {
        let values = expression.values.as_deref().unwrap_or_default();
        validate_key(&expression.key, &at.field("key"));
        for (value, at) in at.each("values", values) {
            validate_value(value, &at);
        }
        match expression.operator.as_str() {
            "In" | "NotIn" => at.field("values").require(!values.is_empty(), "are needed with In and NotIn"),
            "Exists" | "DoesNotExist" => at.field("values").require(values.is_empty(), "go only with In and NotIn"),
            _ => at.field("operator").refuse("must be In, NotIn, Exists or DoesNotExist"),
        }
    }
}

pub(super) fn validate_key(key: &str, at: &Field<'_>) {
    if !is_qualified(key) {
        at.refuse(format!("the key {key:?} must be {WORD}, perhaps after a domain name and '/'"));
    }
}

fn validate_value(value: &str, at: &Field<'_>) {
    if !is_label_value(value) {
        at.refuse(format!("the value {value:?} must be {WORD}"));
    }
}

fn validate_labels(labels: &StringMap, at: &Field<'_>) {
    for (key, value) in labels {
        validate_key(key, at);
        validate_value(value, at);
    }
}
