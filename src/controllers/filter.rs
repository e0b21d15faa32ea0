//! Which objects a daemon attends to.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::core::Cluster;
use crate::contract;
use crate::object::Object;
use crate::runtime::{Error, ObjectFilter, Reader, Result, Tenure};

pub(crate) const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";

/// It limits what is reconciled, and not what is read: a Cluster's class may be in any namespace.
pub(crate) struct Filter {
    pub(crate) namespace: Option<String>,
    pub(crate) watch_filter: Option<String>,
    pub(crate) tenure: Tenure,
}

#[async_trait::async_trait]
impl ObjectFilter for Filter {
    async fn covers(&self, reader: &Reader, object: &ObjectMeta) -> Result<bool> {
        // When a process resumes, a pass may begin before the task that keeps the lease has run.
        if !self.tenure.holds() {
            return Err(Error::other("the lease may be another daemon's by now"));
        }
        if self.namespace.as_ref().zip(object.namespace.as_ref()).is_some_and(|(only, its)| only != its) {
            return Ok(false);
        }
        let Some(wanted) = &self.watch_filter else { return Ok(true) };
        if let Some(value) = object.labels.as_ref().and_then(|labels| labels.get(WATCH_FILTER)) {
            return Ok(value == wanted);
        }
        // Otherwise every template would need the label, so that the objects made from it have it.
        let name = contract::cluster_name(object).unwrap_or_default();
        let cluster = reader.ignoring_status().get::<Cluster>(name).await?;
        Ok(cluster.is_some_and(|cluster| cluster.label(WATCH_FILTER) == Some(wanted)))
    }
}
