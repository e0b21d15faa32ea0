//! Installing the CRDs.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use jiff::{SignedDuration, Timestamp};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{FIELD_MANAGER, inventory, none_if_unserved};
use crate::api::Served;
use crate::api::provider::Provider;
use crate::home::Result;
use crate::home::error::Doing;
use crate::host::{digest, wait};

/// Marks a CRD as capdock's, and spares a repeated `init` from sending a large schema that has not changed.
const DIGEST: &str = "capdock/digest";

/// How long the API server takes a CRD for newly established.
const NEW_FOR: SignedDuration = SignedDuration::from_secs(5);

const CREATED_BY_CONTROLLERS: [&str; 5] = [
    "machines.cluster.x-k8s.io",
    "machinesets.cluster.x-k8s.io",
    "kubeadmconfigs.bootstrap.cluster.x-k8s.io",
    "dockermachines.infrastructure.cluster.x-k8s.io",
    "devmachines.infrastructure.cluster.x-k8s.io",
];

pub(super) async fn install(client: &Client, crds: Vec<CustomResourceDefinition>) -> Result<()> {
    let installed = installed(client).await?;
    let wanted: BTreeSet<String> = crds.iter().map(ResourceExt::name_any).collect();

    let writes = crds.into_iter().map(|mut crd| {
        let (digest, present) = (digest(&crd), installed.get(&crd.name_any()));
        crd.annotations_mut().insert(DIGEST.into(), digest.clone());
        async move {
            match present {
                Some(Some(found)) if *found == digest => Ok(()),
                // clusterctl's own will do.
                Some(None) if crd.name_any() == inventory::CRD => Ok(()),
                Some(_) => update(client, &crd).await,
                None => create(client, &crd).await,
            }
        }
    });
    try_join_all(writes).await?;

    // Being established is not enough: kubectl and the garbage collector go by discovery, which follows later.
    let all_served = async || Ok(served(client).await?.is_superset(&wanted));
    wait::until("the API server to serve the CRDs", wait::PATIENCE, all_served).await
}

/// The API server takes much longer over an apply, which it parses as YAML and merges field by field.
async fn create(client: &Client, crd: &CustomResourceDefinition) -> Result<()> {
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
    match Api::all(client.clone()).create(&params, crd).await {
        // The request of an `init` that was interrupted may have arrived since we looked.
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => other.map(drop).doing(format!("create the CRD {}", crd.name_any())),
    }
}

/// Replaces the spec whole, since an apply would keep what [`create`] wrote, such as a URL beside a Service.
async fn update(client: &Client, crd: &CustomResourceDefinition) -> Result<()> {
    let (crds, name) = (Api::<CustomResourceDefinition>::all(client.clone()), crd.name_any());
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
    let spec = PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(["spec"]), value: json!(crd.spec) });
    let update = async {
        crds.patch_metadata(&name, &params, &Patch::<()>::Json(json_patch::Patch(vec![spec]))).await?;
        // The digest goes last, so that an interrupted update is repeated.
        crds.patch_metadata(&name, &params, &Patch::Merge(json!({"metadata": crd.metadata}))).await
    };
    update.await.map(drop).doing(format!("update the CRD {name}"))
}

/// Only for an API server that has no peers.
///
/// While a CRD is newly established, each create sleeps two seconds, so that other API servers can catch up. The
/// controllers would pay that several times in a row for a first cluster. Backdating the condition ends it.
pub(crate) async fn waive_delay(client: &Client) {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let long_enough_ago = Timestamp::now() - NEW_FOR;
    let backdate = async |name| {
        let mut crd = crds.get(name).await.ok()?;
        let mut conditions = crd.status.iter_mut().flat_map(|status| status.conditions.iter_mut().flatten());
        let established = conditions.find(|condition| condition.type_ == "Established")?;
        established.last_transition_time.as_mut().filter(|time| time.0 > long_enough_ago)?.0 = long_enough_ago;
        crds.patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": crd.status}))).await.ok()
    };
    // A failure costs only the delay.
    join_all(CREATED_BY_CONTROLLERS.map(backdate)).await;
}

pub(super) fn names(provider: Provider) -> impl Iterator<Item = String> {
    provider.kinds().map(|kind| format!("{}.{}", kind.plural, kind.group))
}

/// Whether any `init` has been at work here.
pub(crate) async fn is_present(client: &Client) -> Result<bool> {
    Ok(installed(client).await?.values().any(Option::is_some))
}

/// Since when the API has had a provider's kinds. It knows nothing of what was made for them before.
pub(crate) async fn installed_at(client: &Client, provider: Provider) -> Result<Option<Timestamp>> {
    let Some(name) = names(provider).next() else { return Ok(None) };
    let found = Api::<CustomResourceDefinition>::all(client.clone()).get_metadata_opt(&name).await;
    Ok(found.doing(format!("read the CRD {name}"))?.and_then(|crd| crd.creation_timestamp()).map(|time| time.0))
}

/// The metadata of every object of these kinds.
pub(crate) async fn objects(client: &Client, kinds: impl Iterator<Item = &'static Served>) -> Result<Vec<ObjectMeta>> {
    let lists = kinds.map(|kind| async move {
        // A list goes by the plural alone.
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group, kind.version, ""), kind.plural);
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        none_if_unserved(api.list_metadata(&ListParams::default()).await).doing(format!("list the {}", kind.plural))
    });
    Ok(try_join_all(lists).await?.into_iter().flatten().map(|object| object.metadata).collect())
}

/// The name of every CRD in the API, with its digest if capdock installed it.
pub(super) async fn installed(client: &Client) -> Result<BTreeMap<String, Option<String>>> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let listed = crds.list_metadata(&ListParams::default()).await.doing("list the CRDs")?;
    Ok(listed.into_iter().map(|crd| (crd.name_any(), crd.annotations().get(DIGEST).cloned())).collect())
}

/// Every resource in discovery, as `plural.group`.
async fn served(client: &Client) -> Result<BTreeSet<String>> {
    let mut served = BTreeSet::new();
    for group in client.list_api_groups_aggregated().await.doing("discover the API's kinds")?.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        let plurals = group.versions.into_iter().flat_map(|version| version.resources).filter_map(|kind| kind.resource);
        served.extend(plurals.map(|plural| format!("{plural}.{name}")));
    }
    Ok(served)
}
