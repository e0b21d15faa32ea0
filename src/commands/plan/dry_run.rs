//! What one object of the files would be once applied, by a dry run.
//!
//! Who has applied an object decides which fields go when a file drops them. So the trial takes the way that was
//! taken before: a server-side apply in the same name, or the merge patch of a plain `kubectl apply`.

use std::sync::LazyLock;

use kube::Client;
use kube::api::{Patch, PatchParams};
use regex::Regex;
use serde_json::{Value, json};

use super::{Edit, admit};
use crate::api::admission::{FieldError, Related};
use crate::api::core::Cluster;
use crate::api::host::HostOptions;
use crate::api::keys::annotation::LAST_APPLIED;
use crate::api::keys::label;
use crate::api::record::Record;
use crate::client::manifest::has_network_label;
use crate::client::request::Requests;
use crate::client::{FIELD_MANAGER, Result, submit};
use crate::object::{Dynamic, Object};
use crate::render::regex;
use crate::topology;

/// `classes` holds those that the files bring, against which the API server cannot yet hold a Cluster.
pub(super) async fn run(client: &Client, object: &Dynamic, classes: &Related) -> Result<Result<Edit, Vec<FieldError>>> {
    let live = object.find_in(client).await?;
    let before = live.as_ref().map(Dynamic::stored).transpose()?;
    let object = &keeping_what_up_added(object.clone(), live.as_ref());

    let answer = match dry_run(client, object, live.as_ref()).await {
        // Its namespace does not exist yet.
        Err(error) if error.refusal() == Some(404) => admit::judge(object, None, classes)?,
        answer => answer?,
    };
    let brings_class = || {
        object.typed().is_ok_and(|it: crate::api::core::Cluster| classes.classes.iter().any(|class| it.is_of(class)))
    };
    let answer = match answer {
        Err(refusals) if refusals.iter().all(|it| it.field.starts_with("spec.topology")) && brings_class() => {
            let mut merged = live.as_ref().map_or(json!({}), Dynamic::to_json);
            json_patch::merge(&mut merged, &object.to_json());
            admit::judge(&object.rewritten(&merged)?, before.as_ref(), classes)?
        }
        answer => answer,
    };
    Ok(match answer {
        Ok(after) => Ok(Edit { before, after: Some(after.stored()?) }),
        Err(refusals) => Err(refusals),
    })
}

/// `up` has added the label for capdock's pod network and the record of the host options, and would keep them.
fn keeping_what_up_added(mut object: Dynamic, live: Option<&Dynamic>) -> Dynamic {
    let has_builtin = live.is_some_and(|live| live.label(label::CNI) == Some(label::CNI_BUILTIN));
    if has_builtin && object.is_a::<Cluster>() && !has_network_label(&object) {
        object.metadata.labels.get_or_insert_default().insert(label::CNI.into(), label::CNI_BUILTIN.into());
    }
    if let Some(options) = live.and_then(|live| live.annotation(HostOptions::ANNOTATION)) {
        let annotations = object.metadata.annotations.get_or_insert_default();
        annotations.entry(HostOptions::ANNOTATION.into()).or_insert_with(|| options.into());
    }
    object
}

async fn dry_run(client: &Client, object: &Dynamic, live: Option<&Dynamic>) -> Result<submit::Answer> {
    let (patch, parameters) = match live.map(|live| (live, applier(live))) {
        // A refusal of a merge patch would bring the stored Secret along.
        Some((live, None)) if object.kind() != "Secret" => {
            let last = live.annotation(LAST_APPLIED).and_then(|text| serde_json::from_str::<Value>(text).ok());
            let mut patch = object.to_json();
            if let Some(last) = last.filter(|last| last["apiVersion"] == patch["apiVersion"]) {
                mark_dropped(&last, &mut patch);
            }
            (Patch::Merge(patch), PatchParams::default())
        }
        found => {
            let manager = found.and_then(|(_, applier)| applier).unwrap_or(FIELD_MANAGER);
            (Patch::Apply(object.to_json()), PatchParams::apply(manager).force().validation_strict())
        }
    };
    let answer = submit::send(client, object, &patch, parameters.dry_run()).await?;
    Ok(answer.map_err(|refusals| refusals.into_iter().map(without_object).collect()))
}

/// The API server quotes all of an object whose merge patch it refuses, with what only the stored one had.
fn without_object(refusal: FieldError) -> FieldError {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| regex(r#"^Invalid value: "(?:\\.|[^"\\])*": "#));
    match refusal.field.as_str() {
        "patch" => FieldError { field: String::new(), message: QUOTED.replace(&refusal.message, "").into_owned() },
        _ => refusal,
    }
}

/// Who has last applied the object server-side. A topology does not count: it is not the user.
fn applier(live: &Dynamic) -> Option<&str> {
    let entries = live.metadata.managed_fields.iter().flatten().filter(|entry| {
        entry.operation.as_deref() == Some("Apply")
            && entry.subresource.is_none()
            && entry.manager.as_deref() != Some(topology::MANAGER)
    });
    entries.max_by_key(|entry| entry.time.as_ref().map(|time| time.0))?.manager.as_deref()
}

/// Gives a merge patch a null for each field that was applied last time, and is not now.
fn mark_dropped(last: &Value, patch: &mut Value) {
    let (Value::Object(last), Value::Object(patch)) = (last, patch) else { return };
    for (key, was) in last {
        match patch.get_mut(key) {
            Some(is) => mark_dropped(was, is),
            // Others add to these two, and kubectl records them even when they are empty.
            None if key == "labels" || key == "annotations" => mark_dropped(was, patch.entry(key).or_insert(json!({}))),
            None => drop(patch.insert(key.clone(), Value::Null)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_kubectl_applied_last_time_and_the_file_drops_is_removed() {
        let last = json!({"metadata": {"labels": {"a": "1"}}, "spec": {"paused": true, "list": [1, 2]}});
        let mut patch = json!({"metadata": {}, "spec": {"list": [1]}});
        mark_dropped(&last, &mut patch);
        assert_eq!(patch, json!({"metadata": {"labels": {"a": null}}, "spec": {"paused": null, "list": [1]}}));
    }

    #[test]
    fn a_refusal_keeps_its_cause_and_loses_the_object() {
        let message = r#"Invalid value: "{\"data\":{\"a\":\"hunter2\"}}": unknown field "b""#.to_owned();
        assert_eq!(without_object(FieldError { field: "patch".into(), message }).message, r#"unknown field "b""#);
    }
}
