//! The built-in pod network: plugins that every node image has, and a route to each other node.

mod script;

use std::collections::BTreeMap;

use futures::future::join_all;
use ipnet::IpNet;

use self::script::Peer;
use super::containers::{Container, Life};
use super::error::Result;
use super::events::Topic;
use super::{Docker, ownership};
use crate::backend::{ClusterRef, Ranges};
use crate::runtime::Pass;

impl Docker {
    /// Connects the running nodes that have pod ranges. `pod_ranges` is by container name.
    ///
    /// The routes to a stopped node stay, since it may come back while the daemon is down.
    pub(crate) async fn connect_pods(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        ranges: &Ranges,
        pod_ranges: &BTreeMap<String, Vec<IpNet>>,
    ) -> Result<()> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        let mut nodes = ownership::namesakes(&self.containers, &cluster.name).await?;
        nodes.retain(|node| node.is_in(cluster));
        let (nodes, peers): (Vec<_>, Vec<_>) = nodes
            .iter()
            .filter_map(|node| {
                let pods = pod_ranges.get(&node.name).filter(|pods| !pods.is_empty())?.clone();
                Some((node, Peer { name: node.name.clone(), pods, addresses: node.addresses.clone() }))
            })
            .unzip();

        // One node that fails keeps no other from being connected.
        let connect = |(node, own)| self.connect(node, script::install(own, &peers, ranges));
        let running = nodes.into_iter().zip(&peers).filter(|(node, _)| node.life == Life::Running);
        join_all(running.map(connect)).await.into_iter().collect()
    }

    async fn connect(&self, node: &Container, script: String) -> Result<()> {
        if self.known(&node.id, |known| known.pod_network_script.as_ref() != Some(&script)) {
            self.known(&node.id, |known| known.pod_network_script = None);
            match self.containers.exec(node, "set up the pod network", &["sh", "-c", &script]).run().await {
                Ok(_) => self.known(&node.id, |known| known.pod_network_script = Some(script)),
                Err(error) if self.still_runs(node).await => return Err(error),
                // It was removed meanwhile, and Docker's event brings another pass.
                Err(_) => {}
            }
        }
        Ok(())
    }

    async fn still_runs(&self, node: &Container) -> bool {
        self.containers.named(&node.name).await.map_or(true, |found| found.is_some_and(|it| it.life == Life::Running))
    }
}
