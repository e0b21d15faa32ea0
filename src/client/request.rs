//! Requests to the management API about objects of any kind.

use std::fmt::Display;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, Preconditions,
};
use kube::error::DiscoveryError;
use kube::{Api, Client, discovery};
use serde_json::{Value, json};

use super::{Doing, Error, FIELD_MANAGER, Result};
use crate::api::keys::group;
use crate::api::{self, naming};
use crate::object::{Dynamic, Kind, Object, Reference, patch};

/// How to reach a kind, in the version that the API prefers.
pub(super) async fn resource_of(client: &Client, group: &str, kind: &str) -> Result<Option<ApiResource>> {
    if group == group::CORE {
        return Ok(Some(ApiResource::from_gvk(&GroupVersionKind::gvk(group, api::VERSION, kind))));
    }
    match discovery::group(client, group).await {
        Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
        found => {
            let resources = found.doing(format!("look up the kind {kind}"))?.resources_by_stability();
            Ok(resources.into_iter().map(|(resource, _)| resource).find(|resource| resource.kind == kind))
        }
    }
}

pub(crate) async fn fetch(client: &Client, namespace: &str, reference: &Reference) -> Result<Option<Dynamic>> {
    let Reference { api_group, kind, name } = reference;
    let resource = resource_of(client, api_group, kind).await?;
    let Some(resource) = resource.filter(|_| naming::is_subdomain(name)) else { return Ok(None) };
    let found = api(client, Some(namespace), &resource).get_opt(name).await.doing(format!("read {kind} {name}"))?;
    Ok(found.map(|found| Dynamic::new(resource, found)))
}

/// The objects of a kind in one namespace or in all. `None` if the kind is not served.
pub(crate) async fn select(
    client: &Client,
    namespace: Option<&str>,
    resource: &ApiResource,
    which: &ListParams,
) -> Result<Option<Vec<Dynamic>>> {
    match api(client, namespace, resource).list(which).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        found => {
            let found = found.doing(format!("list {}", resource.plural))?;
            Ok(Some(found.into_iter().map(|object| Dynamic::new(resource.clone(), object)).collect()))
        }
    }
}

/// Like [`select`], in the version that the API prefers. No object exists of a kind that is not served.
pub(crate) async fn select_kind(
    client: &Client,
    namespace: &str,
    (group, kind): (&str, &str),
    which: &ListParams,
) -> Result<Vec<Dynamic>> {
    let Some(resource) = resource_of(client, group, kind).await? else { return Ok(Vec::new()) };
    Ok(select(client, Some(namespace), &resource, which).await?.unwrap_or_default())
}

/// All objects of a kind, without their bodies. A kind that is not served is an error.
pub(crate) async fn list_metadata(
    client: &Client,
    namespace: Option<&str>,
    resource: &ApiResource,
) -> Result<Vec<Dynamic>> {
    let found = api(client, namespace, resource).list_metadata(&ListParams::default()).await;
    let found = found.doing(format!("list {}", resource.plural))?;
    let object = |metadata| Dynamic { resource: resource.clone(), metadata, body: json!({}) };
    Ok(found.into_iter().map(|found| object(found.metadata)).collect())
}

/// All objects of one of capdock's kinds, in one namespace or in all. A kind that is not served is an error.
pub(crate) async fn list<K: Kind>(client: &Client, namespace: Option<&str>) -> Result<Vec<K>> {
    Ok(list_dynamic(client, namespace, K::api_resource()).await?.iter().filter_map(Dynamic::read).collect())
}

/// Like [`list`], with the objects that do not fit their type too.
pub(crate) async fn list_dynamic(
    client: &Client,
    namespace: Option<&str>,
    resource: ApiResource,
) -> Result<Vec<Dynamic>> {
    let found = select(client, namespace, &resource, &ListParams::default()).await?;
    found.ok_or(Error::UnknownKind { kind: resource.kind, api: resource.api_version })
}

/// Like [`list`], but no object exists of a kind that is not served.
pub(crate) async fn list_if_served<K: Kind>(client: &Client, namespace: Option<&str>) -> Result<Vec<K>> {
    match list(client, namespace).await {
        Err(Error::UnknownKind { .. }) => Ok(Vec::new()),
        listed => listed,
    }
}

/// The requests about a kind, in one namespace or in all.
pub(crate) fn api(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

/// The requests about one object.
pub(crate) trait Requests: Object + Display {
    fn api(&self, client: &Client) -> Api<DynamicObject> {
        api(client, self.metadata().namespace.as_deref(), &self.resource())
    }

    /// The object of this kind and name in the client's API, whichever API this one is from.
    async fn find_in(&self, client: &Client) -> Result<Option<Dynamic>> {
        let found = self.api(client).get_opt(self.name()).await.doing(format!("read {self}"))?;
        Ok(found.map(|found| Dynamic::new(self.resource(), found)))
    }

    /// Deletes this very object, and never a later one of its name. Says whether it was still there.
    async fn delete(&self, client: &Client) -> Result<bool> {
        let this_one = Preconditions { uid: self.metadata().uid.clone(), resource_version: None };
        match self.api(client).delete(self.name(), &DeleteParams::background().preconditions(this_one)).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(false),
            outcome => Ok(outcome.map(|_| true).doing(format!("delete {self}"))?),
        }
    }

    /// Sends a JSON merge patch.
    async fn merge(&self, client: &Client, patch: &Value) -> Result<()> {
        send(client, self, Patch::Merge(patch), PatchParams::apply(FIELD_MANAGER)).await
    }

    /// Fails if [`Self::merge`] would, and changes nothing.
    async fn try_merge(&self, client: &Client, patch: &Value) -> Result<()> {
        send(client, self, Patch::Merge(patch), PatchParams::apply(FIELD_MANAGER).dry_run()).await
    }

    /// Writes the fields in which `edited` differs, even within lists. It fails if the spec has changed meanwhile.
    async fn change_to(&self, client: &Client, edited: &Self) -> Result<()> {
        send(client, self, difference(client, self, edited).await?, PatchParams::apply(FIELD_MANAGER)).await
    }

    /// Fails if [`Self::change_to`] would, and changes nothing.
    async fn try_change_to(&self, client: &Client, edited: &Self) -> Result<()> {
        send(client, self, difference(client, self, edited).await?, PatchParams::apply(FIELD_MANAGER).dry_run()).await
    }
}

impl<O: Object + Display> Requests for O {}

/// Makes a condition count as one about an older spec, until its controller has set it again.
pub(crate) async fn outdate_condition(client: &Client, object: &Dynamic, type_: &str) -> Result<()> {
    let Some(at) = object.conditions().iter().position(|it| it.type_ == type_) else { return Ok(()) };
    // Conditions keep their places, and new ones go to the end.
    let reset = json!({"op": "add", "path": format!("/status/conditions/{at}/observedGeneration"), "value": 0});
    let guard = requiring(&format!("/status/conditions/{at}/type"), type_.into());
    let patch = json_patch::Patch(guard.into_iter().chain(serde_json::from_value(reset).ok()).collect());
    let parameters = PatchParams::apply(FIELD_MANAGER);
    let patched = object.api(client).patch_status(object.name(), &parameters, &Patch::<()>::Json(patch)).await;
    Ok(patched.map(drop).doing(format!("change the status of {object}"))?)
}

async fn send(client: &Client, object: &impl Requests, patch: Patch<&Value>, parameters: PatchParams) -> Result<()> {
    let patched = object.api(client).patch(object.name(), &parameters, &patch).await;
    Ok(patched.map(drop).doing(format!("change {object}"))?)
}

async fn difference<O: Requests>(client: &Client, before: &O, after: &O) -> Result<Patch<&'static Value>> {
    let stored = before.find_in(client).await?.map(|found| found.to_json()).unwrap_or_default();
    let changes = json_patch::diff(&before.encode()?, &after.encode()?).0;
    let guard = requiring("/metadata/generation", json!(before.metadata().generation));
    let changes = changes.into_iter().flat_map(|change| patch::sparing(&stored, change));
    Ok(Patch::Json(json_patch::Patch(guard.into_iter().chain(changes).collect())))
}

fn requiring(path: &str, value: Value) -> Option<json_patch::PatchOperation> {
    serde_json::from_value(json!({"op": "test", "path": path, "value": value})).ok()
}
