//! The flags that connect a cluster to its host.

use clap::Args;

use crate::api::host::{Mount, Port, RegistryChoice};
use crate::backend::Proxy;
use crate::commands::up::{self, HostFlags};

#[derive(Args)]
pub(super) struct Host {
    /// Give the cluster a local registry: capdock's own, or this container of yours
    #[arg(long, value_name = "CONTAINER", num_args = 0..=1, require_equals = true)]
    registry: Option<Option<String>>,
    /// Forward a TCP port of 127.0.0.1, or of ADDRESS, to a port of the nodes; may be repeated; `none` removes all
    #[arg(short, long, value_name = "[ADDRESS:]HOST_PORT:NODE_PORT", value_parser = published)]
    publish: Vec<Published>,
    /// Mount a folder or file of the host in every node; may be repeated
    #[arg(long, value_name = "HOST_PATH[:NODE_PATH][:ro]", value_parser = up::parse_mount)]
    mount: Vec<Mount>,
}

#[derive(Clone)]
struct Published(Option<Port>);

fn published(text: &str) -> Result<Published, String> {
    (text != "none").then(|| text.parse()).transpose().map(Published)
}

impl Host {
    pub(super) fn flags(self) -> HostFlags {
        HostFlags {
            publish: (!self.publish.is_empty()).then(|| self.publish.iter().filter_map(|port| port.0).collect()),
            mounts: Some(self.mount).filter(|mounts| !mounts.is_empty()),
            registry: self.registry.map(|container| RegistryChoice { container }),
            proxy: Proxy::of_this_process(),
        }
    }
}
