//! Sole use of one cluster's snapshots, in the home and in Docker.

use super::{Folder, Result};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::snapshot::Vault;
use crate::management::home::FileLock;
use crate::management::{Home, Progress};

pub(super) struct Keeper {
    pub(super) folder: Folder,
    pub(super) vault: Vault,
    _lock: FileLock,
}

impl Keeper {
    /// Waits for its turn, and clears up after a command that was interrupted.
    pub(super) async fn open(home: &Home, folder: Folder, engine: &Engine, progress: &dyn Progress) -> Result<Self> {
        let vault = folder.vault(engine, &home.require_settings()?.id);
        let keeper = Self { _lock: folder.lock(progress).await?, folder, vault };
        keeper.sweep().await.map(|()| keeper)
    }

    /// Removes whatever belongs to no snapshot.
    pub(super) async fn sweep(&self) -> Result<()> {
        let ids = self.folder.ids()?;
        let wanted = |id: &str| ids.as_ref().is_none_or(|ids| ids.contains(id));
        self.folder.sweep(wanted)?;
        Ok(self.vault.sweep(wanted).await?)
    }

    /// Ends a command whose outcome is settled. The next one will sweep if this cannot.
    pub(super) async fn tidy(&self, progress: &dyn Progress) {
        if let Err(error) = self.sweep().await {
            progress.note(&format!("Could not clear up: {error}"));
        }
    }
}

impl Folder {
    pub(super) fn vault(&self, engine: &Engine, home_id: &str) -> Vault {
        Vault::new(engine, home_id, &self.cluster.namespace, &self.cluster.name)
    }
}
