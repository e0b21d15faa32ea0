//! The snapshots that a home keeps.
//!
//! A snapshot's objects are in the home, and its containers in Docker. It exists from the moment that its record does,
//! which is written last and removed first. Whatever no record names is swept away by the next command.

mod error;
mod folder;
pub(crate) mod record;
mod store;
mod tag;

pub(crate) use self::error::Error;
pub(crate) use self::folder::Folder;
pub(crate) use self::store::Store;
pub(crate) use self::tag::Tag;
use super::{ClusterName, Refusal, Result};
use crate::docker::engine::Engine;
use crate::home::{self, Home};
use crate::host::Progress;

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
