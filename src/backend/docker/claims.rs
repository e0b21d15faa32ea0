//! What the daemon asks and does about whose a cluster is.

use std::collections::BTreeSet;

use crate::api::identity::{ClusterId, ClusterRef};
use crate::backend::docker::Docker;
use crate::docker::error::Result;
use crate::docker::handover::{NOBODY, holder_in, replace_claim};
use crate::docker::label;
use crate::docker::ownership::{self};

impl Docker {
    /// Whether the cluster has any container, whoever owns it.
    pub(crate) async fn has(&self, cluster: &ClusterRef) -> Result<bool> {
        Ok(!ownership::members(&self.containers, cluster).await?.is_empty())
    }

    /// Gives up a cluster whose objects have gone to a management API of which nothing is known.
    ///
    /// It goes by name, since the objects may have lost their annotations on the way out.
    pub(crate) async fn disown(&self, namespace: &str, name: &str) -> Result<()> {
        let namesakes = ownership::namesakes(&self.containers, name).await?;
        let here = namesakes.iter().filter(|container| container.label(label::NAMESPACE) == Some(namespace));
        let ids: BTreeSet<_> = here.filter_map(|it| ClusterId::parse(it.label(label::CLUSTER_ID)?)).collect();
        for id in ids {
            let cluster = ClusterRef { namespace: namespace.to_owned(), name: name.to_owned(), id };
            if holder_in(&self.containers, &cluster).await?.as_ref() == Some(&self.home_id) {
                replace_claim(&self.containers, &cluster, NOBODY).await?;
            }
        }
        Ok(())
    }

    /// The network that a cluster's next container joins. A cluster that was moved here stays on the one that it has.
    pub(crate) async fn network_of(&self, cluster: &ClusterRef) -> Result<String> {
        let members = ownership::members(&self.containers, cluster).await?;
        Ok(members.into_iter().find_map(|container| container.network).unwrap_or_else(|| self.network.clone()))
    }
}
