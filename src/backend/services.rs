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
    /// Each with its node port, if it has one.
    pub(crate) ports: BTreeMap<ServicePort, Option<u16>>,
    pub(crate) family: IpFamily,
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
