use super::Mount;
use crate::api::common::{Template, TemplateSpec};
use crate::api::condition::Conditions;
use crate::api::core::MachineAddress;
use crate::api::deprecated_status::{Deprecated, OldConditions};
use crate::api::schema::Column;

kind! {
    /// The Docker containers of a MachinePool.
    struct DockerMachinePool as "dockermachinepools" in INFRASTRUCTURE {
        spec: DockerMachinePoolSpec, status: DockerMachinePoolStatus
    }
    columns: &[Column::AGE],
}

kind! {
    /// A template for DockerMachinePools.
    struct DockerMachinePoolTemplate as "dockermachinepooltemplates" in INFRASTRUCTURE {
        spec: TemplateSpec<Template<DockerMachinePoolSpec>>
    }
    columns: &[Column::AGE],
}

kind! {
    /// The hosts of a MachinePool: Docker containers, or simulations in memory if that is their cluster's backend.
    struct DevMachinePool as "devmachinepools" in INFRASTRUCTURE {
        spec: DevMachinePoolSpec, status: DevMachinePoolStatus
    }
    columns: &[Column::AGE],
}

kind! {
    /// A template for DevMachinePools.
    struct DevMachinePoolTemplate as "devmachinepooltemplates" in INFRASTRUCTURE {
        spec: TemplateSpec<Template<DevMachinePoolSpec>>
    }
    columns: &[Column::AGE],
}

objects! {
    /// The containers that are wanted.
    struct DockerMachinePoolSpec {
        optional {
            /// What each container looks like. A change replaces them.
            template: PoolContainer,
            /// Identifies the pool. The controller fills this in.
            provider_id as "providerID": Option<String>,
            /// Ties the containers to their Nodes. The controller fills this in.
            provider_id_list as "providerIDList": Vec<String>,
        }
    }

    /// The hosts that are wanted.
    struct DevMachinePoolSpec {
        optional {
            /// What the hosts are made of.
            backend: DevMachinePoolBackendSpec,
            /// Identifies the pool. The controller fills this in.
            provider_id as "providerID": Option<String>,
            /// Ties the hosts to their Nodes. The controller fills this in.
            provider_id_list as "providerIDList": Vec<String>,
        }
    }

    /// The settings of a backend. A pool uses the backend of its cluster.
    struct DevMachinePoolBackendSpec {
        optional {
            /// What each container looks like. A change replaces them.
            docker: Option<PoolContainer>,
        }
    }

    /// A Docker container of a pool.
    struct PoolContainer {
        optional {
            /// A node image to use instead of the one for the pool's version.
            custom_image: Option<String>,
            /// Images to copy from the engine into the node before it is bootstrapped.
            pre_load_images: Vec<String>,
            /// Paths of the engine's host to mount in the container.
            extra_mounts: Vec<Mount>,
        }
    }

    /// The containers as last seen.
    struct DockerMachinePoolStatus {
        optional {
            /// The pool's state. Ready sums it up.
            conditions: Conditions,
            /// The pool has reached its size once. This never turns false again.
            ready: Option<bool>,
            /// How many containers there are.
            replicas: Option<i32>,
            /// The kind of the objects that stand for the containers. Each of them gets a Machine.
            infrastructure_machine_kind: Option<String>,
            /// Not filled in: each container has a DockerMachine.
            instances: Vec<DockerMachinePoolInstance>,
            /// The generation that this status describes.
            observed_generation: Option<i64>,
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }

    /// The hosts as last seen.
    struct DevMachinePoolStatus {
        optional {
            /// The pool's state. Ready sums it up.
            conditions: Conditions,
            /// The pool has reached its size once. This never turns false again.
            ready: Option<bool>,
            /// How many hosts there are.
            replicas: Option<i32>,
            /// The kind of the objects that stand for the hosts. Each of them gets a Machine.
            infrastructure_machine_kind: Option<String>,
            /// Not filled in: each host has a DevMachine.
            instances: Vec<DevMachinePoolInstance>,
            /// The generation that this status describes.
            observed_generation: Option<i64>,
        }
    }

    /// One container of a pool.
    struct DockerMachinePoolInstance {
        optional {
            /// Its name within the pool.
            instance_name: Option<String>,
            /// Ties it to its Node.
            provider_id as "providerID": Option<String>,
            /// Its addresses.
            addresses: Vec<MachineAddress>,
            /// Its Kubernetes version.
            version: Option<String>,
            /// Whether it runs.
            ready: Option<bool>,
            /// Whether kubeadm has run in it.
            bootstrapped: Option<bool>,
        }
    }

    /// One host of a pool.
    struct DevMachinePoolInstance {
        optional {
            /// Its name within the pool.
            instance_name: Option<String>,
            /// Ties it to its Node.
            provider_id as "providerID": Option<String>,
            /// Its addresses.
            addresses: Vec<MachineAddress>,
            /// Its Kubernetes version.
            version: Option<String>,
            /// Whether it runs.
            ready: Option<bool>,
        }
    }
}
