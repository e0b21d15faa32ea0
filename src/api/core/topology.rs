//! The part of a Cluster that derives it from a ClusterClass.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;

use super::{
    ConditionGate, MachineDeletionSpec, MachineDeploymentRolloutSpec, MachineHealthCheckChecks,
    MachineHealthCheckRemediation, MachineHealthCheckTrigger, MachineSetDeletionOrder, MachineTaint,
    RemediationTemplateReference,
};
use crate::api::common::TemplateMeta;

objects! {
    /// A cluster, as an instance of a ClusterClass.
    struct Topology {
        required {
            /// The ClusterClass.
            class_ref: ClusterClassRef,
            /// The Kubernetes version.
            version: String where length(1, 256),
        }
        optional {
            /// The control plane.
            control_plane: ControlPlaneTopology,
            /// The groups of worker machines.
            workers: WorkersTopology,
            /// Values for the variables of the class.
            variables: Vec<ClusterVariable> where items(1, 1000).keyed_by(&["name"]),
        }
    }

    /// A ClusterClass.
    struct ClusterClassRef {
        required {
            /// Its name.
            name: String where subdomain(),
        }
        optional {
            /// Its namespace. The default is the Cluster's.
            namespace: Option<String> where length(1, 63).pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"),
        }
    }

    /// A value for a variable of the class.
    struct ClusterVariable {
        required {
            /// The variable's name.
            name: String where length(1, 256),
            /// Any JSON that the variable's schema accepts.
            value: Value,
        }
    }

    /// Values that differ from those of the cluster.
    struct VariableOverrides where not_empty() {
        optional {
            /// The values.
            overrides: Vec<ClusterVariable> where items(1, 1000).keyed_by(&["name"]),
        }
    }

    /// A cluster's control plane.
    struct ControlPlaneTopology where not_empty() {
        optional {
            /// Labels and annotations for the control plane and its Machines.
            metadata: TemplateMeta,
            /// How many Machines.
            replicas: Option<i32>,
            /// When Machines are replaced.
            rollout: ControlPlaneTopologyRollout,
            /// Changes the health check of the class.
            health_check: TopologyHealthCheck<MachineHealthCheckRemediation>,
            /// How long each step of deleting a Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Nodes.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
            /// Further conditions of each Machine that count towards Ready.
            readiness_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
            /// Variables for the control plane alone.
            variables: VariableOverrides,
        }
    }

    /// When control plane machines are replaced.
    struct ControlPlaneTopologyRollout where not_empty() {
        optional {
            /// Once this time has passed, Machines that are older are replaced.
            after: Option<Time>,
        }
    }

    /// A health check for a part of a cluster.
    struct TopologyHealthCheck<R> where not_empty() {
        optional {
            /// Whether there is one. By default there is if the class or the cluster describes it.
            enabled: Option<bool>,
            /// What counts as unhealthy.
            checks: MachineHealthCheckChecks,
            /// What happens to unhealthy Machines.
            remediation: R,
        }
    }

    /// A cluster's worker machines.
    struct WorkersTopology where not_empty() {
        optional {
            /// Each entry becomes a MachineDeployment.
            machine_deployments: Vec<MachineDeploymentTopology> where items(1, 2000).keyed_by(&["name"]),
            /// Each entry becomes a MachinePool.
            machine_pools: Vec<MachinePoolTopology> where items(1, 2000).keyed_by(&["name"]),
        }
    }

    /// A MachineDeployment of a cluster.
    struct MachineDeploymentTopology {
        required {
            /// Which of the ClusterClass's sorts of deployment it is.
            class: String where length(1, 256),
            /// Its name within the cluster.
            name: String where subdomain().max_length(63),
        }
        optional {
            /// Labels and annotations for the deployment and its Machines.
            metadata: TemplateMeta,
            /// The failure domain to run in.
            failure_domain: Option<String> where length(1, 256),
            /// How many Machines. Leave it out for an autoscaler.
            replicas: Option<i32>,
            /// Changes the health check of the class.
            health_check: TopologyHealthCheck<MachineDeploymentTopologyRemediation>,
            /// Which Machines go first, and how long each step may take.
            deletion: MachineDeploymentTopologyDeletion,
            /// Taints for the Nodes.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
            /// How long a Machine must be Ready before it is Available.
            min_ready_seconds: Option<i32> where at_least(0),
            /// Further conditions of each Machine that count towards Ready.
            readiness_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
            /// When and how Machines are replaced.
            rollout: MachineDeploymentRolloutSpec,
            /// Variables for this deployment alone.
            variables: VariableOverrides,
        }
    }

    /// What happens to a deployment's unhealthy machines.
    struct MachineDeploymentTopologyRemediation where not_empty() {
        optional {
            /// How many may be replaced at once: a number or a percentage.
            max_in_flight: Option<IntOrString>,
            /// Holds remediation back while too many Machines are unhealthy.
            trigger_if: MachineHealthCheckTrigger,
            /// Leaves remediation to another controller.
            template_ref: Option<RemediationTemplateReference>,
        }
    }

    /// How a deployment's machines are deleted.
    struct MachineDeploymentTopologyDeletion where not_empty() {
        optional {
            /// Which healthy Machines go first.
            order: Option<MachineSetDeletionOrder>,
            /// How long to drain the Node. Zero is no limit.
            node_drain_timeout_seconds: Option<i32> where at_least(0),
            /// How long to wait for volumes to detach. Zero is no limit.
            node_volume_detach_timeout_seconds: Option<i32> where at_least(0),
            /// How long to try to delete the Node. Zero is no limit.
            node_deletion_timeout_seconds: Option<i32> where at_least(0),
        }
    }

    /// A MachinePool of a cluster.
    struct MachinePoolTopology {
        required {
            /// Which of the ClusterClass's sorts of pool it is.
            class: String where length(1, 256),
            /// Its name within the cluster.
            name: String where subdomain().max_length(63),
        }
        optional {
            /// Labels and annotations for the pool.
            metadata: TemplateMeta,
            /// The failure domains to run in.
            failure_domains: Vec<String> where items(1, 100).atomic().each_length(1, 256),
            /// How long each step of deleting a Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Nodes.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
            /// How long a Machine must be Ready before it is Available.
            min_ready_seconds: Option<i32> where at_least(0),
            /// How many Machines. Leave it out for an autoscaler.
            replicas: Option<i32>,
            /// Variables for this pool alone.
            variables: VariableOverrides,
        }
    }
}
