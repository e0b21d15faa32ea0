//! What a backend is told, and tells, about a machine.

use std::fmt;
use std::net::IpAddr;

use super::Ranges;
use crate::api::identity::{ClusterId, ClusterRef};
use crate::api::infrastructure::{DockerMachineBackendSpec, InMemoryMachineBackendSpec};

/// Names a machine by what its infrastructure machine alone says, so it can be removed when all else is gone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MachineRef {
    pub(crate) namespace: String,
    /// The name of the Cluster.
    pub(crate) cluster: String,
    /// The name of the infrastructure machine.
    pub(crate) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    ControlPlane,
    Worker,
}

/// The machine that should exist.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MachineSpec {
    pub(crate) id: MachineRef,
    /// The UID of the infrastructure machine. A move changes it.
    pub(crate) uid: String,
    /// The name of the Machine that owns it.
    pub(crate) owner: String,
    pub(crate) cluster_id: ClusterId,
    pub(crate) role: Role,
    /// The Machine's Kubernetes version, with its `v`.
    pub(crate) version: Option<String>,
    pub(crate) failure_domain: Option<String>,
    /// The key and the value by which a container names its pool.
    pub(crate) pool_label: Option<(String, String)>,
    pub(crate) ranges: Ranges,
    /// What the infrastructure machine asks of a container.
    pub(crate) container: DockerMachineBackendSpec,
    /// What it asks of a simulation.
    pub(crate) timings: InMemoryMachineBackendSpec,
    /// `capdock stop` has stopped its cluster.
    pub(crate) is_stopped: bool,
    /// The `capdock/fault` annotation.
    pub(crate) fault: Option<String>,
}

impl MachineSpec {
    pub(crate) fn cluster(&self) -> ClusterRef {
        ClusterRef { namespace: self.id.namespace.clone(), name: self.id.cluster.clone(), id: self.cluster_id.clone() }
    }
}

/// The content of a bootstrap data Secret. It holds keys and tokens.
#[derive(Clone)]
pub(crate) struct BootstrapData {
    /// `cloud-config`, unless the Secret names another.
    pub(crate) format: String,
    pub(crate) value: Vec<u8>,
}

impl fmt::Debug for BootstrapData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BootstrapData").field("format", &self.format).finish_non_exhaustive()
    }
}

/// A machine as it is now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct MachineState {
    pub(crate) host: Host,
    /// The host is lost, and not merely stopped.
    pub(crate) is_gone: bool,
    pub(crate) bootstrap: Bootstrap,
    /// The steps that have begun. One that is left out waits for those before it.
    pub(crate) steps: Vec<(Step, Progress)>,
    /// With `addresses`, what `status.addresses` reports.
    pub(crate) host_name: Option<String>,
    pub(crate) addresses: Vec<IpAddr>,
}

/// The container or simulated VM itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Host {
    #[default]
    Starting,
    /// Ready for its bootstrap, or past it. This is what upstream calls provisioned.
    Up,
    /// It was up, and has stopped or vanished. The text says which.
    Lost(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Bootstrap {
    #[default]
    NotStarted,
    Running,
    Completed,
    /// Final. The text gives the command and the tail of its output, and no secret.
    Failed(String),
    /// The machine is lost, and so is the answer.
    Unknown,
}

/// A step on a machine's way. Each is reported as a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Container,
    CGroups,
    PreLoadedImages,
    Vm,
    Node,
    Etcd,
    ApiServer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// The text says what is going on, and may be empty.
    Underway(String),
    /// The text says why, and what to do. The backend tries again when that may help.
    Failed(String),
    Done,
}

/// Whether a machine that is removed leaves evidence behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogRetention {
    Discard,
    /// It failed or is being remediated, so someone may want to know why.
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capacity {
    pub(crate) cpus: u64,
    pub(crate) memory_bytes: u64,
}
