//! The kinds that a simulated API server holds.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    ClusterRole,
    ClusterRoleBinding,
    ConfigMap,
    DaemonSet,
    Deployment,
    Event,
    Lease,
    Namespace,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    Role,
    RoleBinding,
    Secret,
    Service,
    ServiceAccount,
    StatefulSet,
    StorageClass,
    VolumeAttachment,
}

/// How a kind is served. Every group is at `v1`.
#[derive(Clone, Copy)]
pub(crate) struct Resource {
    pub(crate) group: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) short_name: Option<&'static str>,
    pub(crate) namespaced: bool,
    pub(crate) has_status: bool,
}

impl Resource {
    const fn new(group: &'static str, plural: &'static str) -> Self {
        Self { group, plural, short_name: None, namespaced: true, has_status: false }
    }

    const fn short(self, name: &'static str) -> Self {
        Self { short_name: Some(name), ..self }
    }

    const fn cluster_wide(self) -> Self {
        Self { namespaced: false, ..self }
    }

    const fn with_status(self) -> Self {
        Self { has_status: true, ..self }
    }
}

impl Kind {
    pub(crate) const ALL: [Self; 21] = [
        Self::ClusterRole,
        Self::ClusterRoleBinding,
        Self::ConfigMap,
        Self::DaemonSet,
        Self::Deployment,
        Self::Event,
        Self::Lease,
        Self::Namespace,
        Self::Node,
        Self::PersistentVolume,
        Self::PersistentVolumeClaim,
        Self::Pod,
        Self::PodDisruptionBudget,
        Self::Role,
        Self::RoleBinding,
        Self::Secret,
        Self::Service,
        Self::ServiceAccount,
        Self::StatefulSet,
        Self::StorageClass,
        Self::VolumeAttachment,
    ];

    pub(crate) const fn resource(self) -> Resource {
        const RBAC: &str = "rbac.authorization.k8s.io";
        const STORAGE: &str = "storage.k8s.io";
        match self {
            Self::ClusterRole => Resource::new(RBAC, "clusterroles").cluster_wide(),
            Self::ClusterRoleBinding => Resource::new(RBAC, "clusterrolebindings").cluster_wide(),
            Self::ConfigMap => Resource::new("", "configmaps").short("cm"),
            Self::DaemonSet => Resource::new("apps", "daemonsets").short("ds").with_status(),
            Self::Deployment => Resource::new("apps", "deployments").short("deploy").with_status(),
            Self::Event => Resource::new("", "events").short("ev"),
            Self::Lease => Resource::new("coordination.k8s.io", "leases"),
            Self::Namespace => Resource::new("", "namespaces").short("ns").cluster_wide().with_status(),
            Self::Node => Resource::new("", "nodes").short("no").cluster_wide().with_status(),
            Self::PersistentVolume => Resource::new("", "persistentvolumes").short("pv").cluster_wide().with_status(),
            Self::PersistentVolumeClaim => Resource::new("", "persistentvolumeclaims").short("pvc").with_status(),
            Self::Pod => Resource::new("", "pods").short("po").with_status(),
            Self::PodDisruptionBudget => Resource::new("policy", "poddisruptionbudgets").short("pdb").with_status(),
            Self::Role => Resource::new(RBAC, "roles"),
            Self::RoleBinding => Resource::new(RBAC, "rolebindings"),
            Self::Secret => Resource::new("", "secrets"),
            Self::Service => Resource::new("", "services").short("svc").with_status(),
            Self::ServiceAccount => Resource::new("", "serviceaccounts").short("sa"),
            Self::StatefulSet => Resource::new("apps", "statefulsets").short("sts").with_status(),
            Self::StorageClass => Resource::new(STORAGE, "storageclasses").short("sc").cluster_wide(),
            Self::VolumeAttachment => Resource::new(STORAGE, "volumeattachments").cluster_wide().with_status(),
        }
    }

    pub(crate) fn in_group(group: &str) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |kind| kind.resource().group == group)
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn api_version(self) -> String {
        api_version(self.resource().group)
    }

    pub(crate) fn named(self, name: &str) -> Key {
        self.at("", name)
    }

    pub(crate) fn at(self, namespace: &str, name: &str) -> Key {
        Key { kind: self, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

pub(crate) fn api_version(group: &str) -> String {
    if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") }
}

/// Names an object. Keys sort as lists are served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) kind: Kind,
    /// Empty for a cluster-wide kind.
    pub(crate) namespace: String,
    pub(crate) name: String,
}
