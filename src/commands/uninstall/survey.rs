//! What would be lost with a home.

use std::time::Duration;

use kube::Client;
use kube::api::ObjectMeta;

use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::api::provider::Provider;
use crate::backend::memory::Memory;
use crate::client::{ClusterName, FIELD_MANAGER, Refusal, Result, request, snapshots};
use crate::docker::engine::Engine;
use crate::docker::inventory::{self, Kind};
use crate::docker::owned_containers;
use crate::home::{Entry, Home, ManagementApi, Settings};
use crate::host::Progress;
use crate::install;
use crate::setup::init;

/// How long a management API gets to come up and list its clusters, before it counts as broken.
const SURVEY_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Survey {
    /// `None` unless the management API answers and is still this home's.
    pub(super) client: Option<Client>,
    /// The clusters that go with the home.
    pub(super) clusters: Vec<ClusterName>,
    /// Those that need the home's kinds, but whose machines are not the home's. Not even force deletes them.
    pub(super) foreign: Vec<ClusterName>,
    /// The providers whose CRDs stay for them.
    pub(super) needed: Vec<Provider>,
    /// The providers whose CRDs go from a cluster that stays.
    withdrawn: Vec<Provider>,
}

impl Survey {
    pub(super) async fn take(home: &Home, engine: &Engine, settings: &Settings, progress: &dyn Progress) -> Self {
        // The API of an engine that is here can be reached without it.
        if !engine.facts().is_here {
            let _ = init::open_route(home, engine, settings, progress).await;
        }
        let survey = async {
            let client = init::reach(home, engine, settings, progress).await.ok()??;
            let survey = match settings.api {
                // Whoever serves them, they go with the API.
                ManagementApi::Embedded { .. } => {
                    let clusters = request::list_if_served::<Cluster>(&client, None).await.ok()?;
                    Self { clusters: clusters.iter().map(ClusterName::of).collect(), ..Self::default() }
                }
                ManagementApi::External { .. } => Self::of_providers(&client, settings).await.ok()?,
            };
            Some(Self { client: Some(client), ..survey })
        };
        tokio::time::timeout(SURVEY_WITHIN, survey).await.ok().flatten().unwrap_or_default()
    }

    async fn of_providers(client: &Client, settings: &Settings) -> Result<Self> {
        install::check_vacant(client, &settings.id, settings.providers()).await?;
        let held = install::held_providers(client, settings).await?;
        let all = request::list_if_served::<Cluster>(client, None).await?;
        let mut survey = Self::default();
        for &provider in &held {
            let owners = match provider {
                Provider::Core => all.iter().map(ClusterName::of).collect(),
                _ => owners(install::objects(client, provider.kinds()).await?),
            };
            for (name, cluster) in
                all.iter().map(|it| (ClusterName::of(it), it)).filter(|(name, _)| owners.contains(name))
            {
                let is_own = runs_on(cluster, &held);
                survey.needed.extend((!is_own).then_some(provider));
                let list = if is_own { &mut survey.clusters } else { &mut survey.foreign };
                if !list.contains(&name) {
                    list.push(name);
                }
            }
        }
        survey.withdrawn = held;
        Ok(survey)
    }

    pub(super) async fn check_nothing_is_lost(&self, home: &Home, engine: &Engine, settings: &Settings) -> Result<()> {
        if !self.clusters.is_empty() {
            return Err(Refusal::ClustersExist(ClusterName::join(&self.clusters)).into());
        }
        if !self.foreign.is_empty() {
            return Err(Refusal::ForeignClustersExist(ClusterName::join(&self.foreign)).into());
        }
        let orphans = clusters_with_machines(home, engine, &settings.id).await?;
        if !orphans.is_empty() {
            let api = if self.client.is_some() { "has lost their objects" } else { "does not answer" };
            return Err(Refusal::MachinesExist { api, clusters: ClusterName::join(&orphans) }.into());
        }
        snapshots::check_none(home)?;

        let Some(client) = &self.client else { return Ok(()) };
        let mut objects = Vec::new();
        for kind in self.withdrawn.iter().flat_map(|provider| provider.kinds()) {
            let found = install::objects(client, std::iter::once(kind)).await?.into_iter().filter(is_the_users);
            objects.extend(found.map(|ObjectMeta { name, namespace, .. }| {
                let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
                format!("{}/{}{place}", kind.plural, name.unwrap_or_default())
            }));
        }
        if objects.is_empty() { Ok(()) } else { Err(Refusal::ObjectsExist(objects.join(", ")).into()) }
    }
}

/// Whether the cluster's machines are of a kind that one of these providers serves. One that names no kind has none.
fn runs_on(cluster: &Cluster, providers: &[Provider]) -> bool {
    cluster
        .spec
        .infrastructure_ref
        .as_ref()
        .is_none_or(|infra_cluster| infra_cluster.is_of_docker_provider() && providers.contains(&Provider::Docker))
}

fn owners(parts: Vec<ObjectMeta>) -> Vec<ClusterName> {
    let owner = |part: ObjectMeta| {
        Some(ClusterName { namespace: part.namespace?, name: part.labels?.remove(label::CLUSTER_NAME)? })
    };
    parts.into_iter().filter_map(owner).collect()
}

/// Not what goes anyway, with its owner or by itself, and not what `up` has applied, such as a built-in class.
fn is_the_users(object: &ObjectMeta) -> bool {
    let mut managers = object.managed_fields.iter().flatten();
    object.deletion_timestamp.is_none()
        && object.owner_references.iter().flatten().next().is_none()
        && !managers.any(|it| it.manager.as_deref() == Some(FIELD_MANAGER) && it.operation.as_deref() == Some("Apply"))
}

/// By Docker and the home's files, whatever the management API knows.
async fn clusters_with_machines(home: &Home, engine: &Engine, id: &str) -> Result<Vec<ClusterName>> {
    let (owned, items) = tokio::try_join!(owned_containers(engine, id), inventory::take(engine))?;
    let containers = items.iter().filter(|item| item.kind == Kind::Container && owned.contains(&item.name));
    let in_docker = containers.filter_map(|item| item.membership()).map(|it| (it.namespace.into(), it.cluster.into()));
    let all = in_docker.chain(Memory::stored(home.entry(Entry::Memory)));
    Ok(all.map(|(namespace, name)| ClusterName { namespace, name }).collect())
}
