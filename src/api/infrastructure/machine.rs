use std::collections::BTreeMap;

use super::InitializationStatus;
use crate::api::common::{Quantity, Template, TemplateSpec};
use crate::api::condition::Conditions;
use crate::api::core::MachineAddress;
use crate::api::deprecated_status::{Deprecated, OldConditions};
use crate::api::schema::Column;

const COLUMNS: &[Column] = &[
    Column::CLUSTER_LABEL,
    Column::text("Provider ID", ".spec.providerID").wide(),
    Column::text("Failure domain", ".status.failureDomain"),
    Column::text("IP", r#".status.addresses[?(@.type=="InternalIP")].address"#).wide(),
    Column::PAUSED,
    Column::text("Provisioned", ".status.initialization.provisioned"),
    Column::AGE,
];

kind! {
    /// The Docker container of a Machine.
    struct DockerMachine as "dockermachines" in INFRASTRUCTURE { spec: DockerMachineSpec, status: InfraMachineStatus }
    columns: COLUMNS,
}

kind! {
    /// A template for DockerMachines. It cannot change: make another, and refer to that.
    struct DockerMachineTemplate as "dockermachinetemplates" in INFRASTRUCTURE {
        spec: TemplateSpec<Template<DockerMachineSpec>>, status: InfraMachineTemplateStatus
    }
    columns: &[Column::AGE],
}

kind! {
    /// The host of a Machine: a Docker container, or a simulation in memory.
    struct DevMachine as "devmachines" in INFRASTRUCTURE { spec: DevMachineSpec, status: InfraMachineStatus }
    columns: COLUMNS,
}

kind! {
    /// A template for DevMachines. It cannot change: make another, and refer to that.
    struct DevMachineTemplate as "devmachinetemplates" in INFRASTRUCTURE {
        spec: TemplateSpec<Template<DevMachineSpec>>, status: InfraMachineTemplateStatus
    }
    columns: &[Column::AGE],
}

objects! {
    /// The container that is wanted.
    struct DockerMachineSpec {
        optional {
            /// Ties the container to its Node. The controller fills this in.
            provider_id as "providerID": Option<String> where length(1, 512),
            /// A node image to use instead of the one for the Machine's version.
            custom_image: Option<String>,
            /// Images to copy from the engine into the node before it is bootstrapped.
            pre_load_images: Vec<String>,
            /// Paths of the engine's host to mount in the container.
            extra_mounts: Vec<Mount>,
            /// How long bootstrapping may take, such as 5m.
            bootstrap_timeout: Option<String>,
        }
    }

    /// A bind mount.
    struct Mount {
        optional {
            /// The path in the container.
            container_path: Option<String>,
            /// The path on the engine's host.
            host_path: Option<String>,
            /// Whether the container may only read it.
            read_only: Option<bool>,
        }
    }

    /// The host that is wanted.
    struct DevMachineSpec {
        required {
            /// What the host is made of. It must be the same as for the DevCluster.
            backend: DevMachineBackendSpec,
        }
        optional {
            /// Ties the host to its Node. The controller fills this in.
            provider_id as "providerID": Option<String> where length(1, 512),
        }
    }

    /// A backend. The default is docker, and inMemory wins if both are set.
    struct DevMachineBackendSpec {
        optional {
            /// The host is a Docker container.
            docker: Option<DockerMachineBackendSpec>,
            /// The host is simulated, and runs no pods.
            in_memory: Option<InMemoryMachineBackendSpec>,
        }
    }

    /// A Docker container.
    struct DockerMachineBackendSpec {
        optional {
            /// A node image to use instead of the one for the Machine's version.
            custom_image: Option<String>,
            /// Images to copy from the engine into the node before it is bootstrapped.
            pre_load_images: Vec<String>,
            /// Paths of the engine's host to mount in the container.
            extra_mounts: Vec<Mount>,
            /// How long bootstrapping may take, such as 5m.
            bootstrap_timeout: Option<String>,
        }
    }

    /// A simulated host.
    struct InMemoryMachineBackendSpec {
        optional {
            /// The virtual machine.
            vm: InMemoryComponentSpec,
            /// The Node, which starts after the virtual machine.
            node: InMemoryComponentSpec,
            /// The API server of a control plane machine.
            api_server: InMemoryComponentSpec,
            /// The etcd member of a control plane machine.
            etcd: InMemoryComponentSpec,
        }
    }

    /// A part of a simulated host.
    struct InMemoryComponentSpec {
        optional {
            /// How long it takes to start. The default is no time.
            provisioning: Option<CommonProvisioningSettings>,
        }
    }

    /// How long a simulated part takes to start.
    struct CommonProvisioningSettings {
        required {
            /// The least time, such as 10s.
            startup_duration: String,
        }
        optional {
            /// Up to this fraction of the time is added at random, such as "0.2".
            startup_jitter: Option<String>,
        }
    }

    /// The host as last seen.
    struct InfraMachineStatus {
        optional {
            /// The host's state. Ready sums it up.
            conditions: Conditions,
            /// Whether the host has been made and bootstrapped.
            initialization: InitializationStatus,
            /// The load balancer knows of this control plane machine.
            load_balancer_configured: Option<bool>,
            /// The host's addresses.
            addresses: Vec<MachineAddress>,
            /// The failure domain that the host runs in.
            failure_domain: Option<String> where length(1, 256),
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }

    /// What is known of the machines that a template makes.
    struct InfraMachineTemplateStatus {
        optional {
            /// Their resources, for an autoscaler that starts from zero.
            capacity: BTreeMap<String, Quantity>,
        }
    }
}
