//! Undoing `init`, however little of the home still works.

mod files;
mod survey;

use std::time::Duration;

use kube::api::DeleteParams;

use self::survey::Survey;
use crate::api::core::{Cluster, Machine};
use crate::client::{ClusterName, Error, Refusal, Result, request};
use crate::docker::containers::Containers;
use crate::docker::engine::Engine;
use crate::docker::network::Network;
use crate::docker::registry::Registries;
use crate::docker::relay::Relay;
use crate::docker::remove_owned;
use crate::docker::snapshot::remove_snapshots;
use crate::home::embedded::{self, EmbeddedApi};
use crate::home::error::Doing;
use crate::home::route::Route;
use crate::home::{Home, Management, ManagementApi, Settings};
use crate::host::{Progress, wait};
use crate::object::Kind;
use crate::setup::{background, placement, service};
use crate::{daemon, install};

/// How long the controllers may go without removing a Machine, before their finalizers are overruled.
const ORDERLY_DELETION: Duration = Duration::from_secs(60);

/// Removes the daemon, the home's files, and all that the home has in Docker and in the management API.
///
/// Refuses while anything of the user's would go too, unless `force` says to delete it. Returns the deleted clusters.
pub(crate) async fn uninstall(home: &Home, force: bool, progress: &dyn Progress) -> Result<Vec<ClusterName>> {
    if !home.was_used() {
        return Ok(Vec::new());
    }
    let lock = home.lock(progress).await?;
    let settings = home.recovered_settings().await?;
    let clusters = match &settings {
        Some(settings) => dismantle(home, settings, force, progress).await?,
        None => Vec::new(),
    };
    if let Some(settings) = &settings {
        service::disable(&settings.id)?;
    }
    background::stop(home).await?;
    files::erase(home, settings.as_ref(), lock)?;
    if home.path().read_dir().is_ok_and(|mut left| left.next().is_some()) {
        progress.note(&format!("Kept what capdock did not make in {}", home.path().display()));
    }
    Ok(clusters)
}

async fn dismantle(home: &Home, settings: &Settings, force: bool, progress: &dyn Progress) -> Result<Vec<ClusterName>> {
    let engine = Engine::connect().await?;
    if let Some(original) = embedded::original_of(home, &engine, &settings.id).await? {
        return Err(Refusal::CopiedHome { home: home.path().into(), original }.into());
    }
    let survey = Survey::take(home, &engine, settings, progress).await;
    if !force {
        survey.check_nothing_is_lost(home, &engine, settings).await?;
    }
    let Survey { client, clusters, foreign, needed, .. } = survey;

    match (&settings.api, client) {
        (ManagementApi::Embedded { port }, _) => {
            background::stop(home).await?;
            progress.step("Removing the management API");
            EmbeddedApi::new(home, &engine, &settings.id, *port).remove().await?;
        }
        (ManagementApi::External { .. }, Some(client)) => {
            let management = Management { client, engine: engine.clone(), settings: settings.clone() };
            delete_clusters(home, &management, &clusters, progress).await;
            background::stop(home).await?;
            crate::setup::in_cluster::remove(&management.client, &settings.id, progress).await?;
            progress.step("Removing Cluster API from the management cluster");
            install::remove(&management.client, settings, &needed, progress).await?;
            if !foreign.is_empty() {
                let names = ClusterName::join(&foreign);
                progress
                    .note(&format!("Kept the clusters on other infrastructure, and the CRDs that they need: {names}"));
            }
        }
        (ManagementApi::External { .. }, None) => {
            background::stop(home).await?;
            progress.note(&format!("Left {} as it is: it does not answer, or is not this home's", settings.api));
        }
    }

    progress.step("Removing containers and the network");
    daemon::forwarder::stop(home).await?;
    let relays = Route::on_port(&engine, settings).map(|route| route.relay);
    for relay in relays.into_iter().chain([Relay::outward(&engine, &settings.id)]) {
        relay.remove().await?;
    }
    remove_owned(&engine, &settings.id).await?;
    Registries::new(&engine, &settings.id, &settings.network).remove().await?;
    remove_snapshots(&engine, &settings.id).await?;
    if !settings.network_is_borrowed {
        remove_network(&engine, &settings.network, progress).await?;
    }
    Ok(clusters)
}

/// Docker would remove a network whose containers are merely stopped, and they could never start again.
async fn remove_network(engine: &Engine, network: &str, progress: &dyn Progress) -> Result<()> {
    if Containers::new(engine).list("network", vec![network.to_owned()]).await?.is_empty() {
        Network::remove(engine, network).await?;
    } else {
        progress.note(&format!("Kept the network {network}, which other containers use"));
    }
    Ok(())
}

/// A management cluster that stays would keep whatever only the controllers clean up, such as Secrets.
async fn delete_clusters(home: &Home, management: &Management, clusters: &[ClusterName], progress: &dyn Progress) {
    if clusters.is_empty() {
        return;
    }
    let client = &management.client;
    let orderly = async {
        // The daemon reads them, and they may be damaged.
        home.store_settings(&management.settings)?;
        // An earlier build's daemon is the one that its webhooks lead to.
        if management.settings.is_installed() || !placement::report(home).await?.running {
            placement::ensure(home, management, daemon::Accept::ThisVersion, progress).await?;
        }
        progress.step("Deleting the clusters");
        for cluster in clusters {
            // One that does not fit our type must go too.
            let api = request::api(client, Some(&cluster.namespace), &Cluster::api_resource());
            api.delete(&cluster.name, &DeleteParams::default()).await.doing(format!("delete cluster {cluster}"))?;
        }
        let mut fewest_machines = usize::MAX;
        let are_gone = async || {
            let machines = request::list_if_served::<Machine>(client, None).await?.len();
            if machines < fewest_machines {
                fewest_machines = machines;
                wait::advance();
            }
            let left = request::list_if_served::<Cluster>(client, None).await?;
            Ok::<_, Error>(!left.iter().any(|cluster| clusters.contains(&ClusterName::of(cluster))))
        };
        wait::until("the clusters to go", ORDERLY_DELETION, are_gone).await
    };
    if let Err(error) = orderly.await {
        progress.note(&format!("Removing the clusters by force, which may leave their Secrets: {error}"));
    }
}
