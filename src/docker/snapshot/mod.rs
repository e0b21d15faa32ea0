//! A cluster's containers at one instant, kept in Docker.
//!
//! Each container's own layer becomes an image, and the nodes' disks become archives in one volume. The bulk never
//! leaves the engine, which may be in a virtual machine.

mod blueprint;
mod copier;
mod copy;
mod error;
mod reservation;
mod restore;
mod save;
mod sweep;
mod transfer;

use serde::{Deserialize, Serialize};

use self::blueprint::Blueprint;
use self::copier::Checksum;
pub(crate) use self::copy::{Changes, Layout, discard, unfinished};
pub(crate) use self::error::Error;
use self::error::Result;
pub(crate) use self::reservation::Reserved;
pub(crate) use self::restore::Staged;
pub(crate) use self::save::Originals;
pub(crate) use self::sweep::remove_snapshots;
pub(crate) use self::transfer::{Bulk, Checked};
use super::containers::{Container, Containers};
use super::engine::Engine;
use super::ownership::{self};
use crate::docker::label;

/// Begins the name of every volume, image and copier.
const PREFIX: &str = "capdock-snapshot-";
/// The name of the archive of the PersistentVolumes. A node's name has a hyphen.
const STORAGE: &str = "storage";
/// Ends the name of a container that a restore has made, until it takes its place.
pub(crate) const STAGED: &str = ".restoring";

/// What it takes to make a cluster's containers again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Saved {
    /// Names the volume and the images.
    pub(crate) id: String,
    pub(crate) cluster_id: String,
    containers: Vec<SavedContainer>,
    /// That of the PersistentVolumes, if the cluster has storage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    storage: Option<Checksum>,
    /// It has come from another home, without the images of its load balancers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) imported: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedContainer {
    #[serde(flatten)]
    blueprint: Blueprint,
    /// A load balancer has none.
    disk: Option<Checksum>,
}

impl Saved {
    pub(crate) fn nodes(&self) -> usize {
        self.node_blueprints().count()
    }

    fn node_blueprints(&self) -> impl Iterator<Item = &Blueprint> {
        self.containers.iter().filter(|container| container.disk.is_some()).map(|container| &container.blueprint)
    }

    /// Those of its containers.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.containers.iter().map(|container| container.blueprint.name.as_str())
    }

    /// The size of the saved disks.
    pub(crate) fn bytes(&self) -> u64 {
        self.containers
            .iter()
            .filter_map(|container| container.disk.as_ref())
            .chain(&self.storage)
            .map(Checksum::bytes)
            .sum()
    }
}

/// Docker's part of the snapshots that a home has of one cluster. Only one command at a time may use it.
pub(crate) struct Disks {
    engine: Engine,
    containers: Containers,
    home: String,
    namespace: String,
    cluster: String,
}

impl Disks {
    pub(crate) fn new(engine: &Engine, home: &str, namespace: &str, cluster: &str) -> Self {
        Self {
            engine: engine.clone(),
            containers: Containers::new(engine),
            home: home.to_owned(),
            namespace: namespace.to_owned(),
            cluster: cluster.to_owned(),
        }
    }

    fn scope(&self) -> String {
        format!("{}/{}/{}", self.home, self.namespace, self.cluster)
    }

    fn labels(&self) -> [(String, String); 2] {
        [(label::SNAPSHOT_OF.to_owned(), self.home.clone()), (label::SNAPSHOT_CLUSTER.to_owned(), self.scope())]
    }

    fn repository(&self) -> String {
        format!("{PREFIX}{}", self.scope())
    }

    fn image(&self, id: &str, container: &str) -> String {
        format!("{}:{}", self.repository(), image_tag(id, container))
    }

    /// The containers that the home has under the cluster's name, whichever cluster of that name they were made for.
    async fn present(&self) -> Result<Vec<Container>> {
        let mut found = ownership::namesakes(&self.containers, &self.cluster).await?;
        found.retain(|container| container.label(label::NAMESPACE) == Some(&self.namespace));
        Ok(ownership::owned(&self.containers, &self.home, found).await?)
    }
}

fn volume_name(id: &str) -> String {
    format!("{PREFIX}{id}")
}

fn image_tag(id: &str, container: &str) -> String {
    format!("{id}-{container}")
}
