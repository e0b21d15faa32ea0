//! kubeadm's own configuration documents, in the API version that a Kubernetes release reads.
//!
//! Cluster API's fields are kubeadm's v1beta4 ones, but for durations. v1beta3 is derived from v1beta4.

use serde_json::{Map, Value, json};

use crate::api::bootstrap::{ClusterConfiguration, InitConfiguration, JoinConfiguration};
use crate::api::version::{InvalidVersion, Version};

/// Where a ClusterConfiguration has `extraArgs` and `extraEnvs`.
const COMPONENTS: [&str; 4] = ["/apiServer", "/controllerManager", "/scheduler", "/etcd/local"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KubeadmApi {
    V1Beta3,
    V1Beta4,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum UnsupportedVersion {
    #[error(transparent)]
    Invalid(#[from] InvalidVersion),
    #[error("Kubernetes {0} is too old: capdock configures kubeadm from v1.22 on")]
    TooOld(Version),
}

impl KubeadmApi {
    pub(super) fn for_version(kubernetes: &str) -> Result<Self, UnsupportedVersion> {
        let version: Version = kubernetes.parse()?;
        match version.release() {
            release if release < (1, 22) => Err(UnsupportedVersion::TooOld(version)),
            release if release < (1, 31) => Ok(Self::V1Beta3),
            _ => Ok(Self::V1Beta4),
        }
    }

    fn stamp(self, mut document: Value, kind: &str) -> Value {
        let version = match self {
            Self::V1Beta3 => "kubeadm.k8s.io/v1beta3",
            Self::V1Beta4 => "kubeadm.k8s.io/v1beta4",
        };
        json_patch::merge(&mut document, &json!({ "apiVersion": version, "kind": kind }));
        document
    }
}

/// What `spec` says of the cluster. The caller adds its name, version and networks.
pub(super) fn cluster_configuration(api: KubeadmApi, spec: &ClusterConfiguration) -> Value {
    let mut document = json!(spec);
    to_durations(document.as_object_mut(), "Days", |days| format!("{}h", days * 24));
    convert_cluster_configuration(document, api)
}

/// Rewrites a ClusterConfiguration of either version, such as the one in a cluster's `kubeadm-config`.
pub(super) fn convert_cluster_configuration(mut document: Value, api: KubeadmApi) -> Value {
    for component in COMPONENTS {
        convert_arguments(document.pointer_mut(&format!("{component}/extraArgs")), api);
    }
    match api {
        KubeadmApi::V1Beta3 => {
            for component in COMPONENTS {
                take(&mut document, component, "extraEnvs");
            }
            for field in ["encryptionAlgorithm", "certificateValidityPeriod", "caCertificateValidityPeriod"] {
                take(&mut document, "", field);
            }
        }
        KubeadmApi::V1Beta4 => drop(take(&mut document, "/apiServer", "timeoutForControlPlane")),
    }
    api.stamp(document, "ClusterConfiguration")
}

/// The two documents that `kubeadm init` reads, given the first.
pub(super) fn init_documents(api: KubeadmApi, mut cluster: Value, spec: &InitConfiguration) -> [Value; 2] {
    let (mut init, old_timeouts) = node_document(api, json!(spec));
    for token in init.get_mut("bootstrapTokens").and_then(Value::as_array_mut).into_iter().flatten() {
        to_durations(token.as_object_mut(), "Seconds", seconds);
    }
    if let Some(timeout) = old_timeouts.get("controlPlaneComponentHealthCheck") {
        json_patch::merge(&mut cluster, &json!({ "apiServer": { "timeoutForControlPlane": timeout } }));
    }
    [cluster, api.stamp(init, "InitConfiguration")]
}

pub(super) fn join_configuration(api: KubeadmApi, spec: &JoinConfiguration) -> Value {
    let (mut join, old_timeouts) = node_document(api, json!(spec));
    // Cluster API's own addition: it becomes a file.
    take(&mut join, "/discovery/file", "kubeConfig");
    if let Some(timeout) = old_timeouts.get("tlsBootstrap") {
        json_patch::merge(&mut join, &json!({ "discovery": { "timeout": timeout } }));
    }
    api.stamp(join, "JoinConfiguration")
}

/// Converts what init and join have in common. For v1beta3, which has no `timeouts`, it hands those back.
fn node_document(api: KubeadmApi, mut document: Value) -> (Value, Value) {
    to_durations(document.get_mut("timeouts").and_then(Value::as_object_mut), "Seconds", seconds);
    convert_arguments(document.pointer_mut("/nodeRegistration/kubeletExtraArgs"), api);
    let mut old_timeouts = None;
    if api == KubeadmApi::V1Beta3 {
        take(&mut document, "/nodeRegistration", "imagePullSerial");
        old_timeouts = take(&mut document, "", "timeouts");
    }
    (document, old_timeouts.unwrap_or_default())
}

/// Arguments are a map in v1beta3, and a list of names and values in v1beta4.
fn convert_arguments(arguments: Option<&mut Value>, api: KubeadmApi) {
    let Some(arguments) = arguments else { return };
    *arguments = match (api, arguments.take()) {
        (KubeadmApi::V1Beta3, Value::Array(list)) => {
            list.iter().filter_map(|argument| Some((argument["name"].as_str()?, argument["value"].clone()))).collect()
        }
        (KubeadmApi::V1Beta4, Value::Object(map)) => {
            map.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
        }
        (_, unchanged) => unchanged,
    };
}

/// Turns each number `<name><unit>` into a duration `<name>`.
fn to_durations(fields: Option<&mut Map<String, Value>>, unit: &str, format: impl Fn(i64) -> String) {
    let Some(fields) = fields else { return };
    let convert = |(key, value): (String, Value)| match (key.strip_suffix(unit), value.as_i64()) {
        (Some(name), Some(count)) => (name.to_owned(), format(count).into()),
        _ => (key, value),
    };
    *fields = std::mem::take(fields).into_iter().map(convert).collect();
}

fn seconds(count: i64) -> String {
    format!("{count}s")
}

fn take(document: &mut Value, parent: &str, field: &str) -> Option<Value> {
    document.pointer_mut(parent)?.as_object_mut()?.remove(field)
}

#[cfg(test)]
mod tests {
    use super::KubeadmApi::{V1Beta3, V1Beta4};
    use super::*;

    fn spec<T: serde::de::DeserializeOwned>(value: Value) -> T {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn the_release_picks_the_api_whatever_its_suffix() {
        for (version, want) in [("v1.22.0", V1Beta3), ("v1.30.9", V1Beta3), ("v1.31.0-rc.1", V1Beta4)] {
            assert_eq!(KubeadmApi::for_version(version), Ok(want), "{version}");
        }
        assert!(matches!(KubeadmApi::for_version("v1.21.14"), Err(UnsupportedVersion::TooOld(_))));
        assert!(matches!(KubeadmApi::for_version("latest"), Err(UnsupportedVersion::Invalid(_))));
    }

    #[test]
    fn v1beta3_gets_maps_for_arguments_and_loses_what_it_has_no_field_for() {
        let etcd = json!({ "extraArgs": [{ "name": "quota", "value": "8" }], "extraEnvs": [{ "name": "A" }] });
        let spec = spec(json!({ "etcd": { "local": etcd }, "certificateValidityPeriodDays": 2 }));

        let new = cluster_configuration(V1Beta4, &spec);
        assert_eq!((&new["etcd"]["local"], &new["certificateValidityPeriod"]), (&etcd, &json!("48h")));
        assert_eq!(
            cluster_configuration(V1Beta3, &spec),
            json!({
                "apiVersion": "kubeadm.k8s.io/v1beta3",
                "kind": "ClusterConfiguration",
                "etcd": { "local": { "extraArgs": { "quota": "8" } } },
            })
        );
    }

    #[test]
    fn a_stored_v1beta3_configuration_is_upgraded() {
        let stored = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta3",
            "apiServer": { "extraArgs": { "v": "2" }, "timeoutForControlPlane": "4m0s" },
        });
        let upgraded = convert_cluster_configuration(stored, V1Beta4);
        assert_eq!(upgraded["apiVersion"], "kubeadm.k8s.io/v1beta4");
        assert_eq!(upgraded["apiServer"], json!({ "extraArgs": [{ "name": "v", "value": "2" }] }));
    }

    #[test]
    fn timeouts_land_where_each_version_reads_them() {
        let timeouts =
            json!({ "timeouts": { "controlPlaneComponentHealthCheckSeconds": 90, "tlsBootstrapSeconds": 5 } });

        let [cluster, init] = init_documents(V1Beta3, json!({}), &spec(timeouts.clone()));
        assert_eq!((&cluster["apiServer"]["timeoutForControlPlane"], init.get("timeouts")), (&json!("90s"), None));
        assert_eq!(join_configuration(V1Beta3, &spec(timeouts.clone()))["discovery"]["timeout"], "5s");
        assert_eq!(
            join_configuration(V1Beta4, &spec(timeouts))["timeouts"],
            json!({ "controlPlaneComponentHealthCheck": "90s", "tlsBootstrap": "5s" })
        );
    }

    #[test]
    fn an_empty_list_of_taints_differs_from_none() {
        let taints = |registration| {
            let [_, init] = init_documents(V1Beta4, json!({}), &spec(json!({ "nodeRegistration": registration })));
            init.pointer("/nodeRegistration/taints").cloned()
        };
        assert_eq!((taints(json!({ "taints": [] })), taints(json!({ "name": "a" }))), (Some(json!([])), None));
    }
}
