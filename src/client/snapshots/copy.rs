//! A new cluster from a snapshot of another.
//!
//! Its Cluster is made first, and stays paused until all else exists. So whatever an interrupted copy leaves has an
//! owner, which `down` removes.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{Error, Folder, Source, Store, until_back};
use crate::api::host::HostOptions;
use crate::api::identity::{ClusterId, ClusterRef, Identity};
use crate::api::keys::annotation::{PAUSED_FOR, PUBLISHED_ENDPOINT};
use crate::api::naming::MAX_LABEL_LENGTH;
use crate::api::power::{self, Power};
use crate::api::record::Record;
use crate::client::graph::{Graph, pause};
use crate::client::view::View;
use crate::client::{self, ClusterName, Refusal, Result, Session, manifest, sweep};
use crate::docker::containers::Containers;
use crate::docker::network::free_port;
use crate::docker::registry::Registries;
use crate::docker::snapshot::{self, Disks, Layout};
use crate::docker::{self, ownership};
use crate::home::error::OnFile;
use crate::home::{Entry, Home, Management};
use crate::host::lock::Target;
use crate::host::{FileLock, wait};
use crate::object::{Dynamic, Object};

/// What a Cluster is paused for while it is being made.
const COPY: &str = "copy";

/// On a copy's Cluster: the snapshot whose images its nodes run from.
#[derive(Serialize, Deserialize)]
struct Origin {
    cluster: String,
    tag: String,
    snapshot: String,
}

impl Record for Origin {
    const ANNOTATION: &'static str = "capdock/copy-of";
    const VERSION: u64 = 1;
}

/// Makes the objects and the containers, and leaves the rest to the nodes and the daemon. A failure leaves nothing.
pub(crate) async fn begin(session: &Session<'_>, management: &Management, source: &Source, name: &str) -> Result<()> {
    manifest::check_name(name)?;
    manifest::check_name_length(name)?;
    let (folder, client) = (source.folder(session.home)?, session.client);
    let _in_use = folder.share(session.observer).await?;
    let record = folder.read(&source.tag)?;
    let original = folder.read_objects(&record)?;
    let disks = folder.disks(&management.engine, &management.settings.id);
    let cluster = ClusterName { namespace: source.cluster.namespace.clone(), name: name.to_owned() };
    session.observer.step(&format!("Copying snapshot {source} to cluster {cluster}"));

    // Until its containers exist, nothing keeps another copy from taking the same name or addresses.
    let all = session.home.entry(Entry::Snapshots);
    let turn = FileLock::take(Target::Folder(&all), || ()).await.on_file("lock", &all)?;
    let place = ClusterRef { namespace: cluster.namespace.clone(), name: name.to_owned(), id: ClusterId::random() };
    let layout = disks.lay_out(&record.saved, place, &management.settings.network).await?;
    if let Some(host) = layout.host_names().find(|host| host.len() > MAX_LABEL_LENGTH) {
        return Err(refusal(format!("{host} is too long for a host name. Give the copy a shorter name")));
    }
    let mut objects =
        original.renamed(&layout.changes).map_err(|twin| refusal(format!("it would have {twin} twice")))?;
    check_room(session, management, &cluster, &objects).await?;
    let origin =
        Origin { cluster: source.cluster.name.clone(), tag: source.tag.to_string(), snapshot: record.saved.id.clone() };
    for item in objects.items.iter_mut().filter(|item| item.object.is_a::<crate::api::core::Cluster>()) {
        item.object.set_annotation(Origin::ANNOTATION, origin.to_annotation());
        settle(session, management, &original, &layout, &mut item.object).await?;
    }

    let Err(error) = Box::pin(make(client, &disks, &layout, &objects, turn)).await else { return Ok(()) };
    if let Some(view) =
        View::find(client, &cluster).await?.filter(|it| it.cluster_id().as_ref() == Some(&layout.cluster.id))
    {
        discard(management, &view).await?;
    }
    Err(error)
}

async fn make(
    client: &kube::Client,
    disks: &Disks,
    layout: &Layout<'_>,
    objects: &Graph,
    turn: FileLock,
) -> Result<()> {
    objects.head().create(client, COPY).await?;
    let nodes = async {
        let created = disks.create_copies(layout).await?;
        drop(turn);
        disks.start_copies(layout, &created).await
    };
    // Neither is cut short by the other's failure, or the clean-up could miss what it makes.
    let (nodes, created) = tokio::join!(nodes, objects.create(client, COPY));
    nodes.map_err(client::Error::from).and(created)?;
    objects.resume(client, COPY).await
}

fn refusal(why: String) -> client::Error {
    snapshot::Error::NotCopyable(why).into()
}

async fn check_room(
    session: &Session<'_>,
    management: &Management,
    cluster: &ClusterName,
    objects: &Graph,
) -> Result<()> {
    if View::find(session.client, cluster).await?.is_some() {
        return Err(Refusal::Exists(cluster.clone()).into());
    }
    let namesakes = ownership::namesakes(&Containers::new(&management.engine), &cluster.name).await?;
    if !namesakes.is_empty() {
        let why = ownership::refusal(&cluster.name, &management.settings.id, &namesakes.iter().collect::<Vec<_>>());
        return Err(snapshot::Error::InTheWay(why).into());
    }
    let mut taken = objects.taken(session.client).await?;
    if !taken.is_empty() && sweep::sweep(session, cluster).await? {
        taken = objects.taken(session.client).await?;
    }
    if taken.is_empty() { Ok(()) } else { Err(Error::Taken(taken).into()) }
}

/// Gives the copy's Cluster an identity, ports and a registry that it can have here.
async fn settle(
    session: &Session<'_>,
    Management { engine, settings, .. }: &Management,
    original: &Graph,
    layout: &Layout<'_>,
    cluster: &mut Dynamic,
) -> Result<()> {
    let endpoint = original.clusters().find_map(|it| it.endpoint()?.host?.parse::<IpAddr>().ok());
    let address = endpoint.and_then(|old| layout.endpoint(old));
    let address = address.ok_or_else(|| refusal("its endpoint is not the address of its own load balancer".into()))?;
    // The daemon puts in the UID, once it has found the machines.
    let identity =
        Identity { id: layout.cluster.id.clone(), cluster_uid: String::new(), address: Some(address.to_string()) };
    cluster.set_annotation(Identity::ANNOTATION, identity.to_annotation());
    let published = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port(engine).await?));
    cluster.set_annotation(PUBLISHED_ENDPOINT, published.to_string());
    // As after a stop, no Machine is judged until the Nodes have reported.
    cluster.set_annotation(power::ANNOTATION, Power::Starting.annotation().unwrap_or_default());
    pause::set_paused(cluster, false);

    let Some(mut host) = HostOptions::of(&cluster.metadata)? else { return Ok(()) };
    for port in &mut host.publish {
        port.host.set_port(free_port(engine).await?);
    }
    let is_copied = |name: &&mut String| original.has_part("Secret", name);
    if let Some(secret) = host.proxy_secret.as_mut().filter(is_copied) {
        *secret = layout.changes.name(secret);
    }
    if let Some(choice) = &mut host.registry {
        let registries = Registries::new(engine, &settings.id, &settings.network);
        if Containers::new(engine).named(&registries.name_of(choice)).await?.is_none() {
            choice.container = None;
        }
        choice.container = Some(registries.start(choice, &|doing| session.observer.step(doing)).await?.container);
    }
    cluster.set_annotation(HostOptions::ANNOTATION, host.to_annotation());
    Ok(())
}

/// Waits until a copy that has begun can be used, scaled and upgraded.
pub(crate) async fn finish(session: &Session<'_>, management: &Management, cluster: &ClusterName) -> Result<View> {
    let view = until_back(session, &management.engine, cluster).await?;
    let (containers, Some(place)) = (Containers::new(&management.engine), view.cluster_ref()) else { return Ok(view) };
    let mut awaited = String::new();
    let readdressed = wait::poll(wait::OFTEN, async || {
        let nodes = snapshot::unfinished(&containers, &place).await?;
        let Some(node) = nodes.first() else { return Ok(Some(())) };
        awaited = format!("{node} to record its new address; its unit capdock-copy-finish does that");
        session.observer.awaiting(cluster, Some(&awaited));
        Ok(None)
    });
    let outcome = session.supervise(readdressed).await;
    outcome.unwrap_or(Err(client::Error::TimedOut { cluster: cluster.clone(), after: session.timeout, awaited }))?;
    session.observer.awaiting(cluster, None);
    Ok(view)
}

pub(crate) fn is_unfinished(view: &View) -> bool {
    view.cluster.annotation(PAUSED_FOR) == Some(COPY)
}

/// Removes a copy that was not finished. No controller has seen it, so none has a part in that.
pub(crate) async fn discard(Management { client, engine, settings }: &Management, view: &View) -> Result<()> {
    if let Some(place) = view.cluster_ref() {
        snapshot::discard(&docker::containers::Containers::new(engine), &settings.id, &place).await?;
    }
    Graph::of_cluster(client, &view.name()).await?.delete(client).await
}

/// For a copy that is gone: its snapshot may have been deleted before it, and have had to leave the images.
pub(crate) async fn release_images(session: &Session<'_>, management: &Management, view: &View) {
    let Ok(Some(origin)) = Origin::of(&view.cluster.metadata) else { return };
    let home: &Home = session.home;
    let Ok(folder) = Folder::of(home, &ClusterName { name: origin.cluster, ..view.name() }) else { return };
    if folder.exists()
        && folder.ids().is_ok_and(|ids| ids.is_some_and(|ids| !ids.contains(&origin.snapshot)))
        && let Err(error) = Store::open(home, folder, &management.engine, session.observer).await
    {
        session.observer.note(&format!("Could not remove the images of snapshot {}: {error}", origin.tag));
    }
}
