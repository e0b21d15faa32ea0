//! All that the user has written about one cluster.

use super::{Error, Part, Unit};
use crate::api::common::TemplateMeta;
use crate::api::core::{
    ClassNaming, ClassTemplateReference, Cluster, ClusterClass, ControlPlaneClass, ControlPlaneTopology,
    InfrastructureClass, MachineDeletionSpec, MachineDeploymentClass, MachineDeploymentTopology,
    MachineDeploymentTopologyDeletion, MachinePoolClass, MachinePoolTopology, Topology,
};
use crate::api::version::Version;
use crate::contract::Contract;
use crate::object::{Dynamic, Object};

pub(crate) struct Blueprint {
    /// Its variables have their defaults.
    pub(crate) cluster: Cluster,
    pub(crate) class: ClusterClass,
    /// In the API versions that the class names, which are those that its patches are written for.
    pub(crate) templates: Vec<Dynamic>,
    /// The contract that the API version of the control plane's template follows.
    pub(crate) control_plane_contract: Contract,
}

/// What the topology and the class each say about one [`Unit`].
#[derive(Clone, Copy)]
pub(crate) enum Recipe<'a> {
    Infrastructure(&'a InfrastructureClass),
    ControlPlane(&'a ControlPlaneTopology, &'a ControlPlaneClass),
    Deployment(&'a MachineDeploymentTopology, &'a MachineDeploymentClass),
    Pool(&'a MachinePoolTopology, &'a MachinePoolClass),
}

impl Blueprint {
    /// With no CRD to ask, the control plane's contract is guessed from the name of its API version.
    pub(crate) fn offline(cluster: Cluster, class: ClusterClass, templates: Vec<Dynamic>) -> Self {
        let api_version = &class.spec.control_plane.template_ref.api_version;
        let is_older = api_version.ends_with("/v1beta1") || api_version.contains("/v1alpha");
        let control_plane_contract = if is_older { Contract::V1Beta1 } else { Contract::V1Beta2 };
        Self { cluster, class, templates, control_plane_contract }
    }

    pub(super) fn topology(&self) -> Result<&Topology, Error> {
        self.cluster.spec.topology.as_ref().ok_or_else(|| Error::Unmanaged(self.cluster.name().to_owned()))
    }

    /// The version that everything is to reach.
    pub(crate) fn version(&self) -> Result<Version, Error> {
        Ok(self.topology()?.version.parse()?)
    }

    /// In the order in which the units are created.
    pub(crate) fn recipes(&self) -> Result<Vec<Recipe<'_>>, Error> {
        let (topology, class) = (self.topology()?, &self.class);
        let unknown = |unit, name: &str| Error::UnknownWorkerClass {
            unit,
            name: name.to_owned(),
            class: class.name().to_owned(),
        };
        let mut recipes = vec![
            Recipe::Infrastructure(&class.spec.infrastructure),
            Recipe::ControlPlane(&topology.control_plane, &class.spec.control_plane),
        ];
        for own in &topology.workers.machine_deployments {
            let shared = class.deployment_class(&own.class);
            let shared = shared.ok_or_else(|| unknown(Unit::Deployment(own.name.clone()), &own.class))?;
            recipes.push(Recipe::Deployment(own, shared));
        }
        for own in &topology.workers.machine_pools {
            let shared =
                class.pool_class(&own.class).ok_or_else(|| unknown(Unit::Pool(own.name.clone()), &own.class))?;
            recipes.push(Recipe::Pool(own, shared));
        }
        Ok(recipes)
    }

    pub(crate) fn template(&self, reference: &ClassTemplateReference) -> Result<&Dynamic, Error> {
        let is_it = |template: &&Dynamic| {
            (template.resource.api_version.as_str(), template.resource.kind.as_str(), template.name())
                == (reference.api_version.as_str(), reference.kind.as_str(), reference.name.as_str())
        };
        self.templates.iter().find(is_it).ok_or_else(|| {
            let ClassTemplateReference { api_version, kind, name } = reference.clone();
            Error::MissingTemplate { class: self.class.name().to_owned(), api_version, kind, name }
        })
    }
}

impl<'a> Recipe<'a> {
    pub(crate) fn unit(self) -> Unit {
        match self {
            Self::Infrastructure(_) => Unit::Infrastructure,
            Self::ControlPlane(..) => Unit::ControlPlane,
            Self::Deployment(own, _) => Unit::Deployment(own.name.clone()),
            Self::Pool(own, _) => Unit::Pool(own.name.clone()),
        }
    }

    /// The parts that are made from templates of the class.
    pub(crate) fn templates(self) -> Vec<(Part, &'a ClassTemplateReference)> {
        let (bootstrap, machines) = match self {
            Self::Infrastructure(class) => return vec![(Part::Itself, &class.template_ref)],
            Self::ControlPlane(_, class) => {
                let machines = class.machine_infrastructure.iter().map(|it| (Part::Machines, &it.template_ref));
                return [(Part::Itself, &class.template_ref)].into_iter().chain(machines).collect();
            }
            Self::Deployment(_, class) => (&class.bootstrap, &class.infrastructure),
            Self::Pool(_, class) => (&class.bootstrap, &class.infrastructure),
        };
        vec![(Part::Bootstrap, &bootstrap.template_ref), (Part::Machines, &machines.template_ref)]
    }

    pub(super) fn naming(self) -> &'a ClassNaming {
        match self {
            Self::Infrastructure(class) => &class.naming,
            Self::ControlPlane(_, class) => &class.naming,
            Self::Deployment(_, class) => &class.naming,
            Self::Pool(_, class) => &class.naming,
        }
    }

    /// The class's labels and annotations, and over them the topology's.
    pub(super) fn metadata(self) -> TemplateMeta {
        let (own, mut merged) = match self {
            Self::Infrastructure(_) => return TemplateMeta::default(),
            Self::ControlPlane(own, class) => (&own.metadata, class.metadata.clone()),
            Self::Deployment(own, class) => (&own.metadata, class.metadata.clone()),
            Self::Pool(own, class) => (&own.metadata, class.metadata.clone()),
        };
        merged.labels.extend(own.labels.clone());
        merged.annotations.extend(own.annotations.clone());
        merged
    }
}

/// The deletion timeouts of a unit's Machines. They must be known also when the class is not.
pub(crate) fn timeouts(topology: &Topology, class: Option<&ClusterClass>, unit: &Unit) -> MachineDeletionSpec {
    let of_deployment = |deletion: &MachineDeploymentTopologyDeletion| MachineDeletionSpec {
        node_drain_timeout_seconds: deletion.node_drain_timeout_seconds,
        node_volume_detach_timeout_seconds: deletion.node_volume_detach_timeout_seconds,
        node_deletion_timeout_seconds: deletion.node_deletion_timeout_seconds,
    };
    let workers = &topology.workers;
    let both = match unit {
        Unit::Infrastructure => None,
        Unit::ControlPlane => {
            Some((topology.control_plane.deletion.clone(), class.map(|it| it.spec.control_plane.deletion.clone())))
        }
        Unit::Deployment(name) => workers.machine_deployments.iter().find(|it| it.name == *name).map(|own| {
            let shared = class.and_then(|class| class.deployment_class(&own.class));
            (of_deployment(&own.deletion), shared.map(|it| of_deployment(&it.deletion)))
        }),
        Unit::Pool(name) => workers.machine_pools.iter().find(|it| it.name == *name).map(|own| {
            let shared = class.and_then(|class| class.pool_class(&own.class));
            (own.deletion.clone(), shared.map(|it| it.deletion.clone()))
        }),
    };
    let (own, shared) = both.unwrap_or_default();
    let shared = shared.unwrap_or_default();
    MachineDeletionSpec {
        node_drain_timeout_seconds: own.node_drain_timeout_seconds.or(shared.node_drain_timeout_seconds),
        node_volume_detach_timeout_seconds: (own.node_volume_detach_timeout_seconds)
            .or(shared.node_volume_detach_timeout_seconds),
        node_deletion_timeout_seconds: own.node_deletion_timeout_seconds.or(shared.node_deletion_timeout_seconds),
    }
}
