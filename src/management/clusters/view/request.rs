//! Requests to the management API about single objects of any kind.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::error::DiscoveryError;
use kube::{Api, Client, discovery};
use serde_json::Value;

use super::{Object, Reference};
use crate::api::naming;
use crate::management::clusters::{Doing, FIELD_MANAGER, Result};

pub(super) const CORE_GROUP: &str = "cluster.x-k8s.io";

pub(crate) fn core_resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(CORE_GROUP, "v1beta2", kind))
}

/// How to reach a kind, in the version that the API prefers.
pub(super) async fn resource_of(client: &Client, group: &str, kind: &str) -> Result<Option<ApiResource>> {
    if group == CORE_GROUP {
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

    async fn patch(&self, client: &Client, patch: &Value, parameters: PatchParams) -> Result<()> {
        let patched = self.api(client).patch(self.name(), &parameters, &Patch::Merge(patch)).await;
        patched.map(drop).doing(|| format!("change {self}"))
    }
}
