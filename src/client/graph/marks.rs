//! The labels and annotations that clusterctl defines for a move, and the kinds that a move treats specially.

use crate::api::addons::{ClusterResourceSet, ClusterResourceSetBinding};
use crate::api::core::{Cluster, ClusterClass};
use crate::object::Dynamic;

/// On an object or its CRD: it moves although no Cluster owns it.
pub(crate) const FORCE_MOVE: [&str; 2] =
    ["clusterctl.cluster.x-k8s.io/move", "clusterctl.cluster.x-k8s.io/move-hierarchy"];
/// A provider holds a move back with this annotation until it has come to rest.
pub(crate) const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";

pub(crate) fn is_cluster(object: &Dynamic) -> bool {
    object.is_a::<Cluster>()
}

pub(crate) fn is_class(object: &Dynamic) -> bool {
    object.is_a::<ClusterClass>()
}

fn is_resource_set(object: &Dynamic) -> bool {
    object.is_a::<ClusterResourceSet>()
}

pub(crate) fn is_binding(object: &Dynamic) -> bool {
    object.is_a::<ClusterResourceSetBinding>()
}

/// Pausing these pauses all the others.
pub(crate) fn is_pausable(object: &Dynamic) -> bool {
    is_cluster(object) || is_class(object) || is_resource_set(object)
}
