//! The objects in the management API that account for containers.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client};

use crate::api::core::Cluster;
use crate::api::identity::ClusterId;
use crate::api::infrastructure::{DevCluster, DevMachine, DockerCluster, DockerMachine};
use crate::api::keys::annotation;
use crate::client::{ClusterName, Doing, Result, request};
use crate::docker::inventory::Membership;
use crate::object::Object;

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
        let (infra_clusters, machines) = futures::try_join!(
            objects(client, [ApiResource::erase::<DockerCluster>(&()), ApiResource::erase::<DevCluster>(&())]),
            metadata(client, [ApiResource::erase::<DockerMachine>(&()), ApiResource::erase::<DevMachine>(&())]),
        )?;
        let recorded = clusters.iter().filter_map(|it| Some(ClusterId::of(&it.metadata, None)?.to_string()));
        Ok(Self {
            cluster_ids: recorded.chain(infra_clusters.iter().filter_map(served_id)).collect(),
            settled: (clusters.iter().filter(|cluster| !cluster.is_paused()))
                .map(|cluster| (cluster.namespace().to_owned(), cluster.name().to_owned()))
                .collect(),
            machines: machines.into_iter().filter_map(|it| Some(((it.namespace?, it.name?), it.uid?))).collect(),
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

/// An infrastructure cluster may outlive its Cluster, or be of the first stored format.
fn served_id(object: &DynamicObject) -> Option<String> {
    let stored = || object.metadata.annotations.as_ref()?.get(annotation::CLUSTER_ID).map(String::as_str);
    object.data["status"]["clusterID"].as_str().or_else(stored).map(str::to_owned)
}

async fn objects(client: &Client, kinds: [ApiResource; 2]) -> Result<Vec<DynamicObject>> {
    let mut all = Vec::new();
    for kind in kinds {
        let listed = Api::<DynamicObject>::all_with(client.clone(), &kind).list(&ListParams::default()).await;
        all.extend(listed.doing(format!("list {}", kind.plural))?);
    }
    Ok(all)
}

async fn metadata(client: &Client, kinds: [ApiResource; 2]) -> Result<Vec<ObjectMeta>> {
    let mut all = Vec::new();
    for kind in kinds {
        let listed = Api::<DynamicObject>::all_with(client.clone(), &kind).list_metadata(&ListParams::default()).await;
        all.extend(listed.doing(format!("list {}", kind.plural))?.into_iter().map(|object| object.metadata));
    }
    Ok(all)
}
