//! What capdock puts into a management API: a namespace, the webhooks and their CA, the CRDs, and clusterctl's inventory.

pub(crate) mod authority;
mod components;
mod crds;
pub(crate) mod inventory;
pub(crate) mod leases;
pub(crate) mod manifests;
mod namespace;
mod other_managers;
pub(crate) mod owner;
mod removal;
pub(crate) mod token;
mod webhook_check;

use std::fmt::Debug;

use futures::future::{try_join, try_join_all};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::components::{Components, fingerprint};
pub(crate) use self::crds::{installed_at, is_present, objects, waive_delay};
pub(crate) use self::leases::leader;
pub(crate) use self::other_managers::check_vacant;
pub(crate) use self::owner::{Owner, owner};
pub(crate) use self::removal::{held_providers, remove, retire};
pub(crate) use self::webhook_check::prove_webhooks;
use crate::home::error::Doing;
use crate::home::{Result, Settings};
use crate::host::Progress;

pub(crate) const NAMESPACE: &str = "capdock-system";

const FIELD_MANAGER: &str = "capdock";

/// Installs what is missing or differs, and returns when every kind is served. `server` leads to the daemon.
pub(crate) async fn install(
    client: &Client,
    settings: &Settings,
    server: WebhookClientConfig,
    progress: &dyn Progress,
) -> Result<()> {
    progress.step("Installing Cluster API");
    let metadata = ObjectMeta { name: Some(NAMESPACE.into()), ..Default::default() };
    apply(client, &Namespace { metadata, ..Default::default() }).await?;

    let (authority, token) = try_join(authority::ensure(client, NAMESPACE), token::ensure(client, NAMESPACE)).await?;
    let server = WebhookClientConfig { ca_bundle: Some(ByteString(authority.cert().into())), ..server };
    let Components { webhooks, mut crds } = Components::of(settings.providers(), &server, Some(&token));

    // Before the CRDs, so that no object is ever admitted unchecked.
    let pairs =
        webhooks.iter().map(|(mutating, validating)| try_join(apply(client, mutating), apply(client, validating)));
    try_join_all(pairs).await?;

    crds.push(inventory::crd());
    crds::install(client, crds).await?;
    inventory::record(client, &settings.id, settings.providers()).await
}

/// Applies a cluster-scoped object.
async fn apply<K>(client: &Client, object: &K) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let (name, params) = (object.name_any(), PatchParams::apply(FIELD_MANAGER).force());
    let applied = Api::<K>::all(client.clone()).patch_metadata(&name, &params, &Patch::Apply(object)).await;
    applied.map(drop).doing(format!("apply {} {name}", K::kind(&())))
}

/// A kind whose CRD is not installed has no objects.
fn none_if_unserved<T: Clone>(listed: kube::Result<kube::api::ObjectList<T>>) -> kube::Result<Vec<T>> {
    match listed {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Vec::new()),
        other => other.map(|list| list.items),
    }
}
