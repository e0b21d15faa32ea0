//! Where an object stands in a topology. Names have a random part, so objects are known by their places.

use std::collections::BTreeMap;
use std::fmt;

use crate::api::common::StringMap;
use crate::api::keys::label;
use crate::object::Dynamic;

/// An object that the topology describes, together with what belongs to it. Workers have their names in the topology.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Infrastructure,
    ControlPlane,
    Deployment(String),
    Pool(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// A deployment's bootstrap template, or a pool's bootstrap config.
    Bootstrap,
    /// A machine template, or an infra pool.
    Machines,
    Itself,
    HealthCheck,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) unit: Unit,
    pub(crate) part: Part,
}

/// The objects that a topology has now. One that is made from a template is in the API version of that template.
pub(crate) type Current = BTreeMap<Place, Dynamic>;

impl Unit {
    pub(crate) fn place(&self, part: Part) -> Place {
        Place { unit: self.clone(), part }
    }

    /// The worker that these labels assign an object to.
    pub(crate) fn labelled(labels: &StringMap) -> Option<Self> {
        let deployment = labels.get(label::TOPOLOGY_DEPLOYMENT_NAME).cloned().map(Self::Deployment);
        let worker = deployment.or_else(|| labels.get(label::TOPOLOGY_POOL_NAME).cloned().map(Self::Pool));
        worker.filter(|_| labels.contains_key(label::TOPOLOGY_OWNED))
    }

    /// The label by which a worker's objects are found.
    pub(super) fn label(&self) -> Option<(String, String)> {
        match self {
            Self::Infrastructure | Self::ControlPlane => None,
            Self::Deployment(name) => Some((label::TOPOLOGY_DEPLOYMENT_NAME.into(), name.clone())),
            Self::Pool(name) => Some((label::TOPOLOGY_POOL_NAME.into(), name.clone())),
        }
    }

    pub(super) fn worker_name(&self) -> Option<&str> {
        match self {
            Self::Infrastructure | Self::ControlPlane => None,
            Self::Deployment(name) | Self::Pool(name) => Some(name),
        }
    }
}

impl Place {
    /// Whether the object here is itself a template, which is replaced when its spec should change.
    pub(crate) fn is_template(&self) -> bool {
        matches!((&self.unit, self.part), (Unit::ControlPlane | Unit::Deployment(_), Part::Bootstrap | Part::Machines))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Infrastructure => f.write_str("the infrastructure"),
            Self::ControlPlane => f.write_str("the control plane"),
            Self::Deployment(name) => write!(f, "MachineDeployment {name}"),
            Self::Pool(name) => write!(f, "MachinePool {name}"),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match (self.part, self.is_template()) {
            (Part::Itself, _) => return self.unit.fmt(f),
            (Part::Bootstrap, true) => "bootstrap template",
            (Part::Bootstrap, false) => "bootstrap config",
            (Part::Machines, true) => "machine template",
            (Part::Machines, false) => "infra pool",
            (Part::HealthCheck, _) => "health check",
        };
        write!(f, "the {part} of {}", self.unit)
    }
}
