//! `capdock snapshot`: named points that a whole cluster can go back to.

mod file;
pub(crate) mod list;
pub(crate) mod restore;
pub(crate) mod save;
mod transfer;

pub(crate) use self::list::{Summary, list};
pub(crate) use self::restore::{IfAnother, restore};
pub(crate) use self::save::{IfExists, save};
pub(crate) use self::transfer::{export, import};
use crate::client::snapshots::{Folder, Store, Tag};
use crate::client::{ClusterName, Observer, Result};
use crate::docker::engine::Engine;
use crate::home::Home;
use crate::host::Progress;
use crate::host::wait::Limit;

/// Which snapshot to save or restore, and how to wait for its cluster.
pub(crate) struct Request<'a> {
    pub(crate) home: &'a Home,
    pub(crate) cluster: &'a ClusterName,
    pub(crate) tag: &'a Tag,
    /// How long one wait may take. Zero means for ever.
    pub(crate) timeout: Limit,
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
        return tag.map_or(Ok(Vec::new()), |tag| Err(folder.not_found(tag).into()));
    }
    let store = Store::open(home, folder, &Engine::connect().await?, progress).await?;
    let tags = match tag {
        Some(tag) => vec![tag.clone()],
        None => store.folder.own_tags()?,
    };
    let removed = tags.iter().try_for_each(|tag| store.folder.remove(tag));
    store.sweep().await?;
    if store.folder.ids()?.is_none() {
        progress.note("No space is freed while `capdock snapshot list` shows a snapshot whose record cannot be read. Delete it by its tag");
    }
    removed.map(|()| tags)
}
