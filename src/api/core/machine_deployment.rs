use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{MachineNamingSpec, MachineSetDeletionSpec, MachineTemplateSpec, StatusVersion};
use crate::api::common::InheritedKeys;
use crate::api::condition::Conditions;
use crate::api::deprecated_status::{Deprecated, OldDeploymentStatus};
use crate::api::schema::Column;
use crate::api::selector::LabelSelector;

kind! {
    /// Keeps a number of like worker Machines, and replaces them when their template changes.
    struct MachineDeployment as "machinedeployments" in CORE {
        spec: MachineDeploymentSpec, status: MachineDeploymentStatus
    }
    short_names: &["md"],
    required: &["spec"],
    scalable: true,
    columns: &[
        Column::CLUSTER,
        Column::AVAILABLE,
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
    /// The machines that are wanted, and how to get there.
    struct MachineDeploymentSpec {
        required {
            /// The Cluster that the machines belong to.
            cluster_name: String where length(1, 63),
            /// Finds the deployment's Machines. It must match the template's labels.
            selector: LabelSelector,
            /// What each Machine looks like.
            template: MachineTemplateSpec,
        }
        optional {
            /// How many Machines. The default is 1, or what the autoscaler's annotations allow.
            replicas: Option<i32>,
            /// When and how Machines are replaced.
            rollout: MachineDeploymentRolloutSpec,
            /// How new Machines are named.
            machine_naming: MachineNamingSpec,
            /// How unhealthy Machines are replaced.
            remediation: MachineDeploymentRemediationSpec,
            /// Which Machines go first when there are too many.
            deletion: MachineSetDeletionSpec,
            /// Holds rollouts back. Scaling goes on.
            paused: Option<bool>,
        }
    }

    /// When and how machines are replaced.
    struct MachineDeploymentRolloutSpec where not_empty() {
        optional {
            /// Once this time has passed, Machines that are older are replaced.
            after: Option<Time>,
            /// How old Machines give way to new ones.
            strategy: Option<MachineDeploymentRolloutStrategy>,
        }
    }

    /// How old machines give way to new ones.
    struct MachineDeploymentRolloutStrategy where not_empty() {
        required {
            /// RollingUpdate replaces Machines a few at a time. OnDelete replaces those that you delete.
            type_: MachineDeploymentRolloutStrategyType,
        }
        optional {
            /// The pace of a RollingUpdate.
            rolling_update: MachineDeploymentRollingUpdate,
        }
    }

    /// The pace of a rolling update.
    struct MachineDeploymentRollingUpdate where not_empty() {
        optional {
            /// How many of the wanted Machines may be unavailable: a number, or a percentage rounded down.
            /// The default is 0.
            max_unavailable: Option<IntOrString>,
            /// How many extra Machines may exist: a number, or a percentage rounded up. The default is 1.
            max_surge: Option<IntOrString>,
        }
    }

    /// How unhealthy machines are replaced.
    struct MachineDeploymentRemediationSpec where not_empty() {
        optional {
            /// How many may be replaced at once: a number, or a percentage rounded up. The default is all.
            max_in_flight: Option<IntOrString>,
        }
    }

    /// The machines as last seen.
    struct MachineDeploymentStatus where not_empty() {
        optional {
            /// The deployment's state. Available sums it up.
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
            /// What the deployment is doing.
            phase: Option<MachineDeploymentPhase>,
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// The labels and annotations that its MachineSets have from it.
            inherited_keys: InheritedKeys,
            /// Fields of older API versions.
            deprecated: Deprecated<OldDeploymentStatus>,
        }
    }
}

choices! {
    /// How old machines give way to new ones.
    enum MachineDeploymentRolloutStrategyType { RollingUpdate, OnDelete }

    /// What a deployment is doing.
    enum MachineDeploymentPhase { ScalingUp, ScalingDown, Running, Failed, Unknown }
}

impl MachineDeployment {
    /// Whether an outdated Machine stays until someone deletes it.
    pub(crate) fn rolls_on_delete(&self) -> bool {
        let strategy = self.spec.rollout.strategy.as_ref();
        strategy.is_some_and(|strategy| strategy.type_ == MachineDeploymentRolloutStrategyType::OnDelete)
    }
}
