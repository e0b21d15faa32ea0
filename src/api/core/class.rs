use super::{
    ClassPatch, ClassVariable, ClassVariableStatus, ConditionGate, MachineDeletionSpec,
    MachineDeploymentRolloutStrategy, MachineDeploymentTopologyDeletion, MachineDeploymentTopologyRemediation,
    MachineHealthCheckChecks, MachineHealthCheckRemediation, MachineTaint,
};
use crate::api::common::TemplateMeta;
use crate::api::condition::Conditions;
use crate::api::deprecated_status::{Deprecated, OldConditions};
use crate::api::schema::Column;

kind! {
    /// A design for clusters: templates, the variables that a Cluster may set, and the patches that apply them.
    struct ClusterClass as "clusterclasses" in CORE { spec: ClusterClassSpec, status: ClusterClassStatus }
    short_names: &["cc"],
    required: &["spec"],
    columns: &[
        Column::PAUSED,
        Column::text("Variables Ready", r#".status.conditions[?(@.type=="VariablesReady")].status"#),
        Column::AGE,
    ],
}

objects! {
    /// What the clusters of a class are made from.
    struct ClusterClassSpec {
        required {
            /// The network and the load balancer.
            infrastructure: InfrastructureClass,
            /// The control plane.
            control_plane: ControlPlaneClass,
        }
        optional {
            /// The sorts of worker that a Cluster may ask for.
            workers: WorkersClass,
            /// What a Cluster may set.
            variables: Vec<ClassVariable> where items(1, 1000).atomic(),
            /// Changes to the templates, applied in this order for each Cluster.
            patches: Vec<ClassPatch> where items(1, 1000).atomic(),
            /// Further conditions of each Cluster that count towards Available, unless it lists its own.
            availability_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
            /// The versions that a Cluster may have, oldest first. With them it may go up several minors in one edit.
            kubernetes_versions: Vec<String> where items(1, 100).atomic().each_length(1, 256),
            /// How upgrades are planned.
            upgrade: ClassUpgrade,
        }
    }

    /// A template in the namespace of the class.
    struct ClassTemplateReference {
        required {
            /// The template's API group and version.
            api_version: String where api_version(),
            /// The template's kind.
            kind: String where kind_name(),
            /// The template's name.
            name: String where subdomain(),
        }
    }

    /// A part that is made from a template.
    struct ClassTemplate {
        required {
            /// The template.
            template_ref: ClassTemplateReference,
        }
    }

    /// How a new object is named.
    struct ClassNaming where not_empty() {
        optional {
            /// A Go template, such as `{{ .cluster.name }}-{{ .random }}`.
            template: Option<String> where length(1, 1024),
        }
    }

    /// A health check for a part of each cluster.
    struct ClassHealthCheck<R> where not_empty() {
        optional {
            /// What counts as unhealthy.
            checks: MachineHealthCheckChecks,
            /// What happens to unhealthy Machines.
            remediation: R,
        }
    }

    /// The infrastructure of each cluster.
    struct InfrastructureClass {
        required {
            /// Its template, such as a DockerClusterTemplate.
            template_ref: ClassTemplateReference,
        }
        optional {
            /// How it is named.
            naming: ClassNaming,
        }
    }

    /// The control plane of each cluster.
    struct ControlPlaneClass {
        required {
            /// Its template, such as a KubeadmControlPlaneTemplate.
            template_ref: ClassTemplateReference,
        }
        optional {
            /// Labels and annotations for the control plane and its Machines.
            metadata: TemplateMeta,
            /// The infrastructure of its Machines, if it has Machines.
            machine_infrastructure: Option<ClassTemplate>,
            /// A health check for its Machines.
            health_check: ClassHealthCheck<MachineHealthCheckRemediation>,
            /// How it is named.
            naming: ClassNaming,
            /// How long each step of deleting a Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Nodes.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
            /// Further conditions of each Machine that count towards Ready.
            readiness_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
        }
    }

    /// The sorts of worker of a class.
    struct WorkersClass where not_empty() {
        optional {
            /// The sorts of MachineDeployment.
            machine_deployments: Vec<MachineDeploymentClass> where items(1, 100).keyed_by(&["class"]),
            /// The sorts of MachinePool.
            machine_pools: Vec<MachinePoolClass> where items(1, 100).keyed_by(&["class"]),
        }
    }

    /// A sort of MachineDeployment. What a Cluster sets wins over what is set here.
    struct MachineDeploymentClass {
        required {
            /// The name that Clusters choose it by.
            class: String where length(1, 256),
            /// How its Machines become Nodes, such as by a KubeadmConfigTemplate.
            bootstrap: ClassTemplate,
            /// What its Machines run on, such as a DockerMachineTemplate.
            infrastructure: ClassTemplate,
        }
        optional {
            /// Labels and annotations for the deployment and its Machines.
            metadata: TemplateMeta,
            /// A health check for its Machines.
            health_check: ClassHealthCheck<MachineDeploymentTopologyRemediation>,
            /// The failure domain to run in.
            failure_domain: Option<String> where length(1, 256),
            /// How the deployment is named.
            naming: ClassNaming,
            /// Which Machines go first, and how long each step may take.
            deletion: MachineDeploymentTopologyDeletion,
            /// Taints for the Nodes.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
            /// How long a Machine must be Ready before it is Available.
            min_ready_seconds: Option<i32> where at_least(0),
            /// Further conditions of each Machine that count towards Ready.
            readiness_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
            /// How Machines are replaced.
            rollout: MachineDeploymentClassRollout,
        }
    }

    /// How a deployment's machines are replaced.
    struct MachineDeploymentClassRollout where not_empty() {
        optional {
            /// How old Machines give way to new ones.
            strategy: Option<MachineDeploymentRolloutStrategy>,
        }
    }

    /// A sort of MachinePool. What a Cluster sets wins over what is set here.
    struct MachinePoolClass {
        required {
            /// The name that Clusters choose it by.
            class: String where length(1, 256),
            /// How its machines become Nodes, such as by a KubeadmConfigTemplate.
            bootstrap: ClassTemplate,
            /// What its machines run on, such as a DockerMachinePoolTemplate.
            infrastructure: ClassTemplate,
        }
        optional {
            /// Labels and annotations for the pool.
            metadata: TemplateMeta,
            /// The failure domains to run in.
            failure_domains: Vec<String> where max_items(100).atomic().each_length(1, 256),
            /// How the pool is named.
            naming: ClassNaming,
            /// How long each step of deleting a Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Nodes.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
            /// How long a Machine must be Ready before it is Available.
            min_ready_seconds: Option<i32> where at_least(0),
        }
    }

    /// How upgrades are planned.
    struct ClassUpgrade where not_empty() {
        optional {
            /// By a runtime extension.
            external: ExternalUpgrade,
        }
    }

    /// The runtime extension that plans upgrades.
    struct ExternalUpgrade where not_empty() {
        optional {
            /// Its handler for GenerateUpgradePlan.
            generate_upgrade_plan_extension: Option<String> where length(1, 512),
        }
    }

    /// The class as last seen.
    struct ClusterClassStatus where not_empty() {
        optional {
            /// The class's state. Clusters wait for VariablesReady.
            conditions: Conditions,
            /// The variables of the class and of its extensions, by name. Clusters are checked against these.
            variables: Vec<ClassVariableStatus> where max_items(1000).atomic(),
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }
}
