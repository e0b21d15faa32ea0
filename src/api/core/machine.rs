use k8s_openapi::api::core::v1::NodeSystemInfo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{ConditionGate, ContractVersionedObjectReference};
use crate::api::common::Template;
use crate::api::condition::{Conditions, deletion_step, types};
use crate::api::deprecated_status::{Deprecated, OldFailure};
use crate::api::schema::Column;

const TAINT_KEY: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$";

pub(crate) type MachineTemplateSpec = Template<MachineSpec>;

kind! {
    /// One host of a cluster, and the Node that runs on it.
    struct Machine as "machines" in CORE { spec: MachineSpec, status: MachineStatus }
    short_names: &["ma"],
    required: &["spec"],
    columns: &[
        Column::CLUSTER,
        Column::text("Node Name", ".status.nodeRef.name"),
        Column::text("Provider ID", ".spec.providerID").wide(),
        Column::text("Failure domain", ".status.failureDomain"),
        Column::text("Ready", r#".status.conditions[?(@.type=="Ready")].status"#),
        Column::AVAILABLE,
        Column::text("Up-to-date", r#".status.conditions[?(@.type=="UpToDate")].status"#),
        Column::text("Internal-IP", r#".status.addresses[?(@.type=="InternalIP")].address"#).wide(),
        Column::text("External-IP", r#".status.addresses[?(@.type=="ExternalIP")].address"#).wide(),
        Column::text("OS-Image", ".status.nodeInfo.osImage").wide(),
        Column::PAUSED,
        Column::PHASE,
        Column::AGE,
        Column::text("Version", ".spec.version"),
    ],
}

objects! {
    /// The machine that is wanted.
    struct MachineSpec {
        required {
            /// The Cluster that the machine belongs to.
            cluster_name: String where length(1, 63),
            /// Where the data comes from that turns the host into a Node.
            bootstrap: Bootstrap,
            /// The object that provides the host, such as a DockerMachine. In a template, a template for it.
            infrastructure_ref: ContractVersionedObjectReference,
        }
        optional {
            /// The Kubernetes version, such as v1.34.3.
            version: Option<String> where length(1, 256),
            /// Ties the Machine to its Node. The infrastructure provider fills this in.
            provider_id as "providerID": Option<String> where length(1, 512),
            /// The failure domain to run in.
            failure_domain: Option<String> where length(1, 256),
            /// How long the Machine must be Ready before it is Available.
            min_ready_seconds: Option<i32> where at_least(0),
            /// Further conditions of the Machine that count towards Ready.
            readiness_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
            /// How long each step of deleting the Machine may take.
            deletion: MachineDeletionSpec,
            /// Taints for the Node.
            taints: Vec<MachineTaint> where items(1, 64).keyed_by(&["key", "effect"]),
        }
    }

    /// The source of a machine's bootstrap data.
    struct Bootstrap {
        optional {
            /// The object that makes the data, such as a KubeadmConfig. In a template, a template for it.
            config_ref: Option<ContractVersionedObjectReference>,
            /// The Secret that holds the data. Set it yourself only if there is no configRef.
            data_secret_name: Option<String> where length(0, 253),
        }
    }

    /// Time limits for deleting a machine.
    struct MachineDeletionSpec where not_empty() {
        optional {
            /// How long to drain the Node. Zero, the default, is no limit.
            node_drain_timeout_seconds: Option<i32> where at_least(0),
            /// How long to wait for volumes to detach. Zero, the default, is no limit.
            node_volume_detach_timeout_seconds: Option<i32> where at_least(0),
            /// How long to try to delete the Node. The default is 10, and zero is no limit.
            node_deletion_timeout_seconds: Option<i32> where at_least(0),
        }
    }

    /// A taint for a machine's Node.
    struct MachineTaint {
        required {
            /// The taint's key.
            key: String where length(1, 317).pattern(TAINT_KEY),
            /// What happens to pods that do not tolerate the taint.
            effect: TaintEffect,
            /// Always keeps the taint on the Node. OnInitialization sets it once, for something else to remove.
            propagation: MachineTaintPropagation,
        }
        optional {
            /// The taint's value.
            value: Option<String> where length(1, 63).pattern("^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$"),
        }
    }

    /// The machine as last seen.
    struct MachineStatus where not_empty() {
        optional {
            /// The machine's state. Ready and Available sum it up.
            conditions: Conditions,
            /// How far the first provisioning has come. Nothing here ever turns false again.
            initialization: MachineInitializationStatus,
            /// The machine's Node, once it has registered.
            node_ref: Option<MachineNodeReference>,
            /// What the Node says of its system.
            node_info: Option<NodeSystemInfo>,
            /// When the phase last changed.
            last_updated: Option<Time>,
            /// The host's addresses, as the infrastructure provider reports them.
            addresses: Vec<MachineAddress> where max_items(256).atomic(),
            /// The failure domain that the machine runs in.
            failure_domain: Option<String> where length(1, 256),
            /// Where the machine is in its life.
            phase: Option<MachinePhase>,
            /// When the certificates of a control plane machine expire.
            certificates_expiry_date: Option<Time>,
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// When each step of the deletion began.
            deletion: MachineDeletionStatus,
            /// Fields of older API versions.
            deprecated: Deprecated<OldFailure>,
        }
    }

    /// The milestones of a new machine.
    struct MachineInitializationStatus where not_empty() {
        optional {
            /// The host exists.
            infrastructure_provisioned: Option<bool>,
            /// The bootstrap data exists.
            bootstrap_data_secret_created: Option<bool>,
        }
    }

    /// A Node of the workload cluster.
    struct MachineNodeReference {
        required {
            /// The Node's name.
            name: String where subdomain(),
        }
    }

    /// One address of a host.
    struct MachineAddress {
        required {
            /// What sort of address it is.
            type_: MachineAddressType,
            /// The address.
            address: String where length(1, 256),
        }
    }

    /// When each step of a machine's deletion began.
    struct MachineDeletionStatus {
        optional {
            /// When the wait for pre-drain hooks began.
            wait_for_pre_drain_hook_start_time: Option<Time>,
            /// When the drain began.
            node_drain_start_time: Option<Time>,
            /// When the wait for volumes to detach began.
            wait_for_node_volume_detach_start_time: Option<Time>,
            /// When the wait for pre-terminate hooks began.
            wait_for_pre_terminate_hook_start_time: Option<Time>,
        }
    }
}

choices! {
    /// What happens to pods that do not tolerate a taint.
    enum TaintEffect { NoSchedule, PreferNoSchedule, NoExecute }

    /// Whether a taint is kept on the Node, or only set once.
    enum MachineTaintPropagation { Always, OnInitialization }

    /// The sorts of address that a host has.
    enum MachineAddressType {
        Hostname,
        ExternalIp as "ExternalIP",
        InternalIp as "InternalIP",
        ExternalDns as "ExternalDNS",
        InternalDns as "InternalDNS",
    }

    /// Where a machine is in its life.
    enum MachinePhase { Pending, Provisioning, Provisioned, Running, Updating, Deleting, Deleted, Failed, Unknown }
}

impl Machine {
    pub(crate) fn node_name(&self) -> Option<&str> {
        self.status.node_ref.as_ref().map(|node| node.name.as_str())
    }

    /// Its deletion has got past the drain and the hooks.
    pub(crate) fn is_done_with_its_node(&self) -> bool {
        const LATER_STEPS: [&str; 4] = [
            deletion_step::AWAITING_INFRASTRUCTURE,
            deletion_step::AWAITING_BOOTSTRAP,
            deletion_step::DELETING_NODE,
            deletion_step::COMPLETED,
        ];
        self.status.conditions.reason(types::DELETING).is_some_and(|reason| LATER_STEPS.contains(&reason))
    }
}
