//! Whether something else serves Cluster API in a cluster: upstream's managers, or the daemon of another home.

use futures::future::try_join_all;
use kube::Client;

use super::crds;
use super::inventory::Inventory;
use crate::api::core::Cluster;
use crate::api::share::{Share, Shares};
use crate::management::error::Doing;
use crate::management::{Error, Result, daemon};

const CLUSTER_CRD: &str = "clusters.cluster.x-k8s.io";

/// Fails unless a home may serve `shares` here.
pub(in crate::management) async fn check_vacant(client: &Client, home_id: &str, shares: Shares) -> Result<()> {
    let (installed, inventory) = tokio::try_join!(crds::installed(client), Inventory::read(client))?;
    // Installing over capdock's CRDs leaves their mark in place, so the inventory is asked too.
    let foreign = |share: Share| {
        let crd = crds::names(share).find(|name| installed.get(name) == Some(&None));
        crd.or_else(|| Some(format!("the provider {} in {}", share.provider().label, inventory.foreign(share)?)))
    };
    if let Some(what) = shares.iter().find_map(foreign) {
        let free: Vec<Share> = Share::ALL.into_iter().filter(|&share| foreign(share).is_none()).collect();
        return Err(Error::ForeignInstallation { what, advice: advice(&free) });
    }
    if !shares.contains(Share::Core) && installed.contains_key(CLUSTER_CRD) {
        require_current_contract(client).await?;
    }

    let leaders = try_join_all(shares.iter().map(|share| daemon::leader(client, share))).await?;
    match leaders.into_iter().flatten().find(|holder| !holder.starts_with(home_id)) {
        Some(holder) => Err(Error::OtherDaemon { holder }),
        None => Ok(()),
    }
}

fn advice(free: &[Share]) -> String {
    let names: Vec<&str> = free.iter().map(|share| share.name()).collect();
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
