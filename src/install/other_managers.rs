//! Whether something else serves Cluster API in a cluster: upstream's managers, or the daemon of another home.

use futures::future::try_join_all;
use kube::Client;

use super::crds;
use super::inventory::Inventory;
use crate::api::core::Cluster;
use crate::api::provider::{Provider, Providers};
use crate::home::error::Doing;
use crate::home::{Error, Result};
use crate::install;

const CLUSTER_CRD: &str = "clusters.cluster.x-k8s.io";

/// Fails unless a home may serve `providers` here.
pub(crate) async fn check_vacant(client: &Client, home_id: &str, providers: Providers) -> Result<()> {
    let (installed, inventory) = tokio::try_join!(crds::installed(client), Inventory::read(client))?;
    // Installing over capdock's CRDs leaves their mark in place, so the inventory is asked too.
    let foreign = |provider: Provider| {
        let crd = crds::names(provider).find(|name| installed.get(name) == Some(&None));
        crd.or_else(|| Some(format!("the provider {} in {}", provider.upstream().label, inventory.foreign(provider)?)))
    };
    if let Some(what) = providers.iter().find_map(foreign) {
        let free: Vec<Provider> = Provider::ALL.into_iter().filter(|&provider| foreign(provider).is_none()).collect();
        return Err(Error::ForeignInstallation { what, advice: advice(&free) });
    }
    if !providers.contains(Provider::Core) && installed.contains_key(CLUSTER_CRD) {
        require_current_contract(client).await?;
    }

    let leaders = try_join_all(providers.iter().map(|provider| install::leader(client, provider))).await?;
    match leaders.into_iter().flatten().find(|holder| !holder.starts_with(home_id)) {
        Some(holder) => Err(Error::OtherDaemon { holder }),
        None => Ok(()),
    }
}

fn advice(free: &[Provider]) -> String {
    let names: Vec<&str> = free.iter().map(|provider| provider.name()).collect();
    match names.as_slice() {
        [] => "--controllers can leave out what others serve, but they serve all: remove one, or use --embedded".into(),
        names => format!("Run only the rest, with `--controllers {}`, or use --embedded", names.join(",")),
    }
}

/// capdock's providers read core objects in one version only.
async fn require_current_contract(client: &Client) -> Result<()> {
    match client.list_api_group_resources(<Cluster as k8s_openapi::Resource>::API_VERSION).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Err(Error::OlderCore),
        other => other.map(drop).doing("discover the API's kinds"),
    }
}
