//! What `kubeadm join` reads from the cluster itself, and so must be current before a Machine joins.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleRef, Subject};
use kube::api::{Api, ObjectMeta, PostParams};
use serde_json::{Value, json};

use super::super::documents::{self, KubeadmApi};
use super::desired::{self, Command};
use crate::api::control_plane::KubeadmControlPlane;
use crate::render::{duration, yaml};
use crate::runtime::{Error, Result};

const CONFIG_MAP: &str = "kubeadm-config";
const KEY: &str = "ClusterConfiguration";
const VALIDITY: &str = "certificateValidityPeriod";
/// The most that `certificateValidityPeriodDays` allows.
const LONGEST_IN_SPEC: Duration = Duration::from_hours(1095 * 24);
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The spec decides these, also by leaving them out. The rest was fixed by `kubeadm init`.
const REPLACED: [&str; 8] =
    ["apiServer", "controllerManager", "scheduler", "etcd", "dns", "featureGates", VALIDITY, "encryptionAlgorithm"];

/// Newer kubeadm releases rely on these, but create them only in `init` and `upgrade`: name, subject, role.
const BINDINGS: [(&str, (&str, &str), &str); 2] = [
    ("kubeadm:cluster-admins", ("Group", "kubeadm:cluster-admins"), "cluster-admin"),
    ("kubeadm:apiserver-kubelet-client", ("User", "kube-apiserver-kubelet-client"), "system:kubelet-api-admin"),
];

pub(crate) async fn grant_roles(cluster: &kube::Client) -> Result<()> {
    let api = Api::<ClusterRoleBinding>::all(cluster.clone());
    for (name, subject, role) in BINDINGS {
        let failed = |cause| Error::api(format!("create ClusterRoleBinding {name} in the workload cluster"), cause);
        if api.get_opt(name).await.map_err(failed)?.is_none() {
            api.create(&PostParams::default(), &binding(name, subject, role)).await.map_err(failed)?;
        }
    }
    Ok(())
}

pub(crate) async fn update(plane: &KubeadmControlPlane, cluster: &kube::Client) -> Result<()> {
    let api = Api::<ConfigMap>::namespaced(cluster.clone(), "kube-system");
    let failed = |cause| Error::api(format!("update ConfigMap {CONFIG_MAP} in the workload cluster"), cause);
    let mut map = api.get(CONFIG_MAP).await.map_err(failed)?;
    let text = map.data.get_or_insert_default().entry(KEY.to_owned()).or_default();
    let stored =
        yaml::read(text).map_err(|cause| Error::other(format!("{KEY} in {CONFIG_MAP} is damaged: {cause}")))?;
    let stored = stored.into_iter().find(Value::is_object).unwrap_or_else(|| json!({}));

    let revised = revise(stored.clone(), plane)?;
    if revised != stored {
        *text = yaml::write(&revised);
        api.replace(CONFIG_MAP, &PostParams::default(), &map).await.map_err(failed)?;
    }
    Ok(())
}

fn revise(stored: Value, plane: &KubeadmControlPlane) -> Result<Value> {
    let api = KubeadmApi::for_version(&plane.spec.version).map_err(Error::other)?;
    let wanted = documents::cluster_configuration(api, &desired::config(plane, Command::Join).cluster_configuration);
    let mut revised = documents::convert_cluster_configuration(stored, api);
    if let Some(fields) = revised.as_object_mut() {
        let is_open = plane.spec.rollout.before.certificates_expiry_days.is_none();
        let keeps_validity = is_open && fields.get(VALIDITY).is_some_and(is_beyond_any_spec);
        fields.retain(|field, _| !REPLACED.contains(&field.as_str()) || (field == VALIDITY && keeps_validity));
        let given = REPLACED.into_iter().chain(["imageRepository"]);
        fields.extend(given.filter_map(|field| Some((field.to_owned(), wanted.get(field)?.clone()))));
        fields.insert("kubernetesVersion".to_owned(), json!(plane.spec.version));
    }
    Ok(revised)
}

/// Such a validity is the infrastructure's default, which holds for later Machines too.
fn is_beyond_any_spec(validity: &Value) -> bool {
    validity.as_str().and_then(|text| duration::parse(text).ok()).is_some_and(|validity| validity > LONGEST_IN_SPEC)
}

fn binding(name: &str, (kind, subject): (&str, &str), role: &str) -> ClusterRoleBinding {
    let subject =
        Subject { api_group: Some(RBAC_GROUP.into()), kind: kind.into(), name: subject.into(), namespace: None };
    ClusterRoleBinding {
        metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
        role_ref: RoleRef { api_group: RBAC_GROUP.into(), kind: "ClusterRole".into(), name: role.into() },
        subjects: Some(vec![subject]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_rewrites_what_the_spec_decides_and_keeps_what_init_fixed() {
        let arguments = json!({"extraArgs": [{"name": "v", "value": "2"}]});
        let spec =
            json!({"version": "v1.31.0", "kubeadmConfigSpec": {"clusterConfiguration": {"scheduler": arguments}}});
        let plane = serde_json::from_value(json!({"spec": spec})).unwrap();
        let stored = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta3",
            "kind": "ClusterConfiguration",
            "kubernetesVersion": "v1.30.4",
            "apiServer": {"extraArgs": {"dropped": "since"}},
            "imageRepository": "registry.k8s.io",
            "networking": {"podSubnet": "192.168.0.0/16"},
        });

        let revised = revise(stored, &plane).unwrap();

        let expected = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "kubernetesVersion": "v1.31.0",
            "featureGates": {"ControlPlaneKubeletLocalMode": true},
            "scheduler": arguments,
            "imageRepository": "registry.k8s.io",
            "networking": {"podSubnet": "192.168.0.0/16"},
        });
        assert_eq!(revised, expected);
        assert_eq!(revise(revised, &plane).unwrap(), expected);
    }

    #[test]
    fn the_infrastructures_long_validity_stays_until_the_user_has_a_say() {
        let own = json!({"kubeadmConfigSpec": {"clusterConfiguration": {"certificateValidityPeriodDays": 2}}});
        let cases = [
            ("87600h0m0s", json!({}), Some("87600h0m0s")),
            ("87600h0m0s", own, Some("48h")),
            ("87600h0m0s", json!({"rollout": {"before": {"certificatesExpiryDays": 30}}}), None),
            ("48h0m0s", json!({}), None),
        ];
        for (stored, mut spec, expected) in cases {
            spec["version"] = json!("v1.34.0");
            let plane = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(revise(json!({VALIDITY: stored}), &plane).unwrap()[VALIDITY].as_str(), expected, "{spec}");
        }
    }
}
