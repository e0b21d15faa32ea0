//! What a node that is a container gets beyond its kubeadm settings, and how bootstrap data asks for more.

use serde::{Deserialize, Serialize};

use crate::host::Format;

/// The disk and the swap are the host's, so a node must not judge them. The cgroups are those that kind's images make.
pub(crate) const KUBELET_ARGUMENTS: [(&str, &str); 5] = [
    ("cgroup-root", "/kubelet"),
    ("eviction-hard", "nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%"),
    ("fail-swap-on", "false"),
    ("image-gc-high-threshold", "100"),
    ("runtime-cgroups", "/system.slice/containerd.service"),
];

/// Values of the kubelet's `node-ip` that stand for both of the node's addresses. A kubelet would refuse them.
pub(crate) const IPV4_THEN_IPV6: &str = "0.0.0.0,::";
pub(crate) const IPV6_THEN_IPV4: &str = "::,0.0.0.0";

/// A file with the KubeProxyConfiguration for `kubeadm init`. Cluster API has no field for one.
pub(crate) const KUBE_PROXY_FILE: &str = "/etc/capdock/kube-proxy.yaml";

/// Changes to containerd's configuration. That differs from image to image, so they are made in the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ContainerdPatches {
    /// TOML, each merged in turn. One that names another `version` than the node's is passed over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) merge: Vec<String>,
    /// RFC 6902 operations, which come after those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) json: Vec<json_patch::PatchOperation>,
}

impl ContainerdPatches {
    pub(crate) const FILE: &str = "/etc/capdock/containerd-patches.json";
    pub(crate) const FORMAT: Format = Format { key: "version", version: 1 };
}
