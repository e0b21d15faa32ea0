//! The kinds of `controlplane.cluster.x-k8s.io`.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::bootstrap::KubeadmConfigSpec;
use super::common::{
    ContractVersionedObjectReference, InheritedKeys, PartialTemplate, StatusVersion, Template, TemplateSpec,
};
use super::condition::Conditions;
use super::core::{ConditionGate, MachineDeletionSpec, MachineNamingSpec, MachineTaint};
use super::deprecated_status::{Deprecated, OldControlPlaneStatus};
use super::schema::{Column, Schema};

kind! {
    /// Keeps a control plane of kubeadm Machines, and changes it one Machine at a time.
    struct KubeadmControlPlane as "kubeadmcontrolplanes" in CONTROL_PLANE {
        spec: KubeadmControlPlaneSpec, status: KubeadmControlPlaneStatus
    }
    short_names: &["kcp"],
    required: &["spec"],
    scalable: true,
    columns: &[
        Column::CLUSTER_LABEL,
        Column::AVAILABLE,
        Column::DESIRED_REPLICAS,
        Column::CURRENT_REPLICAS,
        Column::READY_REPLICAS,
        Column::AVAILABLE_REPLICAS,
        Column::UP_TO_DATE_REPLICAS,
        Column::PAUSED,
        Column::new("Initialized", "boolean", ".status.initialization.controlPlaneInitialized"),
        Column::AGE,
        Column::text("Version", ".spec.version"),
    ],
}

kind! {
    /// A template for the KubeadmControlPlanes of a ClusterClass. It cannot change: make another, and refer to that.
    struct KubeadmControlPlaneTemplate as "kubeadmcontrolplanetemplates" in CONTROL_PLANE {
        spec: TemplateSpec<PartialTemplate<KubeadmControlPlaneTemplateResourceSpec>>
    }
    omit_empty_spec: true,
    columns: &[Column::OWNING_CLASS, Column::AGE],
}

objects! {
    /// The control plane that is wanted.
    struct KubeadmControlPlaneSpec where replica_rules("rollout.strategy") {
        required {
            /// The Kubernetes version, such as v1.34.3. It may rise by one minor version at a time.
            version: String where length(1, 256),
            /// What each Machine looks like.
            machine_template: Template<KubeadmControlPlaneMachineTemplateSpec>,
        }
        optional {
            /// How many Machines: an odd number, unless etcd is external. The default is 1.
            replicas: Option<i32>,
            /// How each Machine is bootstrapped.
            kubeadm_config_spec: KubeadmConfigSpec,
            /// When and how Machines are replaced.
            rollout: KubeadmControlPlaneRolloutSpec,
            /// How unhealthy Machines are replaced.
            remediation: KubeadmControlPlaneRemediationSpec,
            /// How new Machines are named.
            machine_naming: MachineNamingSpec,
        }
    }

    /// A control plane machine.
    struct KubeadmControlPlaneMachineTemplateSpec {
        required {
            /// A template for the host, such as a DockerMachineTemplate.
            infrastructure_ref: ContractVersionedObjectReference,
        }
        optional {
            /// Further conditions of the Machine that count towards Ready.
            readiness_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
            /// How long each step of deleting the Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Node.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
        }
    }

    /// When and how control plane machines are replaced.
    struct KubeadmControlPlaneRolloutSpec where not_empty() {
        optional {
            /// Replaces Machines ahead of an event.
            before: KubeadmControlPlaneRolloutBeforeSpec,
            /// Once this time has passed, Machines that are older are replaced.
            after: Option<Time>,
            /// How old Machines give way to new ones.
            strategy: Option<KubeadmControlPlaneRolloutStrategy>,
        }
    }

    /// Events ahead of which machines are replaced.
    struct KubeadmControlPlaneRolloutBeforeSpec where not_empty() {
        optional {
            /// This many days before a Machine's certificates expire.
            certificates_expiry_days: Option<i32> where at_least(7),
        }
    }

    /// How old machines give way to new ones.
    struct KubeadmControlPlaneRolloutStrategy where not_empty() {
        required {
            /// Always RollingUpdate.
            type_: KubeadmControlPlaneRolloutStrategyType,
        }
        optional {
            /// The pace of the update.
            rolling_update: KubeadmControlPlaneRollingUpdate,
        }
    }

    /// The pace of a rolling update.
    struct KubeadmControlPlaneRollingUpdate where not_empty() {
        optional {
            /// 1, the default, adds a Machine before it removes one. 0 removes first, and needs three replicas.
            max_surge: Option<IntOrString>,
        }
    }

    /// How unhealthy control plane machines are replaced.
    struct KubeadmControlPlaneRemediationSpec where not_empty() {
        optional {
            /// How often to try again when a replacement fails too. The default is no limit.
            max_retry: Option<i32>,
            /// How long to wait before trying again.
            retry_period_seconds: Option<i32> where at_least(0),
            /// A failure that comes later than this after a remediation is a new one. The default is an hour.
            min_healthy_period_seconds: Option<i32> where at_least(0),
        }
    }

    /// The control plane as last seen.
    struct KubeadmControlPlaneStatus where not_empty() {
        optional {
            /// The control plane's state. Available sums it up.
            conditions: Conditions,
            /// Whether the control plane has come up.
            initialization: KubeadmControlPlaneInitializationStatus,
            /// The selector of its Machines as text, for the scale subresource.
            selector: Option<String> where length(1, 4096),
            /// How many Machines exist.
            replicas: Option<i32>,
            /// How many are Ready.
            ready_replicas: Option<i32>,
            /// How many are Available.
            available_replicas: Option<i32>,
            /// How many are UpToDate.
            up_to_date_replicas: Option<i32>,
            /// The lowest Kubernetes version among them.
            version: Option<String> where length(1, 256),
            /// How many run each Kubernetes version.
            versions: Vec<StatusVersion> where items(1, 100).keyed_by(&["version"]),
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// The latest replacement of an unhealthy Machine.
            last_remediation: Option<LastRemediationStatus>,
            /// The labels and annotations that its Machines have from it.
            inherited_keys: InheritedKeys,
            /// Fields of older API versions.
            deprecated: Deprecated<OldControlPlaneStatus>,
        }
    }

    /// The milestone of a new control plane.
    struct KubeadmControlPlaneInitializationStatus where not_empty() {
        optional {
            /// `kubeadm init` has succeeded. This never turns false again.
            control_plane_initialized: Option<bool>,
        }
    }

    /// One replacement of an unhealthy machine.
    struct LastRemediationStatus {
        required {
            /// The Machine that was replaced.
            machine: String where length(1, 253),
            /// When.
            time: Timestamp,
            /// How many tries came before this one.
            retry_count: i32 where at_least(0),
        }
    }

    /// A control plane, without what the Cluster's topology gives it.
    struct KubeadmControlPlaneTemplateResourceSpec where not_empty() {
        optional {
            /// What each Machine looks like.
            machine_template: PartialTemplate<KubeadmControlPlaneTemplateMachineTemplateSpec>,
            /// How each Machine is bootstrapped.
            kubeadm_config_spec: KubeadmConfigSpec,
            /// When and how Machines are replaced.
            rollout: KubeadmControlPlaneRolloutSpec,
            /// How unhealthy Machines are replaced.
            remediation: KubeadmControlPlaneRemediationSpec,
            /// How new Machines are named.
            machine_naming: MachineNamingSpec,
        }
    }

    /// A control plane machine, without its host.
    struct KubeadmControlPlaneTemplateMachineTemplateSpec where not_empty() {
        optional {
            /// How long each step of deleting the Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Node.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
        }
    }
}

choices! {
    /// How old machines give way to new ones.
    enum KubeadmControlPlaneRolloutStrategyType { RollingUpdate }
}

impl Schema {
    /// The counts that a control plane can keep. `strategy` is the path to its rollout strategy.
    pub(super) fn replica_rules(self, strategy: &str) -> Self {
        let (replicas, surge) = ("self.?replicas.orValue(1)", format!(".{strategy}.rollingUpdate.maxSurge"));
        let external_etcd = "self.?kubeadmConfigSpec.?clusterConfiguration.?etcd.?external.hasValue()";
        let removes_first = format!("self{}.orValue(1) in [dyn(0), dyn('0')]", surge.replace('.', ".?"));
        self.rule(".replicas", &format!("{replicas} > 0"), "must be at least 1")
            .rule(
                ".replicas",
                &format!("{replicas} % 2 == 1 || {external_etcd}"),
                "must be odd, unless etcd is external",
            )
            .rule(&surge, &format!("{replicas} >= 3 || !({removes_first})"), "can be 0 only with at least 3 replicas")
    }
}

impl KubeadmControlPlaneSpec {
    pub(crate) fn has_external_etcd(&self) -> bool {
        self.kubeadm_config_spec.cluster_configuration.etcd.external.is_some()
    }

    /// How many Machines beyond `replicas` a rollout may have: 0 or 1.
    pub(crate) fn max_surge(&self) -> i32 {
        i32::from(self.rollout.max_surge() != Some(0))
    }
}

impl KubeadmControlPlaneRolloutSpec {
    /// `None` for a percentage. Other text that is no number counts as 0, as upstream, whose own class gives `0"`.
    pub(super) fn max_surge(&self) -> Option<i32> {
        match self.strategy.as_ref().and_then(|strategy| strategy.rolling_update.max_surge.as_ref()) {
            None => Some(1),
            Some(IntOrString::Int(count)) => Some(*count),
            Some(IntOrString::String(text)) => (!text.ends_with('%')).then(|| text.parse().unwrap_or(0)),
        }
    }
}
