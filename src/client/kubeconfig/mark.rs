//! What makes an entry of a kubeconfig capdock's.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::client::ClusterName;

const VERSION: u32 = 1;
/// The home in the mark of a cluster that has moved.
const NO_HOME: &str = "";

/// The management API is marked like a cluster, by a name that none can have.
pub(super) const MANAGEMENT_API: ClusterName = ClusterName { namespace: String::new(), name: String::new() };

/// Says for which home and cluster an entry was written. It follows a context that the user renames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    version: u32,
    home: String,
    namespace: String,
    cluster: String,
}

impl Mark {
    pub(super) fn new(home: &Path, cluster: &ClusterName) -> Self {
        Self {
            version: VERSION,
            home: resolved(home).display().to_string(),
            namespace: cluster.namespace.clone(),
            cluster: cluster.name.clone(),
        }
    }

    pub(super) fn released(self) -> Self {
        Self { home: NO_HOME.to_owned(), ..self }
    }

    /// However either path is spelt.
    pub(super) fn is_of(&self, home: &Path) -> bool {
        resolved(Path::new(&self.home)).to_string_lossy() == resolved(home).to_string_lossy()
    }

    pub(super) fn is_for(&self, cluster: &ClusterName) -> bool {
        self.namespace == cluster.namespace && self.cluster == cluster.name
    }

    /// The cluster has moved, or the home has been renamed or removed.
    pub(super) fn is_homeless(&self) -> bool {
        !Path::new(&self.home).exists()
    }
}

/// Without links, `..` or a final slash. The path need not exist, as after `uninstall`.
fn resolved(path: &Path) -> PathBuf {
    let (parent, last) = match (path.canonicalize(), path.parent(), path.components().next_back()) {
        (Ok(real), ..) => return real,
        (Err(error), Some(parent), Some(last)) if error.kind() == ErrorKind::NotFound => (resolved(parent), last),
        _ => return path.to_owned(),
    };
    match (last, parent.join(last).read_link()) {
        (Component::ParentDir, _) => parent.parent().unwrap_or(&parent).to_owned(),
        // A link through a missing folder may lead back to itself, so each is followed by one step only.
        (_, Ok(target)) => dangling(&parent.join(target)),
        (_, Err(_)) => parent.join(last),
    }
}

/// The target of a link that leads nowhere: its folder resolved, and its own name as it is.
fn dangling(target: &Path) -> PathBuf {
    let folder = target.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(target.file_name()).map_or_else(|| target.components().collect(), |(folder, name)| folder.join(name))
}
