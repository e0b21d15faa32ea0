//! Sole use of one cluster's snapshots, in the home and in Docker.

use super::{Error, Folder, Result, Tag};
use crate::docker::engine::Engine;
use crate::docker::snapshot::Disks;
use crate::home::Home;
use crate::host::{FileLock, Progress};

pub(crate) struct Store {
    pub(crate) folder: Folder,
    pub(crate) disks: Disks,
    _lock: FileLock,
}

impl Store {
    /// Waits for its turn, and clears up after a command that was interrupted.
    pub(crate) async fn open(home: &Home, folder: Folder, engine: &Engine, progress: &dyn Progress) -> Result<Self> {
        let disks = folder.disks(engine, &home.require_settings()?.id);
        let store = Self { _lock: folder.lock(progress).await?, folder, disks };
        store.sweep().await.map(|()| store)
    }

    /// Fails if a new snapshot cannot have the tag.
    pub(crate) fn check_free(&self, tag: &Tag, may_replace: bool) -> Result<()> {
        match self.folder.has(tag) {
            false => Ok(()),
            true if may_replace => self.folder.check_removable(tag),
            true => Err(Error::Exists(self.folder.cluster.clone(), tag.clone()).into()),
        }
    }

    /// Removes whatever belongs to no snapshot.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let ids = self.folder.ids()?;
        let wanted = |id: &str| ids.as_ref().is_none_or(|ids| ids.contains(id));
        self.folder.sweep(wanted)?;
        Ok(self.disks.sweep(wanted).await?)
    }

    /// Ends a command whose outcome is settled. The next one will sweep if this cannot.
    pub(crate) async fn tidy(&self, progress: &dyn Progress) {
        if let Err(error) = self.sweep().await {
            progress.note(&format!("Could not clear up: {error}"));
        }
    }
}

impl Folder {
    pub(crate) fn disks(&self, engine: &Engine, home_id: &str) -> Disks {
        Disks::new(engine, home_id, &self.cluster.namespace, &self.cluster.name)
    }
}
