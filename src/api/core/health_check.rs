use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::api::condition::{Conditions, Status};
use crate::api::deprecated_status::{Deprecated, OldConditions};
use crate::api::schema::Column;
use crate::api::selector::LabelSelector;

pub(crate) const DEFAULT_NODE_STARTUP_TIMEOUT_SECONDS: i32 = 600;

/// The condition of a Machine whose remediation is left to another controller.
pub(crate) const EXTERNALLY_REMEDIATED: &str = "ExternallyRemediated";

kind! {
    /// Watches Machines, and has the unhealthy ones replaced.
    struct MachineHealthCheck as "machinehealthchecks" in CORE {
        spec: MachineHealthCheckSpec, status: MachineHealthCheckStatus
    }
    short_names: &["mhc", "mhcs"],
    required: &["spec"],
    columns: &[
        Column::CLUSTER,
        Column::count("Replicas", ".status.expectedMachines"),
        Column::count("Healthy", ".status.currentHealthy"),
        Column::PAUSED,
        Column::AGE,
    ],
}

objects! {
    /// Which machines, what counts as unhealthy, and what happens then.
    struct MachineHealthCheckSpec {
        required {
            /// The Cluster that the machines belong to.
            cluster_name: String where length(1, 63),
            /// Finds the Machines to check.
            selector: LabelSelector,
        }
        optional {
            /// What counts as unhealthy. A Machine that has lost its Node always does.
            checks: MachineHealthCheckChecks,
            /// What happens to unhealthy Machines.
            remediation: MachineHealthCheckRemediation,
        }
    }

    /// What counts as unhealthy.
    struct MachineHealthCheckChecks where not_empty() {
        optional {
            /// How long a Machine may be without a Node. The default is 600, and zero is no limit.
            node_startup_timeout_seconds: Option<i32> where at_least(0),
            /// Conditions of the Node, of which any one is enough.
            unhealthy_node_conditions: Vec<UnhealthyNodeCondition> where items(1, 100).atomic(),
            /// Conditions of the Machine, of which any one is enough.
            unhealthy_machine_conditions: Vec<UnhealthyMachineCondition> where items(1, 100).atomic(),
        }
    }

    /// A Node's condition that is unhealthy if it lasts.
    struct UnhealthyNodeCondition {
        required {
            /// The condition's type, such as Ready.
            type_: String where min_length(1),
            /// The status that is unhealthy.
            status: String where min_length(1),
            /// How long it must last.
            timeout_seconds: i32 where at_least(0),
        }
    }

    /// A Machine's condition that is unhealthy if it lasts.
    struct UnhealthyMachineCondition {
        required {
            /// The condition's type. It cannot be one that depends on the health check itself, as Ready does.
            type_: String where condition_type(),
            /// The status that is unhealthy.
            status: Status,
            /// How long it must last.
            timeout_seconds: i32 where at_least(0),
        }
    }

    /// What happens to unhealthy machines.
    struct MachineHealthCheckRemediation where not_empty() {
        optional {
            /// Holds remediation back while too many Machines are unhealthy.
            trigger_if: MachineHealthCheckTrigger,
            /// Leaves remediation to another controller, which gets a copy of this template for each Machine.
            template_ref: Option<RemediationTemplateReference>,
        }
    }

    /// With how many unhealthy machines remediation goes ahead.
    struct MachineHealthCheckTrigger where not_empty() {
        optional {
            /// At most this many: a number, or a percentage rounded down.
            unhealthy_less_than_or_equal_to: Option<IntOrString>,
            /// A range such as `[3-5]`, with both ends. It wins over unhealthyLessThanOrEqualTo.
            unhealthy_in_range: Option<String> where length(1, 32).pattern(r"^\[[0-9]+-[0-9]+\]$"),
        }
    }

    /// A template for remediation requests, in the same namespace.
    struct RemediationTemplateReference {
        required {
            /// The template's API group and version.
            api_version: String where api_version(),
            /// The template's kind.
            kind: String where kind_name(),
            /// The template's name.
            name: String where subdomain(),
        }
    }

    /// The machines as last seen.
    struct MachineHealthCheckStatus where not_empty() {
        optional {
            /// The check's state. RemediationAllowed says whether it would act.
            conditions: Conditions,
            /// How many Machines it checks.
            expected_machines: Option<i32> where at_least(0),
            /// How many of them are healthy.
            current_healthy: Option<i32> where at_least(0),
            /// How many more may turn unhealthy before remediation is held back.
            remediations_allowed: Option<i32> where at_least(0),
            /// The names of the Machines that it checks.
            targets: Vec<String> where max_items(10000).atomic().each_length(1, 253),
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }
}
