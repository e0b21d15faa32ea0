//! The fields of a `kind.x-k8s.io/v1alpha4` configuration.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::client::template::FeatureGates;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    pub(super) name: Text,
    pub(super) nodes: Vec<Node>,
    pub(super) networking: Networking,
    pub(super) feature_gates: FeatureGates,
    pub(super) runtime_config: BTreeMap<String, Text>,
    pub(super) kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    pub(super) kubeadm_json_patches: Vec<JsonPatch>,
    pub(super) containerd_config_patches: Vec<String>,
    #[serde(rename = "containerdConfigPatchesJSON6902")]
    pub(super) containerd_json_patches: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Node {
    pub(super) role: Role,
    pub(super) image: String,
    pub(super) labels: BTreeMap<String, Text>,
    pub(super) extra_mounts: Vec<Mount>,
    pub(super) extra_port_mappings: Vec<PortMapping>,
    pub(super) kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    pub(super) kubeadm_json_patches: Vec<JsonPatch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Role {
    #[default]
    ControlPlane,
    Worker,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Networking {
    pub(super) ip_family: IpFamily,
    pub(super) api_server_address: String,
    pub(super) api_server_port: i32,
    pub(super) pod_subnet: String,
    pub(super) service_subnet: String,
    #[serde(rename = "disableDefaultCNI")]
    pub(super) disable_default_cni: bool,
    pub(super) kube_proxy_mode: String,
    pub(super) dns_search: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum IpFamily {
    #[default]
    Ipv4,
    Ipv6,
    Dual,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Mount {
    pub(super) container_path: String,
    pub(super) host_path: String,
    pub(super) read_only: bool,
    /// Every mount is relabelled on an engine with SELinux.
    #[serde(rename = "selinuxRelabel")]
    _selinux_relabel: bool,
    pub(super) propagation: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct PortMapping {
    pub(super) container_port: u16,
    pub(super) host_port: i32,
    pub(super) listen_address: String,
    pub(super) protocol: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct JsonPatch {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) kind: String,
    pub(super) patch: String,
}

/// kind takes `true` and `3` for strings too.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Text(pub(super) String);

impl TryFrom<Value> for Text {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Null => Ok(Self::default()),
            Value::Bool(_) | Value::Number(_) => Ok(Self(value.to_string())),
            Value::Array(_) | Value::Object(_) => Err("must be a string"),
        }
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
