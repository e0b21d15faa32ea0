//! The volume that holds a cluster's PersistentVolumes. Every node mounts it, so the data outlives each of them.

use bollard::models::{Mount, MountType, MountVolumeOptions};

use super::{label, ownership};
use crate::api::identity::ClusterRef;

/// Where the nodes have it.
pub(crate) const PATH: &str = "/mnt/capdock/volumes";

/// The folder of the PersistentVolume with this name.
pub(crate) fn path_of(name: &str) -> String {
    format!("{PATH}/{name}")
}

pub(crate) fn volume_name(cluster_id: &str) -> String {
    format!("capdock-storage-{cluster_id}")
}

/// The engine makes the volume along with the first container that asks for it.
pub(crate) fn mount(home: &str, cluster: &ClusterRef) -> Mount {
    let labels = ownership::labels(cluster, &[(label::STORAGE_FORMAT, "1"), (label::CREATED_BY, home)]);
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume_name(cluster.id.as_str())),
        target: Some(PATH.to_owned()),
        volume_options: Some(MountVolumeOptions { labels: Some(labels), ..Default::default() }),
        ..Default::default()
    }
}
