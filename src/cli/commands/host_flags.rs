//! The flags that connect a cluster to its host.

use std::num::NonZeroU16;
use std::str::FromStr;

use clap::Args;

use crate::api::host::{Mount, Port, RegistryChoice};
use crate::api::node_size::{Memory, NodeSize, parse_cpus};
use crate::api::registry_mirror::RegistryMirror;
use crate::backend::Proxy;
use crate::commands::up::{self, HostFlags};

#[derive(Args)]
pub(super) struct Host {
    /// Give the cluster a local registry: capdock's own, or this container of yours
    #[arg(long, value_name = "CONTAINER", num_args = 0..=1, require_equals = true)]
    registry: Option<Option<String>>,
    /// Forward a TCP port of 127.0.0.1, or of ADDRESS, to a port of the nodes; may be repeated; `none` removes all
    #[arg(short, long, value_name = "[ADDRESS:]HOST_PORT:NODE_PORT", value_parser = or_none::<Port>)]
    publish: Vec<Entry<Port>>,
    /// Mount a folder or file of the host in every node; may be repeated
    #[arg(long, value_name = "HOST_PATH[:NODE_PATH][:ro]", value_parser = up::parse_mount)]
    mount: Vec<Mount>,
    /// Pull the images of Docker Hub, or of REGISTRY, from this mirror first; may be repeated; `none` removes all
    #[arg(long, value_name = "[REGISTRY=]URL", value_parser = or_none::<RegistryMirror>)]
    registry_mirror: Vec<Entry<RegistryMirror>>,
    /// Have the nodes trust the CA certificates in this file; may be repeated; `none` removes all
    #[arg(long, value_name = "FILE", value_parser = certificates)]
    ca_cert: Vec<Entry<String>>,
    /// How many CPUs each node has [default: all of the engine's]
    #[arg(long, value_name = "N", value_parser = parse_cpus)]
    cpus: Option<NonZeroU16>,
    /// How much memory each node has, such as 4Gi [default: all of the engine's]
    #[arg(long, value_name = "QUANTITY")]
    memory: Option<Memory>,
}

/// What one use of a flag adds to its list.
#[derive(Clone)]
struct Entry<T>(Vec<T>);

const NONE: &str = "none";

fn or_none<T: FromStr<Err = String>>(text: &str) -> Result<Entry<T>, String> {
    Ok(Entry(if text == NONE { Vec::new() } else { vec![text.parse()?] }))
}

fn certificates(path: &str) -> Result<Entry<String>, String> {
    Ok(Entry(if path == NONE { Vec::new() } else { up::read_ca(path)? }))
}

/// `None` if the flag was not given.
fn list<T>(entries: Vec<Entry<T>>) -> Option<Vec<T>> {
    (!entries.is_empty()).then(|| entries.into_iter().flat_map(|entry| entry.0).collect())
}

impl Host {
    pub(super) fn flags(self) -> HostFlags {
        HostFlags {
            publish: list(self.publish),
            mounts: Some(self.mount).filter(|mounts| !mounts.is_empty()),
            registry: self.registry.map(|container| RegistryChoice { container }),
            proxy: Proxy::of_this_process(),
            registry_mirrors: list(self.registry_mirror),
            ca_certificates: list(self.ca_cert),
            node_size: NodeSize { cpus: self.cpus, memory: self.memory },
        }
    }
}
