//! What a backend is told, and tells, about a cluster's LoadBalancer Services.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use crate::docker::IpFamily;
use crate::object::Key;

/// The load balancer that one Service should have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServiceSpec {
    pub(crate) key: Key,
    pub(crate) ports: Vec<ServicePort>,
    pub(crate) family: IpFamily,
    /// The node port of each of them that has one.
    pub(crate) node_ports: BTreeMap<ServicePort, u16>,
    /// Where a node says whether it can serve it.
    pub(crate) health_port: u16,
    /// The address that the user insists on.
    pub(crate) requested: Option<IpAddr>,
    /// The addresses that it has had, and gets again if they are free.
    pub(crate) former: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ServicePort {
    pub(crate) number: u16,
    /// As the API spells it.
    pub(crate) protocol: String,
}

impl fmt::Display for ServicePort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ServiceState {
    Starting(String),
    Serving {
        addresses: Vec<IpAddr>,
        /// Where each port is on the engine's host too.
        published: Vec<(ServicePort, SocketAddr)>,
    },
    Unavailable(String),
}
