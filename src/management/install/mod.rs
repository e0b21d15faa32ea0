//! What capdock puts into a management API: a namespace, the webhooks and their CA, and the CRDs.

mod authority;
mod crds;
mod proof;
mod removal;

use std::fmt::Debug;

use futures::future::{try_join, try_join_all};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) use self::authority::read as webhook_authority;
pub(super) use self::crds::waive_delay;
pub(super) use self::proof::prove_webhooks;
pub(super) use self::removal::remove;
use super::error::Doing;
use super::route::Route;
use super::{Error, Progress, Result};
use crate::api::share::Shares;
use crate::webhooks;

pub(super) const NAMESPACE: &str = "capdock-system";

/// Its holder is the ID of the home whose daemon runs the controllers.
pub(super) const LEASE: &str = "capdock";

const FIELD_MANAGER: &str = "capdock";

/// Installs what is missing or differs, and returns when every kind is served.
pub(super) async fn install(client: &Client, route: &Route, progress: &dyn Progress) -> Result<()> {
    progress.step("Installing Cluster API");
    let metadata = ObjectMeta { name: Some(NAMESPACE.into()), ..Default::default() };
    apply(client, &Namespace { metadata, ..Default::default() }).await?;

    // Before the CRDs, so that no object is ever admitted unchecked.
    let authority = authority::ensure(client).await?;
    let ca_bundle = Some(ByteString(authority.cert().into()));
    let server = WebhookClientConfig { url: Some(route.url()), ca_bundle, service: None };
    let pairs = webhooks::configurations(Shares::ALL, &server);
    try_join_all(
        pairs.iter().map(|(mutating, validating)| try_join(apply(client, mutating), apply(client, validating))),
    )
    .await?;

    crds::install(client, &server).await
}

/// Fails if something else serves Cluster API here: upstream's managers, or the daemon of another home.
pub(super) async fn check_vacant(client: &Client, home_id: &str) -> Result<()> {
    if let Some(crd) = crds::first_foreign(client).await? {
        return Err(Error::ForeignInstallation { crd });
    }
    let lease = Api::<Lease>::namespaced(client.clone(), NAMESPACE).get_opt(LEASE).await.doing("read the lease")?;
    match lease.and_then(live_holder) {
        Some(holder) if holder != home_id => Err(Error::OtherDaemon { holder }),
        _ => Ok(()),
    }
}

fn live_holder(lease: Lease) -> Option<String> {
    let spec = lease.spec?;
    let age = Timestamp::now().duration_since(spec.renew_time?.0);
    spec.holder_identity.filter(|_| age < SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into()))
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
