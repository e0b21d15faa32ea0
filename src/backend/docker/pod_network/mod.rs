//! The built-in pod network: plugins that every node image has, and a route to each other node.

mod policy;
mod script;

use std::collections::BTreeMap;

use ipnet::IpNet;

use self::script::Peer;
use super::events::Topic;
use super::{Docker, upkeep};
use crate::api::identity::ClusterRef;
use crate::backend::{ApiAccess, Ranges};
use crate::docker::containers::Container;
use crate::docker::error::Result;
use crate::docker::ownership;
use crate::host::bounded::join_all;
use crate::runtime::Pass;

impl Docker {
    /// The routes to a stopped node stay, since it may come back while the daemon is down.
    pub(super) async fn connect_nodes(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        ranges: &Ranges,
        pod_ranges: &BTreeMap<String, Vec<IpNet>>,
        access: Option<&ApiAccess>,
    ) -> Result<Option<String>> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        let mut nodes = ownership::namesakes(&self.containers, &cluster.name).await?;
        nodes.retain(|node| node.is_in(cluster));
        let (nodes, peers): (Vec<_>, Vec<_>) = nodes
            .iter()
            .filter_map(|node| {
                let pods = pod_ranges.get(node.original_name()).filter(|pods| !pods.is_empty())?.clone();
                Some((node, Peer { name: node.name.clone(), pods, addresses: node.addresses.clone() }))
            })
            .unzip();

        // One node that fails keeps no other from being connected.
        let connect = |(node, own)| self.connect(pass, node, script::install(own, &peers, ranges, access));
        upkeep::worst(join_all(nodes.into_iter().zip(&peers).map(connect)).await)
    }

    async fn connect(&self, pass: &Pass, node: &Container, script: String) -> Result<Option<String>> {
        // It holds a token, and the engine shows a command line to whoever follows its events.
        let install = self.containers.exec(node, "set up the pod network", &["sh", "-c", r#"eval "$(cat)""#]);
        let set_up = async {
            let lacking = install.send(script.clone()).await?.trim().to_owned();
            self.known(&node.id, |known| known.lacking_tool = Some(lacking).filter(|tool| !tool.is_empty()));
            Ok(())
        };
        let hindrance = self.keep_up(pass, node, ("pod network", &script), set_up).await?;
        let unenforced = |tool| {
            format!(
                "{} enforces no NetworkPolicy, since its image has no {tool}. Run `capdock image build --force` and \
                 `capdock rollout restart`, or `capdock up --disable network-policy`",
                node.name
            )
        };
        Ok(hindrance.or_else(|| self.known(&node.id, |known| known.lacking_tool.clone()).map(unenforced)))
    }
}
