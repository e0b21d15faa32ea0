use jiff::Timestamp;

use super::{MachineTemplateSpec, StatusVersion};
use crate::api::common::InheritedKeys;
use crate::api::condition::Conditions;
use crate::api::deprecated_status::{Deprecated, OldSetStatus};
use crate::api::schema::Column;
use crate::api::selector::LabelSelector;

kind! {
    /// Keeps a number of like Machines. A MachineDeployment usually makes and scales these.
    struct MachineSet as "machinesets" in CORE { spec: MachineSetSpec, status: MachineSetStatus }
    short_names: &["ms"],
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
        Column::AGE,
        Column::text("Version", ".spec.template.spec.version"),
    ],
}

objects! {
    /// The machines that are wanted.
    struct MachineSetSpec {
        required {
            /// The Cluster that the machines belong to.
            cluster_name: String where length(1, 63),
            /// Finds the set's Machines. It must match the template's labels.
            selector: LabelSelector,
            /// What each new Machine looks like.
            template: MachineTemplateSpec,
        }
        optional {
            /// How many Machines. The default is 1, or what the autoscaler's annotations allow.
            replicas: Option<i32>,
            /// How new Machines are named.
            machine_naming: MachineNamingSpec,
            /// Which Machines go first when there are too many.
            deletion: MachineSetDeletionSpec,
        }
    }

    /// How new machines are named.
    struct MachineNamingSpec where not_empty() {
        optional {
            /// A Go template that must use `.random`. It may use `.cluster.name`, and `.machineSet.name` or
            /// `.kubeadmControlPlane.name`.
            template: Option<String> where length(1, 256),
        }
    }

    /// How machines are chosen for deletion.
    struct MachineSetDeletionSpec where not_empty() {
        optional {
            /// Which healthy Machines go first. The default is Random.
            order: Option<MachineSetDeletionOrder>,
        }
    }

    /// The machines as last seen.
    struct MachineSetStatus where not_empty() {
        optional {
            /// The set's state.
            conditions: Conditions,
            /// The selector as text, for the scale subresource.
            selector: Option<String> where length(1, 4096),
            /// How many Machines exist.
            replicas: Option<i32>,
            /// How many are Ready.
            ready_replicas: Option<i32>,
            /// How many are Available.
            available_replicas: Option<i32>,
            /// How many are UpToDate.
            up_to_date_replicas: Option<i32>,
            /// How many run each Kubernetes version.
            versions: Vec<StatusVersion> where items(1, 100).keyed_by(&["version"]),
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// The labels and annotations that its Machines have from it.
            inherited_keys: InheritedKeys,
            /// Set while replacements fail to join, and are made ever more slowly.
            join_failures: Option<JoinFailures>,
            /// Fields of older API versions.
            deprecated: Deprecated<OldSetStatus>,
        }
    }

    /// The Machines that were replaced without ever having joined.
    struct JoinFailures {
        required {
            /// How many times. Machines that are replaced together count once.
            count: i32 where at_least(1),
            /// When the last was replaced.
            last_at: Timestamp,
            /// Why it had failed.
            last_error: String,
        }
    }
}

choices! {
    /// Which healthy machines go first.
    enum MachineSetDeletionOrder { Random, Newest, Oldest }
}
