//! The snapshots that a home keeps.
//!
//! A snapshot's objects are in the home, and its containers in Docker. It exists from the moment that its record does,
//! which is written last and removed first. Whatever no record names is swept away by the next command.

pub(crate) mod copy;
mod error;
mod folder;
pub(crate) mod record;
mod source;
mod store;
mod tag;

pub(crate) use self::error::Error;
pub(crate) use self::folder::Folder;
pub(crate) use self::source::Source;
pub(crate) use self::store::Store;
pub(crate) use self::tag::Tag;
use super::view::View;
use super::{ClusterName, Refusal, Result, Session, usable};
use crate::api::condition::name_some;
use crate::api::core::Machine;
use crate::docker::engine::Engine;
use crate::home::{self, Home};
use crate::host::Progress;
use crate::object::Object;

/// Waits until a cluster whose objects and containers have come from a snapshot is usable.
pub(crate) async fn until_back(session: &Session<'_>, engine: &Engine, cluster: &ClusterName) -> Result<View> {
    let is_down = |view: &View| (!view.cluster.is_paused() && !view.came_up()).then(|| "the control plane".to_owned());
    usable::until_usable(session, engine, &session.until(cluster, is_down).await?).await?;
    session.until(cluster, machines_without_node).await
}

/// Objects come back with no status. A Cluster that was saved paused gets none until the user resumes it.
fn machines_without_node(view: &View) -> Option<String> {
    let tended = view.machines.iter().map(|member| &member.machine).filter(|machine| !machine.has_paused_annotation());
    let waiting: Vec<_> = tended.filter(|machine| machine.node_name().is_none()).map(Machine::name).collect();
    let is_awaited = !waiting.is_empty() && !view.cluster.is_paused();
    is_awaited.then(|| format!("the cluster's API to answer for {}", name_some("Machine", waiting)))
}

/// For when a cluster is gone: frees the images that only its containers held, and says what stays.
pub(crate) async fn outlive(home: &Home, cluster: &ClusterName, progress: &dyn Progress) {
    let Some(folder) = Folder::of(home, cluster).ok().filter(Folder::exists) else { return };
    let kept = async {
        let store = Store::open(home, folder, &Engine::connect().await?, progress).await?;
        Ok::<_, super::Error>(store.folder.tags()?)
    };
    match kept.await {
        Ok(tags) if tags.is_empty() => {}
        Ok(tags) => progress.note(&format!(
            "Kept the snapshots of {cluster}: {}. `capdock snapshot delete {} --all` removes them",
            Tag::join(&tags),
            cluster.arguments()
        )),
        Err(error) => progress.note(&format!("Could not tidy the snapshots of {cluster}: {error}")),
    }
}

/// Removes the home's part of every snapshot.
pub(crate) fn erase(home: &Home) -> home::Result<()> {
    Folder::all(home)?.iter().try_for_each(Folder::erase)
}

/// Fails if the home has any snapshot.
pub(crate) fn check_none(home: &Home) -> Result<()> {
    let mut clusters = Vec::new();
    for folder in Folder::all(home)? {
        if !folder.own_tags()?.is_empty() {
            clusters.push(folder.cluster.to_string());
        }
    }
    if clusters.is_empty() { Ok(()) } else { Err(Refusal::SnapshotsExist(clusters.join(", ")).into()) }
}
