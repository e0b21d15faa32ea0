//! The other objects that a rule depends on. A kind asks for them, and whoever runs admission fetches them.

use crate::api::core::{Cluster, ClusterClass, ContractVersionedObjectReference, MachineDeployment, MachinePool};
use crate::api::ipam::IPAddressClaim;
use crate::api::version::Version;

/// A request for objects. They are in the namespace of the written object, unless it says otherwise.
#[derive(Debug, PartialEq)]
pub(crate) enum Lookup {
    Claim {
        name: String,
    },
    Class {
        namespace: String,
        name: String,
    },
    /// The Clusters of every namespace.
    Clusters,
    ControlPlane(ContractVersionedObjectReference),
    Workers {
        cluster: String,
    },
}

impl Lookup {
    /// The others matter only to validation.
    pub(crate) fn bears_on_defaults(&self) -> bool {
        matches!(self, Self::Class { .. })
    }
}

/// What the lookups found. An object that was asked for and is not here does not exist.
#[derive(Debug, Default)]
pub(crate) struct Related {
    pub(crate) claim: Option<IPAddressClaim>,
    pub(crate) classes: Vec<ClusterClass>,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) control_plane: Option<Versions>,
    pub(crate) deployments: Vec<MachineDeployment>,
    pub(crate) pools: Vec<MachinePool>,
}

/// How far a group of machines has come in an upgrade.
#[derive(Debug, Default)]
pub(crate) struct Versions {
    pub(crate) wanted: Option<Version>,
    /// `None` while it has no machine.
    pub(crate) oldest: Option<Version>,
}

impl Related {
    pub(super) fn class_of(&self, cluster: &Cluster) -> Option<&ClusterClass> {
        self.classes.iter().find(|class| cluster.is_of(class))
    }
}
