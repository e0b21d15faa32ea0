//! Requests to the management API about single objects of any kind.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::error::DiscoveryError;
use kube::{Api, Client, discovery};
use serde_json::{Value, json};

use super::{Object, Reference};
use crate::api::keys::group;
use crate::api::naming;
use crate::client::{Doing, FIELD_MANAGER, Result};

pub(crate) fn core_resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group::CORE, "v1beta2", kind))
}

/// How to reach a kind, in the version that the API prefers.
pub(super) async fn resource_of(client: &Client, group: &str, kind: &str) -> Result<Option<ApiResource>> {
    if group == group::CORE {
        return Ok(Some(core_resource(kind)));
    }
    match discovery::group(client, group).await {
        Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
        found => {
            let resources = found.doing(|| format!("look up the kind {kind}"))?.resources_by_stability();
            Ok(resources.into_iter().map(|(resource, _)| resource).find(|resource| resource.kind == kind))
        }
    }
}

impl Object {
    pub(crate) async fn fetch(client: &Client, namespace: &str, reference: &Reference) -> Result<Option<Self>> {
        let Reference { group, kind, name } = reference;
        let resource = resource_of(client, group, kind).await?;
        let Some(resource) = resource.filter(|_| naming::is_subdomain(name)) else { return Ok(None) };
        let api = Api::namespaced_with(client.clone(), namespace, &resource);
        let found = api.get_opt(name).await.doing(|| format!("read {kind} {name}"))?;
        Ok(found.map(|found| Self::new(resource, found)))
    }

    /// Every object of a kind in a namespace. None exists of a kind that is not served.
    pub(crate) async fn list(client: &Client, namespace: &str, group: &str, kind: &str) -> Result<Vec<Self>> {
        Self::select(client, namespace, group, kind, &ListParams::default()).await
    }

    pub(crate) async fn select(
        client: &Client,
        namespace: &str,
        group: &str,
        kind: &str,
        which: &ListParams,
    ) -> Result<Vec<Self>> {
        let Some(resource) = resource_of(client, group, kind).await? else { return Ok(Vec::new()) };
        match Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource).list(which).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            found => {
                let found = found.doing(|| format!("list {}", resource.plural))?;
                Ok(found.into_iter().map(|object| Self::new(resource.clone(), object)).collect())
            }
        }
    }

    pub(crate) fn api(&self, client: &Client) -> Api<DynamicObject> {
        match &self.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }

    /// Sends a JSON merge patch.
    pub(crate) async fn merge(&self, client: &Client, patch: &Value) -> Result<()> {
        self.patch(client, patch, PatchParams::apply(FIELD_MANAGER)).await
    }

    /// Fails if [`Self::merge`] would, and changes nothing.
    pub(crate) async fn try_merge(&self, client: &Client, patch: &Value) -> Result<()> {
        self.patch(client, patch, PatchParams::apply(FIELD_MANAGER).dry_run()).await
    }

    /// Writes the fields in which `edited` differs, even within lists. It fails if the spec has changed meanwhile.
    pub(crate) async fn change_to(&self, client: &Client, edited: &Self) -> Result<()> {
        self.change(client, edited, PatchParams::apply(FIELD_MANAGER)).await
    }

    /// Fails if [`Self::change_to`] would, and changes nothing.
    pub(crate) async fn try_change_to(&self, client: &Client, edited: &Self) -> Result<()> {
        self.change(client, edited, PatchParams::apply(FIELD_MANAGER).dry_run()).await
    }

    async fn change(&self, client: &Client, edited: &Self, parameters: PatchParams) -> Result<()> {
        let mut patch = json_patch::diff(&self.fields, &edited.fields);
        patch.0.splice(..0, requiring("/metadata/generation", json!(self.metadata.generation)));
        let patched = self.api(client).patch(self.name(), &parameters, &Patch::<()>::Json(patch)).await;
        patched.map(drop).doing(|| format!("change {self}"))
    }

    /// Makes a condition count as one about an older spec, until its controller has set it again.
    pub(crate) async fn outdate_condition(&self, client: &Client, type_: &str) -> Result<()> {
        let Some(at) = self.conditions.iter().position(|it| it.type_ == type_) else { return Ok(()) };
        // Conditions keep their places, and new ones go to the end.
        let reset = json!({"op": "add", "path": format!("/status/conditions/{at}/observedGeneration"), "value": 0});
        let guard = requiring(&format!("/status/conditions/{at}/type"), type_.into());
        let patch = json_patch::Patch(guard.into_iter().chain(serde_json::from_value(reset).ok()).collect());
        let parameters = PatchParams::apply(FIELD_MANAGER);
        let patched = self.api(client).patch_status(self.name(), &parameters, &Patch::<()>::Json(patch)).await;
        patched.map(drop).doing(|| format!("change the status of {self}"))
    }

    async fn patch(&self, client: &Client, patch: &Value, parameters: PatchParams) -> Result<()> {
        let patched = self.api(client).patch(self.name(), &parameters, &Patch::Merge(patch)).await;
        patched.map(drop).doing(|| format!("change {self}"))
    }
}

fn requiring(path: &str, value: Value) -> Option<json_patch::PatchOperation> {
    serde_json::from_value(json!({"op": "test", "path": path, "value": value})).ok()
}
