//! What a backend is told, and tells, about a cluster.

use std::net::SocketAddr;

use ipnet::IpNet;

use crate::api::host::Port;
use crate::api::identity::ClusterRef;
use crate::api::infrastructure::DockerLoadBalancer;
use crate::docker::IpFamily;

/// The address ranges of a cluster's pods and Services.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranges {
    pub(crate) pods: Vec<IpNet>,
    pub(crate) services: Vec<IpNet>,
}

impl Ranges {
    /// kubeadm's choice, for a Cluster that names no range.
    pub(crate) const DEFAULT_SERVICES: &str = "10.96.0.0/12";

    pub(crate) fn all(&self) -> impl Iterator<Item = &IpNet> {
        self.pods.iter().chain(&self.services)
    }

    pub(crate) fn family(&self) -> IpFamily {
        let has_v4 = self.all().any(|range| matches!(range, IpNet::V4(_)));
        let has_v6 = self.all().any(|range| matches!(range, IpNet::V6(_)));
        match (has_v4, has_v6) {
            (_, false) => IpFamily::V4,
            (false, true) => IpFamily::V6,
            (true, true) => IpFamily::Dual,
        }
    }
}

/// What a program in a node needs to read from the cluster's API.
pub(crate) struct ApiAccess {
    pub(crate) server: String,
    /// The CA's certificate, as PEM.
    pub(crate) authority: String,
    pub(crate) token: String,
}

/// The names of PersistentVolumes.
pub(crate) struct VolumeChanges {
    pub(crate) make: Vec<String>,
    pub(crate) remove: Vec<String>,
}

/// The load balancer that a cluster should have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BalancerSpec {
    pub(crate) cluster: ClusterRef,
    pub(crate) ranges: Ranges,
    /// The host of `spec.controlPlaneEndpoint`. Once it is set, certificates name it.
    pub(crate) host: Option<String>,
    /// The port of `spec.controlPlaneEndpoint`.
    pub(crate) port: Option<u16>,
    /// Where the balancer was last published, which is where kubeconfigs expect it.
    pub(crate) published: Option<SocketAddr>,
    /// What the infrastructure cluster asks of a container.
    pub(crate) container: DockerLoadBalancer,
    /// A Go template that replaces the configuration.
    pub(crate) template: Option<String>,
    pub(crate) members: Vec<BalancerMember>,
    pub(crate) ports: Vec<Port>,
    /// The names of the infrastructure machines that `ports` lead to.
    pub(crate) nodes: Vec<String>,
    /// False for a cluster that is being deleted: a balancer that is missing stays missing.
    pub(crate) may_create: bool,
    /// The `capdock/fault` annotation, which a cluster of containers refuses.
    pub(crate) fault: Option<String>,
}

/// A control-plane machine behind the load balancer. It may not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BalancerMember {
    /// The name of the infrastructure machine.
    pub(crate) machine: String,
    /// Gets no new connections, because it is about to go.
    pub(crate) draining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BalancerState {
    Serving(Endpoint),
    /// On its way. The text says what it waits for.
    Starting(String),
    /// Not serving as specified. The text says why, and what to do.
    Unavailable(String),
}

/// Where a cluster's API is served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// With `port`, the address that nodes use.
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The loopback address that the host uses, if it is another.
    pub(crate) published: Option<SocketAddr>,
}

/// What a backend says of a cluster that is to be stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Running,
    Still,
    /// The machines are not this daemon's to stop. The text says why.
    Foreign(String),
}
