//! Installing the CRDs.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::api::{self, share::Shares};
use crate::management::error::Doing;
use crate::management::{Result, digest, wait};
use crate::webhooks;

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

pub(super) async fn install(client: &Client, server: &WebhookClientConfig) -> Result<()> {
    let (installed, crds) = (installed(client).await?, webhooks::crds(Shares::ALL, server));
    let wanted: BTreeSet<String> = crds.iter().map(ResourceExt::name_any).collect();

    let writes = crds.into_iter().map(|mut crd| {
        let (digest, present) = (digest(&crd), installed.get(&crd.name_any()));
        crd.annotations_mut().insert(DIGEST.into(), digest.clone());
        async move {
            match present {
                Some(found) if found.as_ref() == Some(&digest) => Ok(()),
                Some(_) => super::apply(client, &crd).await,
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
    let params = PostParams { field_manager: Some(super::FIELD_MANAGER.into()), ..Default::default() };
    match Api::all(client.clone()).create(&params, crd).await {
        // The request of an `init` that was interrupted may have arrived since we looked.
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => other.map(drop).doing(format!("create the CRD {}", crd.name_any())),
    }
}

/// Only for an API server that has no peers.
///
/// While a CRD is newly established, each create sleeps two seconds, so that other API servers can catch up. The
/// controllers would pay that several times in a row for a first cluster. Backdating the condition ends it.
pub(in crate::management) async fn waive_delay(client: &Client) {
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

/// A CRD that capdock needs, and that something else installed.
pub(super) async fn first_foreign(client: &Client) -> Result<Option<String>> {
    let installed = installed(client).await?;
    Ok(api::crds().iter().map(ResourceExt::name_any).find(|name| installed.get(name) == Some(&None)))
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
