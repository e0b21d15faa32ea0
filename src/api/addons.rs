//! The kinds of `addons.cluster.x-k8s.io`, which put manifests into workload clusters.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::condition::Conditions;
use super::deprecated_status::{Deprecated, OldConditions};
use super::schema::Column;
use super::selector::LabelSelector;

/// Only a Secret of this type may be applied, so that a set cannot copy any Secret into a cluster.
pub(crate) const SECRET_TYPE: &str = "addons.cluster.x-k8s.io/resource-set";

/// The condition of a set.
pub(crate) const RESOURCES_APPLIED: &str = "ResourcesApplied";

/// How many resources a set may list, and a binding may remember of it.
pub(crate) const MAX_RESOURCES: u8 = 100;

kind! {
    /// Manifests, held in ConfigMaps and Secrets, that are applied to each Cluster that matches a selector.
    struct ClusterResourceSet as "clusterresourcesets" in ADDONS {
        spec: ClusterResourceSetSpec, status: ClusterResourceSetStatus
    }
    required: &["spec"],
    columns: &[
        Column::text("Applied", r#".status.conditions[?(@.type=="ResourcesApplied")].status"#),
        Column::PAUSED,
        Column::AGE,
    ],
}

kind! {
    /// What ClusterResourceSets have applied to the Cluster of the same name.
    struct ClusterResourceSetBinding as "clusterresourcesetbindings" in ADDONS { spec: ClusterResourceSetBindingSpec }
    required: &["spec"],
    columns: &[Column::CLUSTER, Column::AGE],
}

objects! {
    /// What to apply, and where.
    struct ClusterResourceSetSpec {
        required {
            /// Matches Clusters in the same namespace. It cannot be empty, and cannot change.
            cluster_selector: LabelSelector,
            /// What holds the manifests, in the order in which they are applied.
            resources: Vec<ResourceRef> where items(1, MAX_RESOURCES.into()).atomic(),
        }
        optional {
            /// ApplyOnce, the default, never returns to a resource. Reconcile does when it is edited. It cannot change.
            strategy: Option<Strategy>,
        }
    }

    /// A ConfigMap, or a Secret of the type addons.cluster.x-k8s.io/resource-set, in the same namespace.
    struct ResourceRef {
        required {
            /// Its kind.
            kind: ResourceKind,
            /// Its name.
            name: String where length(1, 253),
        }
    }

    /// How far the set has got.
    struct ClusterResourceSetStatus where not_empty() {
        optional {
            /// The set's state.
            conditions: Conditions,
            /// The generation that the status describes.
            observed_generation: Option<i64> where at_least(1),
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }

    /// The sets of one Cluster.
    struct ClusterResourceSetBindingSpec {
        required {
            /// The Cluster. It cannot change.
            cluster_name: String where length(1, 63),
        }
        optional {
            /// An entry for each set that has selected the Cluster.
            bindings: Vec<SetBinding> where max_items(100).atomic(),
        }
    }

    /// What one set has applied.
    struct SetBinding {
        required {
            /// The ClusterResourceSet.
            cluster_resource_set_name: String where length(1, 253),
        }
        optional {
            /// An entry for each resource that was tried.
            resources: Vec<ResourceBinding> where max_items(MAX_RESOURCES.into()).atomic(),
        }
    }

    /// What came of one resource.
    struct ResourceBinding {
        required {
            /// Its kind.
            kind: ResourceKind,
            /// Its name.
            name: String where length(1, 253),
            /// Whether all its objects were accepted.
            applied: bool,
        }
        optional {
            /// A digest of its content at the time.
            hash: Option<String> where length(1, 256),
            /// When that content was first tried, or was accepted.
            last_applied_time: Option<Time>,
        }
    }
}

choices! {
    /// When a resource is applied.
    enum Strategy { ApplyOnce, Reconcile }

    /// What holds manifests.
    enum ResourceKind { ConfigMap, Secret }
}

impl fmt::Display for ResourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl ResourceBinding {
    pub(crate) fn is_for(&self, resource: &ResourceRef) -> bool {
        self.kind == resource.kind && self.name == resource.name
    }
}

impl ClusterResourceSetBindingSpec {
    pub(crate) fn entry(&self, set: &str) -> Option<&SetBinding> {
        self.bindings.iter().find(|entry| entry.cluster_resource_set_name == set)
    }
}
