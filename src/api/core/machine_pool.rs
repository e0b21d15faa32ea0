use k8s_openapi::api::core::v1::ObjectReference;

use super::{MachineInitializationStatus, MachineTemplateSpec, StatusVersion};
use crate::api::common::InheritedKeys;
use crate::api::condition::Conditions;
use crate::api::deprecated_status::{Deprecated, OldPoolStatus};
use crate::api::schema::Column;

kind! {
    /// A group of like hosts that the infrastructure provider scales and replaces as a whole.
    struct MachinePool as "machinepools" in CORE { spec: MachinePoolSpec, status: MachinePoolStatus }
    short_names: &["mp"],
    required: &["spec"],
    scalable: true,
    columns: &[
        Column::CLUSTER,
        Column::DESIRED_REPLICAS,
        Column::CURRENT_REPLICAS,
        Column::READY_REPLICAS,
        Column::AVAILABLE_REPLICAS,
        Column::UP_TO_DATE_REPLICAS,
        Column::PAUSED,
        Column::PHASE,
        Column::AGE,
        Column::text("Version", ".spec.template.spec.version"),
    ],
}

objects! {
    /// The hosts that are wanted.
    struct MachinePoolSpec {
        required {
            /// The Cluster that the hosts belong to.
            cluster_name: String where length(1, 63),
            /// What each host looks like. Its references name one bootstrap config and one infrastructure pool, and
            /// not templates.
            template: MachineTemplateSpec,
        }
        optional {
            /// How many hosts. The default is 1, or what the autoscaler's annotations allow.
            replicas: Option<i32>,
            /// Ties the pool to its Nodes. The controller copies this from the infrastructure pool.
            provider_id_list as "providerIDList": Vec<String> where max_items(10000).each_length(1, 512).atomic(),
            /// The failure domains to spread the hosts over.
            failure_domains: Vec<String> where max_items(100).each_length(1, 256).atomic(),
        }
    }

    /// The hosts as last seen.
    struct MachinePoolStatus where not_empty() {
        optional {
            /// The pool's state.
            conditions: Conditions,
            /// Whether the bootstrap data exists, and whether the infrastructure pool is ready.
            initialization: MachineInitializationStatus,
            /// The pool's Nodes.
            node_refs: Vec<ObjectReference> where max_items(10000).atomic(),
            /// How many hosts exist.
            replicas: Option<i32>,
            /// How many are Ready.
            ready_replicas: Option<i32>,
            /// How many are Available.
            available_replicas: Option<i32>,
            /// How many are UpToDate.
            up_to_date_replicas: Option<i32>,
            /// How many run each Kubernetes version.
            versions: Vec<StatusVersion> where items(1, 100).keyed_by(&["version"]),
            /// Where the pool is in its life.
            phase: Option<MachinePoolPhase>,
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// The labels and annotations that its Machines have from it.
            inherited_keys: InheritedKeys,
            /// Fields of older API versions.
            deprecated: Deprecated<OldPoolStatus>,
        }
    }
}

choices! {
    /// Where a pool is in its life.
    enum MachinePoolPhase {
        Pending, Provisioning, Provisioned, Running, ScalingUp, ScalingDown, Scaling, Deleting, Failed, Unknown,
    }
}
