//! Connections to workload clusters. This module looks and acts; controllers decide.

mod address;
pub(crate) mod etcd;
mod link;
pub(crate) mod nodes;
pub(crate) mod objects;
pub(crate) mod tokens;
mod transport;
pub(crate) mod tunnel;
mod typed;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Client;
use parking_lot::Mutex;

pub(crate) use self::address::Address;
use self::address::Vantage;
use self::link::Link;
use crate::api::core::Cluster;
use crate::api::power::Power;
use crate::object::{Key, Kind, Object};
use crate::runtime::{Error, Reader, Result};

const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// Why a cluster's API cannot be used now.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unreachable {
    #[error("the Secret {0} does not exist yet")]
    NoKubeconfig(String),
    #[error("the Secret {secret} holds no usable kubeconfig: {fault}")]
    BadKubeconfig { secret: String, fault: String },
    /// There is no verdict yet, as just after the daemon has started.
    #[error("connecting to the cluster's API")]
    Connecting,
    #[error("the cluster's API does not answer: {cause}")]
    Down { cause: String, since: Timestamp },
    #[error("the cluster is stopped")]
    Stopped,
}

/// One connection for each cluster, which all controllers share.
#[derive(Clone, Default)]
pub(crate) struct Workloads {
    links: Arc<Mutex<HashMap<Key, Arc<Link>>>>,
    vantage: Vantage,
}

impl Workloads {
    pub(crate) fn in_pod() -> Self {
        Self { vantage: Vantage::Pod, ..Self::default() }
    }

    /// Never waits for the cluster: a task keeps the connection, and wakes the pass when it comes or goes.
    pub(crate) async fn connect(&self, reader: &Reader, cluster: &Cluster) -> Result<Result<Workload, Unreachable>> {
        if Power::of(&cluster.metadata) == Power::Stopped {
            // So nothing that was seen before the stop counts after it.
            self.disconnect(&cluster.key());
            return Ok(Err(Unreachable::Stopped));
        }
        let address = Address::of(reader, cluster, self.vantage).await?;
        let mut links = self.links.lock();
        let known = links.get(&cluster.key()).filter(|link| link.serves(cluster)).cloned();
        let link = match (address, known) {
            (Ok(address), Some(link)) if link.address == address => link,
            // The Secret may be deleted before the Machines that still need the connection.
            (Err(Unreachable::NoKubeconfig(_)), Some(link)) => link,
            (Err(why), _) => return Ok(Err(why)),
            (Ok(address), _) => {
                let link = Link::open(cluster, address);
                links.insert(cluster.key(), link.clone());
                link
            }
        };
        Ok(link.workload(reader.waker()))
    }

    pub(crate) fn disconnect(&self, cluster: &Key) {
        self.links.lock().remove(cluster);
    }

    /// Ends the connections of Clusters that have gone, for a process in which the Cluster controller does not.
    pub(crate) async fn disconnect_deleted(&self, reader: &Reader) -> Infallible {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let connected: Vec<Key> = self.links.lock().keys().cloned().collect();
            for key in connected {
                if let Ok(None) = reader.within(&key.namespace).get::<Cluster>(&key.name).await {
                    self.disconnect(&key);
                }
            }
        }
    }

    /// A client of its own, for asking a cluster that may never have answered.
    pub(crate) async fn dial(&self, reader: &Reader, cluster: &Cluster) -> Result<Client> {
        let address = Address::of(reader, cluster, self.vantage).await?.map_err(Error::other)?;
        address.client().await.map_err(Error::other)
    }
}

/// A cluster whose API answers. Its methods read caches, and a change to what they read wakes the pass.
/// A call through [`Self::client`] can hang, so it belongs in `Pass::outside`.
#[derive(Clone)]
pub(crate) struct Workload {
    client: Client,
    cache: Reader,
    connected_since: Timestamp,
}

impl Workload {
    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    /// Since when we have seen the cluster without a gap.
    pub(crate) fn connected_since(&self) -> Timestamp {
        self.connected_since
    }

    /// Is not woken by a kubelet's reports.
    pub(crate) fn ignoring_status(&self) -> Self {
        Self { cache: self.cache.ignoring_status(), ..self.clone() }
    }

    pub(crate) async fn node(&self, name: &str) -> Result<Option<Node>> {
        self.cache.get(name).await
    }

    pub(crate) async fn nodes(&self) -> Result<Vec<Node>> {
        self.cache.list().await
    }

    /// Every object of a kind. The first call for it starts a watch.
    pub(crate) async fn all<K: Kind>(&self) -> Result<Vec<K>> {
        self.cache.list().await
    }

    pub(crate) async fn node_with_provider_id(&self, provider_id: &str) -> Result<Option<Node>> {
        let mut nodes = self.cache.members::<Node>(provider_id).await?;
        match nodes.as_slice() {
            [a, b, ..] => Err(Error::other(format!(
                "Nodes {} and {} both have the provider ID {provider_id}",
                a.name(),
                b.name()
            ))),
            _ => Ok(nodes.pop()),
        }
    }

    /// The pods of `kube-system` that have a `tier` label, as kubeadm's static pods do.
    pub(crate) async fn system_pods(&self) -> Result<Vec<Pod>> {
        self.cache.list().await
    }
}
