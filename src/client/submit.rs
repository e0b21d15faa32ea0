//! Handing the objects of a user's files to the API server, in earnest or as a trial.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::core::{GroupVersion, Status};
use kube::discovery::{self, ApiGroup, Scope};
use serde_json::Value;

use super::manifest::{self, Origins};
use super::{Doing, Error, FIELD_MANAGER, Result, input};
use crate::api::admission::FieldError;
use crate::client::request::Requests;
use crate::host::bounded::try_join_all;
use crate::object::{Dynamic, Object, Verbatim};

/// Server-side apply reports a field that it cannot place as an internal error.
const UNPLACEABLE: &str = "failed to create typed patch object";

/// The object as the API server has it after a server-side apply, or what it objects to.
pub(crate) type Answer = Result<Dynamic, Vec<FieldError>>;

pub(crate) async fn apply(client: &Client, object: &Dynamic) -> Result<Answer> {
    send(client, object, &Patch::Apply(object.to_json()), parameters()).await
}

/// What [`apply`] would answer. Nothing is written.
pub(crate) async fn dry_run(client: &Client, object: &Dynamic) -> Result<Answer> {
    send(client, object, &Patch::Apply(object.to_json()), parameters().dry_run()).await
}

fn parameters() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER).force().validation_strict()
}

pub(crate) async fn send(
    client: &Client,
    object: &Dynamic,
    patch: &Patch<Value>,
    parameters: PatchParams,
) -> Result<Answer> {
    let api = object.api(client);
    let sent = match patch {
        Patch::Apply(intent) => api.patch(object.name(), &parameters, &Patch::Apply(Verbatim(intent))).await,
        other => api.patch(object.name(), &parameters, other).await,
    };
    let answer = |written: DynamicObject| Ok(Dynamic::new(object.resource.clone(), written));
    match sent {
        Err(kube::Error::Api(status)) if status.is_invalid() || status.message.starts_with(UNPLACEABLE) => {
            Ok(Err(objections(&status)))
        }
        other => Ok(other.map(answer).doing(format!("apply {object}"))?),
    }
}

/// One for each field that the API server objects to.
fn objections(status: &Status) -> Vec<FieldError> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let mut causes: Vec<_> = causes.map(|cause| (cause.field.as_str(), cause.message.as_str())).collect();
    if causes.is_empty() {
        let said = status.message.split_once("): .").and_then(|(_, said)| said.split_once(": "));
        causes.push(said.unwrap_or(("", &status.message)));
    }
    let refusal = |(field, message): (&str, &str)| FieldError {
        field: field.replace("<nil>", ""),
        // What follows is Go's dump of the value, which may be a Secret's.
        message: message.split(", got &").next().unwrap_or(message).into(),
    };
    causes.into_iter().map(refusal).collect()
}

/// Each line begins with the place of its mistake.
pub(crate) fn mistakes(lines: Vec<String>) -> Error {
    manifest::Error::from(input::Error::Mistakes(lines)).into()
}

/// Fails with these lines, if there are any.
pub(crate) fn refuse(lines: Vec<String>) -> Result<()> {
    if lines.is_empty() { Ok(()) } else { Err(mistakes(lines)) }
}

/// Replaces each guessed plural by the real one, and takes the namespace from kinds that have none.
pub(crate) async fn resolve_kinds(client: &Client, objects: Vec<&mut Dynamic>, origins: &Origins) -> Result<()> {
    let wanted: BTreeSet<_> =
        objects.iter().map(|it| (it.resource.group.clone(), it.resource.version.clone())).collect();
    let lookups = wanted.into_iter().map(async |(group, version)| {
        let api = GroupVersion::gv(&group, &version);
        match discovery::pinned_group(client, &api).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok((api.api_version(), None)),
            found => Ok::<_, Error>((api.api_version(), Some(found.doing(format!("look up {}", api.api_version()))?))),
        }
    });
    let served: BTreeMap<String, Option<ApiGroup>> = try_join_all(lookups).await?.into_iter().collect();

    let mut unknown = Vec::new();
    for object in objects {
        let api = object.resource.api_version.clone();
        let Some(Some(group)) = served.get(&api) else {
            let place = origins.locate(object, "apiVersion");
            unknown.push(format!("{place}: apiVersion: {api} is not served; correct it, or install its provider"));
            continue;
        };
        let Some((resource, capabilities)) = group.recommended_kind(object.kind()) else {
            let kinds = group.recommended_resources();
            let hint = input::near_miss(object.kind(), kinds.iter().map(|(resource, _)| resource.kind.as_str()));
            let place = origins.locate(object, "kind");
            unknown.push(format!("{place}: kind: the management API has no such kind in {api}{hint}"));
            continue;
        };
        object.resource = resource;
        if capabilities.scope == Scope::Cluster {
            object.metadata.namespace = None;
        }
    }
    refuse(unknown)
}
