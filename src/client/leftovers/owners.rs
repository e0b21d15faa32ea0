//! The objects in the management API that account for containers.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use kube::Client;

use crate::api::core::Cluster;
use crate::api::identity::ClusterId;
use crate::api::infrastructure::{DevCluster, DevMachine, DockerCluster, DockerMachine};
use crate::client::{ClusterName, Result, request};
use crate::docker::inventory::Membership;
use crate::object::{Dynamic, Kind, Object};

/// A namespace and a name.
type Key = (String, String);

#[derive(Debug, Default)]
pub(crate) struct Owners {
    pub(super) cluster_ids: BTreeSet<String>,
    /// The Clusters that are neither paused nor absent. Any other may be on its way in, with machines yet to come.
    pub(super) settled: BTreeSet<Key>,
    /// The UID of each infrastructure machine.
    pub(super) machines: BTreeMap<Key, String>,
}

impl Owners {
    /// A kind that cannot be listed is an error, never an empty list.
    pub(super) async fn read(client: &Client) -> Result<Self> {
        // First, because a Cluster is resumed only once all of its objects are there.
        let clusters = request::list::<Cluster>(client, None).await?;
        let infra_clusters = [DockerCluster::api_resource(), DevCluster::api_resource()];
        let machines = [DockerMachine::api_resource(), DevMachine::api_resource()];
        let (infra_clusters, machines) = futures::try_join!(
            try_join_all(infra_clusters.map(|kind| request::list_dynamic(client, None, kind))),
            try_join_all(machines.iter().map(|kind| request::list_metadata(client, None, kind))),
        )?;
        let recorded = clusters.iter().filter_map(|it| ClusterId::of(&it.metadata, None));
        // An infrastructure cluster may outlive its Cluster.
        let served = infra_clusters.iter().flatten().filter_map(Dynamic::served_cluster_id);
        let machines = machines.into_iter().flatten().map(|machine| machine.metadata);
        Ok(Self {
            cluster_ids: recorded.chain(served).map(|id| id.to_string()).collect(),
            settled: (clusters.iter().filter(|cluster| !cluster.is_paused()))
                .map(|cluster| (cluster.namespace().to_owned(), cluster.name().to_owned()))
                .collect(),
            machines: machines.filter_map(|it| Some(((it.namespace?, it.name?), it.uid?))).collect(),
        })
    }

    /// Says which owner is gone, if one is.
    pub(super) fn loss(&self, member: &Membership) -> Option<String> {
        let key = |name: &str| (member.namespace.to_owned(), name.to_owned());
        let cluster = ClusterName { namespace: member.namespace.to_owned(), name: member.cluster.to_owned() };
        let is_settled = self.settled.contains(&key(member.cluster));
        // A move gives a machine a new UID, and a new cluster of the name may give a new machine the old name.
        let machine = member.machine.map(|(name, uid)| (name, self.machines.get(&key(name)).map(|now| now == uid)));
        match (self.cluster_ids.contains(member.cluster_id), machine) {
            (_, Some((_, Some(true)))) => None,
            (false, _) if is_settled => Some(format!("it is of an earlier cluster {cluster}")),
            (false, _) => Some(format!("cluster {cluster} is gone")),
            (true, Some((name, None))) if is_settled => Some(format!("machine {name} of cluster {cluster} is gone")),
            (true, _) => None,
        }
    }
}
