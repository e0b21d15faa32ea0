//! Telling a node's containerd where the registry is.

use super::{Registries, Registry};
use crate::backend::docker::containers::Container;
use crate::backend::docker::error::{Result, failed_to};

const SCRIPT: &str = include_str!("introduce.sh");

/// Safe to repeat, also in a node that runs pods.
pub(in crate::backend::docker) async fn introduce(
    registries: &Registries,
    registry: &Registry,
    node: &Container,
) -> Result<()> {
    let containers = &registries.containers;
    // After a move, the node's network may not be the home's.
    let inspected = containers.docker.inspect_container(&node.id, None).await;
    let config = inspected.map_err(failed_to(format!("inspect {}", node.name)))?.host_config;
    let network = config.and_then(|config| config.network_mode).unwrap_or_default();
    registries.connect(registry, &network).await?;

    let url = format!("http://{}.{network}:{}", registry.container, registry.port);
    let argv = ["sh", "-c", SCRIPT, "sh", &registry.host(), &url];
    containers.exec(node, "set up the registry", &argv).run().await.map(drop)
}
