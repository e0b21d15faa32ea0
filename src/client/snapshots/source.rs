//! A snapshot as users name it to start a copy: `CLUSTER:TAG`.

use std::fmt;

use super::{Folder, Result, Tag};
use crate::client::ClusterName;
use crate::home::Home;

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) cluster: ClusterName,
    pub(crate) tag: Tag,
}

impl Source {
    /// Fails unless the home has the snapshot.
    pub(crate) fn folder(&self, home: &Home) -> Result<Folder> {
        let folder = Folder::of(home, &self.cluster)?;
        if folder.has(&self.tag) { Ok(folder) } else { Err(folder.not_found(&self.tag).into()) }
    }

    /// What tells it from an earlier or later snapshot with its tag.
    pub(crate) fn id(&self, home: &Home) -> Result<String> {
        Ok(self.folder(home)?.read(&self.tag)?.saved.id)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.cluster.name, self.tag)
    }
}
