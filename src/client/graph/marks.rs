//! The labels and annotations that clusterctl defines for a move, and the kinds that a move treats specially.

use crate::api::keys::group;
use crate::client::view::{ADD_ON_KIND, Object};

/// On an object or its CRD: it moves although no Cluster owns it.
pub(crate) const FORCE_MOVE: [&str; 2] =
    ["clusterctl.cluster.x-k8s.io/move", "clusterctl.cluster.x-k8s.io/move-hierarchy"];
/// A provider holds a move back with this annotation until it has come to rest.
pub(crate) const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";

pub(crate) fn is_cluster(object: &Object) -> bool {
    object.is_core("Cluster")
}

pub(crate) fn is_class(object: &Object) -> bool {
    object.is_core("ClusterClass")
}

fn is_resource_set(object: &Object) -> bool {
    object.resource.group == group::ADDONS && object.kind() == ADD_ON_KIND
}

pub(crate) fn is_binding(object: &Object) -> bool {
    object.resource.group == group::ADDONS && object.kind() == "ClusterResourceSetBinding"
}

/// Pausing these pauses all the others.
pub(crate) fn is_pausable(object: &Object) -> bool {
    is_cluster(object) || is_class(object) || is_resource_set(object)
}
