//! The keys of all labels on containers, volumes and networks. They are a stored format, and cannot change.

use std::collections::HashMap;

pub(crate) type Labels = HashMap<String, String>;

pub(crate) fn set<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Several values as that of one label.
pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

// kind and Cluster API's Docker provider define these.
pub(crate) const KIND_CLUSTER: &str = "io.x-k8s.kind.cluster";
pub(crate) const KIND_ROLE: &str = "io.x-k8s.kind.role";
pub(crate) const FAILURE_DOMAIN: &str = "io.x-k8s.cluster.failureDomain";

/// The version of the labels on a cluster's containers, and of the layout of claims.
pub(crate) const FORMAT: &str = "capdock.cluster-format";
pub(crate) const CLUSTER_ID: &str = "capdock.cluster-id";
pub(crate) const NAMESPACE: &str = "capdock.namespace";
pub(crate) const MACHINE: &str = "capdock.machine";
pub(crate) const MACHINE_UID: &str = "capdock.machine-uid";
/// On a container, the ID of the home that made it.
pub(crate) const CREATED_BY: &str = "capdock.created-by";
/// On a claim, the ID of the home that owns the cluster.
pub(crate) const CLAIMED_BY: &str = "capdock.claimed-by";
/// On a node that is a copy, the name of the container that its Node was first registered from.
pub(crate) const ORIGINAL_NAME: &str = "capdock.original-name";
/// On a node that is a copy, the addresses of the original cluster. It cannot reach them, so nobody is given them.
pub(crate) const FENCED_ADDRESSES: &str = "capdock.fenced-addresses";
/// On a container that was created privileged.
pub(crate) const PRIVILEGED: &str = "capdock.privileged";
/// On a load balancer that publishes further ports, their list.
pub(crate) const PUBLISHED_PORTS: &str = "capdock.published-ports";
/// On a Service's load balancer, `<namespace>/<name>`.
pub(crate) const SERVICE: &str = "capdock.service";
/// On a Service's load balancer, the digest of what it was made from.
pub(crate) const SERVICE_SPEC_DIGEST: &str = "capdock.service-spec-digest";
/// On a Service's load balancer, each port with the one of the host that leads to it.
pub(crate) const SERVICE_PORTS: &str = "capdock.service-ports";
/// On a container that holds an address for a cluster that is starting, that cluster's ID.
pub(crate) const PLACEHOLDER_FOR: &str = "capdock.placeholder-for";
/// On any container that capdock makes with Podman, the options and the addresses that were asked for, as JSON.
pub(crate) const PODMAN_REQUEST: &str = "capdock.podman-request";

/// On capdock's own images, and so on their containers, the version of their layout.
pub(crate) const IMAGE_FORMAT: &str = "capdock.image-format";
/// On a network that capdock made, the version of its layout of subnets.
pub(crate) const NETWORK_FORMAT: &str = "capdock.network-format";
/// On a local registry and its volume, the version of their layout.
pub(crate) const REGISTRY_FORMAT: &str = "capdock.registry-format";
/// On the volume of a cluster's PersistentVolumes, the version of its layout.
pub(crate) const STORAGE_FORMAT: &str = "capdock.storage-format";
/// On a relay, the version of its labels.
pub(crate) const RELAY_FORMAT: &str = "capdock.relay-format";
/// On a relay, the digest of its network and port.
pub(crate) const RELAY_SPEC_DIGEST: &str = "capdock.relay-spec-digest";

/// On a snapshot's volume and copiers, the home's ID.
pub(crate) const SNAPSHOT_OF: &str = "capdock.snapshot-of";
/// On a snapshot's volume and copiers, `<home ID>/<namespace>/<cluster>`.
pub(crate) const SNAPSHOT_CLUSTER: &str = "capdock.snapshot-cluster";
/// On a snapshot's volume, the addresses that a restore will need. On a copy's node, those of its load balancer.
pub(crate) const RESERVED_ADDRESSES: &str = "capdock.reserved-addresses";
/// On a snapshot's volume, the host ports that a restore will need.
pub(crate) const RESERVED_PORTS: &str = "capdock.reserved-ports";

/// On the embedded API's containers and volume, the version of these labels.
pub(crate) const API_FORMAT: &str = "capdock.api.format";
/// On the embedded API's containers and volume, the home's ID.
pub(crate) const API_HOME: &str = "capdock.api.home";
/// On the embedded API's containers and volume, the home's directory, by which its leftovers are traced.
pub(crate) const API_HOME_PATH: &str = "capdock.api.home-path";
/// On a container of the embedded API, the digest of what it was made from.
pub(crate) const API_SPEC_DIGEST: &str = "capdock.api.spec-digest";
