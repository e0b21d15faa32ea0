//! Telling a node's containerd where the registry is.

use super::{Registries, Registry};
use crate::docker::containers::Container;
use crate::docker::error::Result;

const SCRIPT: &str = include_str!("introduce.sh");

/// Safe to repeat, also in a node that runs pods.
pub(crate) async fn introduce(registries: &Registries, registry: &Registry, node: &Container) -> Result<()> {
    // After a move, it may not be the home's.
    let network = node.network.as_deref().unwrap_or(&registries.network);
    registries.connect(registry, network).await?;

    let domain = registries.engine.facts().domain_of(network);
    let url = format!("http://{}.{domain}:{}", registry.container, registry.port);
    let argv = ["sh", "-c", SCRIPT, "sh", &registry.host(), &url];
    registries.containers.exec(node, "set up the registry", &argv).run().await.map(drop)
}
