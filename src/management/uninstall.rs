//! Undoing `init`, however little of the home still works.

use std::fmt;
use std::time::Duration;

use bollard::query_parameters::ListContainersOptions;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};

use super::embedded::EmbeddedApi;
use super::error::Doing;
use super::{
    Error, Home, Management, ManagementApi, Progress, Result, Settings, daemon, init, install, snapshot, wait,
};
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::api::share::{Share, Shares};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::network::Network;
use crate::backend::docker::registry::Registries;
use crate::backend::docker::snapshot::remove_snapshots;
use crate::backend::docker::{owned_containers, remove_owned};

/// How long a management API gets to come up and list its clusters, before it counts as broken.
const SURVEY_WITHIN: Duration = Duration::from_secs(60);

/// How long the controllers get to delete clusters in good order, before their finalizers are overruled.
const ORDERLY_DELETION: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClusterName {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "default" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// Removes the daemon, the home's files, and all that the home has in Docker and in the management API.
///
/// Refuses while clusters or snapshots exist, unless `force` says to delete them. Returns those that it deleted.
pub(crate) async fn uninstall(home: &Home, force: bool, progress: &dyn Progress) -> Result<Vec<ClusterName>> {
    if !home.was_used() {
        return Ok(Vec::new());
    }
    let lock = home.lock(progress).await?;
    let clusters = match home.settings()? {
        Some(settings) => dismantle(home, &settings, force, progress).await?,
        None => Vec::new(),
    };
    daemon::stop(home).await?;
    home.erase(lock)?;
    Ok(clusters)
}

async fn dismantle(home: &Home, settings: &Settings, force: bool, progress: &dyn Progress) -> Result<Vec<ClusterName>> {
    let engine = Engine::connect().await?;
    let (client, clusters) = match survey(home, &engine, settings, progress).await {
        Some((client, clusters)) => (Some(client), clusters),
        None => (None, Vec::new()),
    };
    if !force && !clusters.is_empty() {
        return Err(Error::ClustersExist(clusters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")));
    }
    if !force {
        snapshot::check_none(home)?;
    }
    if !force && client.is_none() {
        let machines = owned_containers(&engine, &settings.id).await?;
        if !machines.is_empty() {
            return Err(Error::MachinesExist(machines.join(", ")));
        }
    }

    match (&settings.api, client) {
        (ManagementApi::Embedded { port }, _) => {
            daemon::stop(home).await?;
            progress.step("Removing the management API");
            EmbeddedApi::new(home, &engine, &settings.id, *port).remove().await?;
        }
        (ManagementApi::External { .. }, Some(client)) => {
            let management = Management { client, engine: engine.clone(), settings: settings.clone() };
            delete_clusters(home, &management, &clusters, progress).await;
            daemon::stop(home).await?;
            super::in_cluster::remove(&management.client, &settings.id, progress).await?;
            progress.step("Removing Cluster API from the management cluster");
            install::remove(&management.client, settings).await?;
        }
        (ManagementApi::External { .. }, None) => {
            daemon::stop(home).await?;
            progress.note(&format!("Left {} as it is: it does not answer, or is not this home's", settings.api));
        }
    }

    progress.step("Removing containers and the network");
    remove_owned(&engine, &settings.id).await?;
    Registries::new(&engine, &settings.id, &settings.network).remove().await?;
    remove_snapshots(&engine, &settings.id).await?;
    remove_network(&engine, &settings.network, progress).await?;
    Ok(clusters)
}

/// Docker would remove a network whose containers are merely stopped, and they could never start again.
async fn remove_network(engine: &Engine, network: &str, progress: &dyn Progress) -> Result<()> {
    let filters = Some([("network".to_owned(), vec![network.to_owned()])].into());
    let options = ListContainersOptions { all: true, filters, ..Default::default() };
    if engine.docker().list_containers(Some(options)).await.doing("list containers")?.is_empty() {
        Network::remove(engine, network).await?;
    } else {
        progress.note(&format!("Kept the network {network}, which other containers use"));
    }
    Ok(())
}

/// The management API and its clusters, if it answers and is still this home's.
async fn survey(
    home: &Home,
    engine: &Engine,
    settings: &Settings,
    progress: &dyn Progress,
) -> Option<(Client, Vec<ClusterName>)> {
    let survey = async {
        let client = init::reach(home, engine, settings, progress).await.ok()??;
        let clusters = match settings.api {
            // Whoever serves them, they go with the API.
            ManagementApi::Embedded { .. } => list_clusters(&client).await.ok()?,
            ManagementApi::External { .. } => {
                install::check_vacant(&client, &settings.id, settings.shares()).await.ok()?;
                dependent_clusters(&client, settings.shares()).await.ok()?
            }
        };
        Some((client, clusters))
    };
    tokio::time::timeout(SURVEY_WITHIN, survey).await.ok()?
}

/// A management cluster that stays would keep whatever only the controllers clean up, such as Secrets.
async fn delete_clusters(home: &Home, management: &Management, clusters: &[ClusterName], progress: &dyn Progress) {
    if clusters.is_empty() {
        return;
    }
    let client = &management.client;
    let orderly = async {
        daemon::ensure(home, management, daemon::Accept::ThisVersion, progress).await?;
        progress.step("Deleting the clusters");
        for cluster in clusters {
            let api = Api::<DynamicObject>::namespaced_with(client.clone(), &cluster.namespace, &cluster_resource());
            api.delete(&cluster.name, &DeleteParams::default()).await.doing(format!("delete cluster {cluster}"))?;
        }
        let are_gone = async || Ok(!list_clusters(client).await?.iter().any(|left| clusters.contains(left)));
        wait::until("the clusters to go", ORDERLY_DELETION, are_gone).await
    };
    if let Err(error) = orderly.await {
        progress.note(&format!("Removing the clusters by force, which may leave their Secrets: {error}"));
    }
}

/// The clusters that cannot do without the kinds of `shares`. Those of other providers are none of a home's business.
async fn dependent_clusters(client: &Client, shares: Shares) -> Result<Vec<ClusterName>> {
    let mut clusters = list_clusters(client).await?;
    if !shares.contains(Share::Core) {
        let parts = install::objects(client, shares.iter().flat_map(Share::kinds)).await?;
        let owner = |part: ObjectMeta| {
            Some(ClusterName { namespace: part.namespace?, name: part.labels?.remove(label::CLUSTER_NAME)? })
        };
        let owners: Vec<ClusterName> = parts.into_iter().filter_map(owner).collect();
        clusters.retain(|cluster| owners.contains(cluster));
    }
    Ok(clusters)
}

async fn list_clusters(client: &Client) -> Result<Vec<ClusterName>> {
    let clusters = Api::<DynamicObject>::all_with(client.clone(), &cluster_resource());
    let listed = match clusters.list_metadata(&ListParams::default()).await {
        // `init` never got as far as the CRD.
        Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(Vec::new()),
        other => other.doing("list the clusters")?,
    };
    let name = |cluster: &kube::api::PartialObjectMeta<_>| ClusterName {
        namespace: cluster.namespace().unwrap_or_default(),
        name: cluster.name_any(),
    };
    Ok(listed.iter().map(name).collect())
}

fn cluster_resource() -> ApiResource {
    ApiResource::erase::<Cluster>(&())
}
