//! Taking capdock out of a cluster that stays.

use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{NAMESPACE, crds};
use crate::api::share::Share;
use crate::management::error::Doing;
use crate::management::{Result, wait};

/// Removes all that [`super::install`] made, and with the CRDs every object of their kinds. The daemon must be down.
pub(in crate::management) async fn remove(client: &Client) -> Result<()> {
    for name in Share::ALL.map(Share::object_name) {
        delete::<MutatingWebhookConfiguration>(client, name).await?;
        delete::<ValidatingWebhookConfiguration>(client, name).await?;
    }

    let ours = crds::installed(client).await?.into_iter().filter_map(|(name, digest)| digest.map(|_| name));
    try_join_all(ours.map(|name| remove_crd(client, name))).await?;

    // A namespace that is still going would refuse the next `init`.
    delete::<Namespace>(client, NAMESPACE).await?;
    let namespaces = Api::<Namespace>::all(client.clone());
    let is_gone = async || Ok(namespaces.get_opt(NAMESPACE).await.doing("read the namespace")?.is_none());
    wait::until(&format!("the namespace {NAMESPACE} to go"), wait::PATIENCE, is_gone).await
}

async fn remove_crd(client: &Client, name: String) -> Result<()> {
    delete::<CustomResourceDefinition>(client, &name).await?;
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let is_gone = async || match crds.get_opt(&name).await.doing(format!("read the CRD {name}"))? {
        Some(crd) => release_objects(client, &crd).await.map(|()| false),
        None => Ok(true),
    };
    wait::until(&format!("the CRD {name} to go"), wait::PATIENCE, is_gone).await
}

/// Drops the finalizers that no controller is left to drop.
async fn release_objects(client: &Client, crd: &CustomResourceDefinition) -> Result<()> {
    let Some(version) = crd.spec.versions.iter().find(|version| version.storage) else { return Ok(()) };
    let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural);
    let release = async {
        let objects = Api::<DynamicObject>::all_with(client.clone(), &resource).list(&ListParams::default()).await?;
        for object in objects.iter().filter(|object| !object.finalizers().is_empty()) {
            let api = Api::<DynamicObject>::namespaced_with(
                client.clone(),
                &object.namespace().unwrap_or_default(),
                &resource,
            );
            let patch = Patch::Merge(json!({"metadata": {"finalizers": null}}));
            api.patch(&object.name_any(), &PatchParams::default(), &patch).await?;
        }
        Ok(())
    };
    match release.await {
        // Either the object has gone, or the API server still calls the webhooks. The caller comes back.
        Err(kube::Error::Api(status)) if status.is_not_found() || status.code >= 500 => Ok(()),
        other => other.doing(format!("remove finalizers from {}", resource.plural)),
    }
}

async fn delete<K>(client: &Client, name: &str) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    match Api::<K>::all(client.clone()).delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop).doing(format!("delete {} {name}", K::kind(&()))),
    }
}
