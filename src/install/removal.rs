//! Taking capdock out of a cluster that stays.

use std::fmt::Debug;

use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::inventory::{self, Inventory};
use super::{NAMESPACE, crds, namespace};
use crate::api::provider::{Provider, Providers};
use crate::home::error::Doing;
use crate::home::{Result, Settings};
use crate::host::{Progress, wait};
use crate::install;

/// Removes all that [`super::install`] made for a home, and with the CRDs every object of their kinds. What other
/// homes and providers need stays, and so do the CRDs of the providers that are `needed`. The daemon must be down.
pub(crate) async fn remove(
    client: &Client,
    settings: &Settings,
    needed: &[Provider],
    progress: &dyn Progress,
) -> Result<()> {
    let held = held_providers(client, settings).await?;
    // Dropping a finalizer is a write, which no webhook of any provider may hold up.
    try_join_all(held.iter().map(|&provider| remove_webhooks(client, provider))).await?;
    remove_crds(client, held.iter().copied().filter(|provider| !needed.contains(provider)).flat_map(crds::names))
        .await?;
    try_join_all(held.iter().map(|&provider| inventory::forget(client, provider))).await?;

    let left = Inventory::read(client).await?;
    if left.is_empty() {
        remove_crds(client, [inventory::CRD.to_owned()]).await?;
    }
    let others = Provider::ALL.into_iter().filter(|provider| !held.contains(provider));
    let leaders = try_join_all(others.map(|provider| install::leader(client, provider))).await?;
    if left.has_entries_in(NAMESPACE) || leaders.iter().flatten().any(|holder| !holder.starts_with(&settings.id)) {
        return Ok(());
    }
    namespace::remove(client, progress).await
}

/// The providers that a home still answers for. Another home may have taken over some that it chose.
pub(crate) async fn held_providers(client: &Client, settings: &Settings) -> Result<Vec<Provider>> {
    Ok(Inventory::read(client).await?.held_by(&settings.id, settings.providers()))
}

/// Withdraws from the providers that a home had `before` and has no longer. No object is lost.
pub(crate) async fn retire(
    client: &Client,
    settings: &Settings,
    before: Providers,
    progress: &dyn Progress,
) -> Result<()> {
    let held = Inventory::read(client).await?.held_by(&settings.id, before);
    for provider in held.into_iter().filter(|&provider| !settings.providers().contains(provider)) {
        remove_webhooks(client, provider).await?;
        if crds::objects(client, provider.kinds()).await?.is_empty() {
            remove_crds(client, crds::names(provider)).await?;
        } else {
            progress.note(&format!("Kept the CRDs of {provider}, which have objects. This home no longer serves them"));
        }
        inventory::forget(client, provider).await?;
    }
    Ok(())
}

async fn remove_webhooks(client: &Client, provider: Provider) -> Result<()> {
    delete::<MutatingWebhookConfiguration>(client, provider.object_name()).await?;
    delete::<ValidatingWebhookConfiguration>(client, provider.object_name()).await.map(drop)
}

/// Removes those of `names` that capdock installed.
async fn remove_crds(client: &Client, names: impl IntoIterator<Item = String>) -> Result<()> {
    let installed = crds::installed(client).await?;
    let ours = names.into_iter().filter(|name| installed.get(name).is_some_and(Option::is_some));
    try_join_all(ours.map(|name| remove_crd(client, name))).await.map(drop)
}

async fn remove_crd(client: &Client, name: String) -> Result<()> {
    let Some(crd) = delete::<CustomResourceDefinition>(client, &name).await? else { return Ok(()) };
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let is_gone = async || match crds.get_metadata_opt(&name).await.doing(format!("read the CRD {name}"))? {
        Some(_) => release_objects(client, &crd).await.map(|()| false),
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

/// Returns the object if it has yet to go.
pub(super) async fn delete<K>(client: &Client, name: &str) -> Result<Option<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    match Api::<K>::all(client.clone()).delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        other => other.map(|answer| answer.left()).doing(format!("delete {} {name}", K::kind(&()))),
    }
}
