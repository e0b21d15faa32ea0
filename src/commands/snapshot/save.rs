//! Taking a snapshot.
//!
//! Nothing is written to the management API, so there is no pause that an interrupted save could leave behind. The
//! objects are read while the containers stand still, and a cluster that is not at rest then is refused.

use jiff::Timestamp;
use kube::Client;

use super::Request;
use crate::api::core::{Cluster, Machine};
use crate::api::identity::ClusterRef;
use crate::api::keys::annotation::PAUSED_FOR;
use crate::client::graph::Graph;
use crate::client::snapshots::record::Record;
use crate::client::snapshots::{Error, Folder, Store};
use crate::client::view::{Backend, View};
use crate::client::{ClusterName, Result, Session, usable};
use crate::docker::snapshot::Originals;
use crate::home::{Home, external, settings};
use crate::object::{Dynamic, Object};
use crate::setup;

/// What becomes of an earlier snapshot with the same tag.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Refuse,
    /// It goes once the new one is whole.
    Replace,
}

/// Returns when the cluster's API answers again, unless a container was stopped to begin with.
pub(crate) async fn save(request: &Request<'_>, if_exists: IfExists) -> Result<()> {
    let Request { home, cluster, tag, timeout, observer } = *request;
    let folder = Folder::of(home, cluster)?;
    let management = setup::connect(home, observer).await?;
    let client = &management.client;
    let view = View::load(client, cluster).await?;
    let infra_cluster = infra_cluster_of(&view)?;

    let store = Store::open(home, folder, &management.engine, observer).await?;
    store.check_free(tag, if_exists == IfExists::Replace)?;
    let originals = store.disks.originals(&infra_cluster).await?;
    if management_port(home).is_some_and(|port| originals.publishes(port)) {
        return Err(Error::SelfHosted(cluster.clone()).into());
    }
    // A cluster that would be refused is not frozen for nothing.
    objects(client, cluster, &originals).await?;

    observer.step(&format!("Saving cluster {cluster}"));
    let taken = async {
        let (id, created) = (settings::random_id(), Timestamp::now());
        let (saved, graph) = store.disks.save(&id, &originals, objects(client, cluster, &originals)).await?;
        let objects_digest = store.folder.write_objects(&id, &graph?)?;
        let kubernetes_version = view.machines.first().and_then(|member| member.machine.spec.version.clone());
        store.folder.write(tag, &Record { created, kubernetes_version, objects_digest, saved })
    };
    let taken = taken.await;
    store.tidy(observer).await;
    taken?;

    if originals.all_run() {
        let session = Session { home, client, observer, timeout };
        usable::until_it_answers(&session, cluster)
            .await
            .map_err(|error| Error::SavedButSilent(tag.clone(), error.into()))?;
    }
    Ok(())
}

pub(super) fn infra_cluster_of(view: &View) -> Result<ClusterRef> {
    check_backend(view)?;
    Ok(view.cluster_ref().ok_or_else(|| Error::NotUp(view.name()))?)
}

/// Refuses a cluster that is not made of containers.
pub(super) fn check_backend(view: &View) -> Result<()> {
    match view.infrastructure.as_ref().map(Dynamic::backend) {
        Some(Backend::InMemory) => Err(Error::InMemory(view.name()).into()),
        Some(Backend::Foreign) => Err(Error::Foreign(view.name()).into()),
        Some(Backend::Docker(_)) | None => Ok(()),
    }
}

/// The port of this machine behind which the management API answers, if it is on this machine.
fn management_port(home: &Home) -> Option<u16> {
    external::Context::of(home).ok()?.local_port()
}

/// The cluster's objects, provided that they are at rest and that each Machine has its container.
async fn objects(client: &Client, cluster: &ClusterName, originals: &Originals) -> Result<Graph> {
    let graph = Graph::of_cluster(client, cluster).await?;
    if let Some(command) = graph.objects().filter(|it| it.is_a::<Cluster>()).find_map(|it| it.annotation(PAUSED_FOR)) {
        return Err(Error::Unfinished(cluster.clone(), command.to_owned()).into());
    }
    graph.check_settled()?;
    let is_lost =
        |machine: &&Dynamic| machine.infrastructure_ref().is_none_or(|host| !originals.has_node_of(&host.name));
    let lost = graph.objects().filter(|object| object.is_a::<Machine>()).find(is_lost).map(|it| it.name().to_owned());
    lost.map_or(Ok(graph), |machine| Err(Error::NoContainer(machine).into()))
}
