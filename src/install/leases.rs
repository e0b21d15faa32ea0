//! Who holds the Lease of each provider.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use kube::{Api, Client};

use crate::api::provider::Provider;
use crate::home::Result;
use crate::home::error::Doing;
use crate::install;

/// Who runs the provider's controllers now: a home's ID, or a pod's name after any ID that it was given.
pub(crate) async fn leader(client: &Client, provider: Provider) -> Result<Option<String>> {
    Ok(read(client, provider).await?.and_then(|lease| live_holder(lease.spec?, Timestamp::now())))
}

pub(crate) async fn read(client: &Client, provider: Provider) -> Result<Option<coordination::Lease>> {
    let name = provider.object_name();
    leases(client).get_opt(name).await.doing(format!("read the lease {name}"))
}

pub(crate) fn live_holder(spec: LeaseSpec, now: Timestamp) -> Option<String> {
    let lasts = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
    let is_live = now.duration_since(spec.renew_time?.0) < lasts;
    spec.holder_identity.filter(|holder| is_live && !holder.is_empty())
}

pub(crate) fn leases(client: &Client) -> Api<coordination::Lease> {
    Api::namespaced(client.clone(), install::NAMESPACE)
}
