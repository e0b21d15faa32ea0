//! Whether controllers could take a graph up from its specs alone.

use super::marks::is_cluster;
use super::pause::{PAUSED_FOR, holds_still};
use super::{Error, Graph, Result};
use crate::api::condition::types;
use crate::management::clusters::view::Object;

/// More would say the same.
const MAX_SHOWN: usize = 5;

impl Graph {
    /// Fails while something is being created or deleted: how far that has come is told by status, which is not carried.
    pub(crate) fn check_settled(&self) -> Result<()> {
        let unsettled = self.own().filter_map(|item| Some(format!("{} {}", item.object, self.change(&item.object)?)));
        let unsettled: Vec<_> = unsettled.take(MAX_SHOWN).collect();
        if unsettled.is_empty() { Ok(()) } else { Err(Error::Unsettled(unsettled)) }
    }

    fn change(&self, object: &Object) -> Option<&'static str> {
        let lacks = |pointer| object.fields.pointer(pointer).is_none_or(|value| *value == false);
        if object.is_deleting() {
            Some("is being deleted")
        } else if is_cluster(object) && !is_dormant(object) {
            let has_plane = object.control_plane_ref().is_some() || object.has_topology();
            let has_infrastructure = object.infrastructure_ref().is_some() || object.has_topology();
            if has_infrastructure && lacks("/status/initialization/infrastructureProvisioned") {
                Some("has no infrastructure yet")
            } else {
                (has_plane && !object.conditions.is_true(types::CONTROL_PLANE_INITIALIZED))
                    .then_some("has no control plane yet")
            }
        } else if object.is_core("Machine") {
            let cluster = self.clusters().find(|cluster| object.text("/spec/clusterName") == Some(cluster.name()));
            let sign = if cluster.is_some_and(is_dormant) { "/spec/providerID" } else { "/status/nodeRef" };
            lacks(sign).then_some("has no Node yet")
        } else {
            None
        }
    }
}

/// The user has kept the Cluster paused since it came here, so it has no status to go by.
fn is_dormant(cluster: &Object) -> bool {
    let has_status = cluster.fields.pointer("/status/initialization").is_some();
    holds_still(cluster) && cluster.annotation(PAUSED_FOR).is_none() && !has_status
}
