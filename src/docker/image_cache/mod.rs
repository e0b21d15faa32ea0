//! A read-only registry that a node's containerd asks before any other.
//!
//! It has the images of the engine, and fetches any other from its registry, once for all nodes. Whatever it refuses,
//! containerd asks the registry for by itself, with the pod's credentials.

mod download;
mod export;
mod flights;
mod server;
mod store;
#[cfg(test)]
mod tests;
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

use futures::stream;

use self::download::Downloads;
use self::export::Exports;
pub(crate) use self::store::is_own_file;
use self::store::{Digest, Store};
pub(crate) use self::upstream::Access;
use self::upstream::Upstream;
use super::containers::{Container, Containers};
use super::relay::Link;

/// Where a node finds it on its own loopback. It lies near the kubelet's ports, below the NodePorts.
pub(crate) const PORT: u16 = 10290;
const MAX_BYTES: u64 = 10 << 30;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct ImageCache {
    containers: Containers,
    store: Store,
    exports: Exports,
    downloads: Downloads,
}

/// The part of an image's name before its tag, in full.
#[derive(Clone, Debug, PartialEq)]
struct Repository {
    registry: String,
    path: String,
}

/// Why the node has to ask the registry itself. If that fails too, containerd reports this and not its own error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
enum Refusal {
    #[error("{0} does not have it")]
    Missing(String),
    #[error("{0} either does not have it or wants credentials for it")]
    Denied(String),
    /// No registry has said anything about it.
    #[error("{0}")]
    Unanswered(String),
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        Self::Unanswered(error.to_string())
    }
}

/// The cache, as it serves one node.
struct Session {
    cache: ImageCache,
    upstream: Arc<Upstream>,
}

impl ImageCache {
    /// The `folder` is created when there is something to keep.
    pub(crate) fn new(containers: Containers, folder: PathBuf) -> Self {
        let store = Store::new(folder, MAX_BYTES);
        Self { containers, store, exports: Exports::default(), downloads: Downloads::default() }
    }

    /// Opens [`PORT`] in a node that has booted.
    pub(crate) async fn link(&self, node: &Container) -> std::io::Result<Link> {
        Link::on_loopback_of(&self.containers, node, PORT).await
    }

    /// Serves a node until the link to it breaks, and says why it did.
    pub(crate) async fn serve(self, link: Link, access: Access) -> std::io::Error {
        let router = server::router(Session { cache: self, upstream: Arc::new(Upstream::new(access)) });
        link.run(stream::pending(), |connection| drop(tokio::spawn(server::converse(connection, router.clone())))).await
    }
}

impl Session {
    /// The manifest that a tag stands for.
    async fn resolve(&self, repository: &Repository, tag: &str) -> Result<Digest, Refusal> {
        let ImageCache { containers, store, exports, .. } = &self.cache;
        if let Some(image) = export::find(containers, repository, tag).await
            && !self.upstream.has_moved_on(repository, tag, &image.published_as).await
        {
            return exports.manifest_of(containers, store, &image.id).await;
        }
        let name = (&repository.registry, self.upstream.mirror_of(repository), &repository.path, tag);
        match self.upstream.resolve(repository, tag).await {
            Ok(digest) => Ok(store.remember(&name, &digest).map(|()| digest)?),
            Err(refusal @ Refusal::Unanswered(_)) => store.recall(&name).ok_or(refusal),
            Err(refusal) => Err(refusal),
        }
    }

    async fn manifest(&self, repository: &Repository, digest: &Digest) -> Result<Vec<u8>, Refusal> {
        let store = &self.cache.store;
        if let Some(kept) = store.read(digest) {
            return Ok(kept);
        }
        let manifest = self.upstream.manifest(repository, &digest.to_string()).await?;
        store.add(store.draft()?, stream::iter([Ok(manifest.clone().into())]), Some(digest), drop).await?;
        Ok(manifest)
    }
}
