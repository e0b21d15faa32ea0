//! From the name of a kind to its place in the API.

use kube::api::{ApiResource, GroupVersionKind};

/// The kinds that make up a cluster, owners first.
pub(super) const CLUSTER_API: [&str; 26] = [
    "ClusterClass",
    "Cluster",
    "DockerCluster",
    "DevCluster",
    "KubeadmControlPlane",
    "MachineDeployment",
    "MachinePool",
    "DockerMachinePool",
    "DevMachinePool",
    "MachineHealthCheck",
    "MachineSet",
    "Machine",
    "KubeadmConfig",
    "DockerMachine",
    "DevMachine",
    "DockerClusterTemplate",
    "DevClusterTemplate",
    "KubeadmControlPlaneTemplate",
    "KubeadmConfigTemplate",
    "DockerMachineTemplate",
    "DevMachineTemplate",
    "DockerMachinePoolTemplate",
    "DevMachinePoolTemplate",
    "MachineDrainRule",
    "ClusterResourceSet",
    "ClusterResourceSetBinding",
];

pub(super) fn api_version(kind: &str) -> &'static str {
    let starts = |prefix| kind.starts_with(prefix);
    match kind {
        "ConfigMap"
        | "Event"
        | "Namespace"
        | "Node"
        | "PersistentVolume"
        | "PersistentVolumeClaim"
        | "Pod"
        | "ResourceQuota"
        | "Secret"
        | "Service"
        | "ServiceAccount" => "v1",
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "Provider" => "clusterctl.cluster.x-k8s.io/v1alpha3",
        "Lease" => "coordination.k8s.io/v1",
        "VolumeAttachment" => "storage.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "ClusterRole" | "ClusterRoleBinding" | "Role" | "RoleBinding" => "rbac.authorization.k8s.io/v1",
        "ExtensionConfig" => "runtime.cluster.x-k8s.io/v1beta2",
        _ if starts("ClusterResourceSet") => "addons.cluster.x-k8s.io/v1beta2",
        _ if kind.ends_with("WebhookConfiguration") => "admissionregistration.k8s.io/v1",
        _ if starts("Cluster") || starts("Machine") => "cluster.x-k8s.io/v1beta2",
        _ if starts("KubeadmConfig") => "bootstrap.cluster.x-k8s.io/v1beta2",
        _ if starts("KubeadmControlPlane") => "controlplane.cluster.x-k8s.io/v1beta2",
        _ if starts("Docker") || starts("Dev") => "infrastructure.cluster.x-k8s.io/v1beta2",
        _ => panic!("the test kit does not know the kind {kind}"),
    }
}

pub(super) fn is_namespaced(kind: &str) -> bool {
    let global =
        ["CustomResourceDefinition", "ExtensionConfig", "Namespace", "Node", "PersistentVolume", "VolumeAttachment"];
    !(global.contains(&kind) || kind.starts_with("ClusterRole") || kind.ends_with("WebhookConfiguration"))
}

pub(super) fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}
