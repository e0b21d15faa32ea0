//! Named points that a whole cluster can go back to.
//!
//! A snapshot's objects are in the home, and its containers in Docker. It exists from the moment that its record does,
//! which is written last and removed first. Whatever no record names is swept away by the next command.

mod error;
mod folder;
mod keeper;
mod list;
mod record;
mod restore;
mod save;
mod tag;

use std::time::Duration;

pub(crate) use self::error::{Error, Result};
use self::folder::Folder;
use self::keeper::Keeper;
pub(crate) use self::list::{Summary, list};
pub(crate) use self::restore::{IfAnother, restore};
pub(crate) use self::save::{IfExists, save};
pub(crate) use self::tag::Tag;
use super::clusters::Observer;
use super::{ClusterName, Home, Progress};
use crate::backend::docker::engine::Engine;

/// Which snapshot to save or restore, and how to wait for its cluster.
pub(crate) struct Request<'a> {
    pub(crate) home: &'a Home,
    pub(crate) cluster: &'a ClusterName,
    pub(crate) tag: &'a Tag,
    /// How long one wait may take. Zero means for ever.
    pub(crate) timeout: Duration,
    pub(crate) observer: &'a dyn Observer,
}

/// Deletes one snapshot of a cluster or, with no tag, all. Returns their tags. It needs no management API.
pub(crate) async fn delete(
    home: &Home,
    cluster: &ClusterName,
    tag: Option<&Tag>,
    progress: &dyn Progress,
) -> Result<Vec<Tag>> {
    let folder = Folder::of(home, cluster)?;
    if !folder.exists() {
        return tag.map_or(Ok(Vec::new()), |tag| Err(folder.not_found(tag)));
    }
    let keeper = Keeper::open(home, folder, &Engine::connect().await?, progress).await?;
    let tags = match tag {
        Some(tag) => vec![tag.clone()],
        None => keeper.folder.own_tags()?,
    };
    let removed = tags.iter().try_for_each(|tag| keeper.folder.remove(tag));
    keeper.sweep().await?;
    if keeper.folder.ids()?.is_none() {
        progress.note("No space is freed while `capdock snapshot list` shows a snapshot whose record cannot be read. Delete it by its tag");
    }
    removed.map(|()| tags)
}

/// For when a cluster is gone: frees the images that only its containers held, and says what stays.
pub(super) async fn outlive(home: &Home, cluster: &ClusterName, progress: &dyn Progress) {
    let Some(folder) = Folder::of(home, cluster).ok().filter(Folder::exists) else { return };
    let kept = async {
        let keeper = Keeper::open(home, folder, &Engine::connect().await?, progress).await?;
        Ok::<_, Error>(keeper.folder.tags()?)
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
pub(super) fn erase(home: &Home) -> super::Result<()> {
    Folder::all(home)?.iter().try_for_each(Folder::erase)
}

/// Fails if the home has any snapshot.
pub(super) fn check_none(home: &Home) -> super::Result<()> {
    let mut clusters = Vec::new();
    for folder in Folder::all(home)? {
        if !folder.own_tags()?.is_empty() {
            clusters.push(folder.cluster.to_string());
        }
    }
    if clusters.is_empty() { Ok(()) } else { Err(super::Error::SnapshotsExist(clusters.join(", "))) }
}
