//! The kinds that make Machines, read alike.

use std::fmt;

use jiff::Timestamp;
use kube::core::{ApiResource, ObjectMeta};
use serde_json::Value;

use crate::api::condition::{Condition, Conditions};
use crate::api::core::{MachineDeployment, MachinePool, MachineSet, MachineSpec};
use crate::object::{Dynamic, Malformed, Object, Reference};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum MachineOwner {
    /// A control plane of any provider.
    ControlPlane(Box<Dynamic>),
    Deployment(Box<MachineDeployment>),
    Set(Box<MachineSet>),
    Pool(Box<MachinePool>),
}

/// One expression for a control plane and one for the kinds of workers, or the same for all.
macro_rules! by_kind {
    ($owner:expr, $plane:pat => $of_plane:expr, $workers:ident => $of_workers:expr) => {
        match $owner {
            MachineOwner::ControlPlane($plane) => $of_plane,
            MachineOwner::Deployment($workers) => $of_workers,
            MachineOwner::Set($workers) => $of_workers,
            MachineOwner::Pool($workers) => $of_workers,
        }
    };
    ($owner:expr, $it:ident => $of_any:expr) => {
        by_kind!($owner, $it => $of_any, $it => $of_any)
    };
}

impl MachineOwner {
    pub(crate) fn of(object: &Dynamic) -> Self {
        let deployment = object.read().map(Box::new).map(Self::Deployment);
        let set = object.read().map(Box::new).map(Self::Set);
        let pool = object.read().map(Box::new).map(Self::Pool);
        deployment.or(set).or(pool).unwrap_or_else(|| Self::ControlPlane(object.clone().into()))
    }

    pub(crate) fn as_control_plane(&self) -> Option<&Dynamic> {
        if let Self::ControlPlane(plane) = self { Some(plane) } else { None }
    }

    pub(crate) fn as_deployment(&self) -> Option<&MachineDeployment> {
        if let Self::Deployment(deployment) = self { Some(deployment) } else { None }
    }

    pub(crate) fn as_pool(&self) -> Option<&MachinePool> {
        if let Self::Pool(pool) = self { Some(pool) } else { None }
    }

    pub(crate) fn replicas(&self) -> Option<i32> {
        by_kind!(self, plane => plane.field("spec.replicas"), workers => workers.spec.replicas)
    }

    pub(crate) fn ready_replicas(&self) -> Option<i32> {
        by_kind!(self, plane => plane.field("status.readyReplicas"), workers => workers.status.ready_replicas)
    }

    pub(crate) fn conditions(&self) -> Conditions {
        by_kind!(self, plane => plane.conditions(), workers => workers.status.conditions.clone())
    }

    pub(crate) fn condition(&self, type_: &str) -> Option<Condition> {
        self.conditions().get(type_).cloned()
    }

    /// Whether its status describes its present spec.
    pub(crate) fn is_observed(&self) -> bool {
        let observed =
            by_kind!(self, plane => plane.observed_generation(), workers => workers.status.observed_generation);
        observed >= self.metadata().generation
    }

    /// By its annotation, or by a MachineDeployment's `spec.paused`.
    pub(crate) fn is_paused(&self) -> bool {
        self.has_paused_annotation() || self.as_deployment().is_some_and(|it| it.spec.paused == Some(true))
    }

    /// Machines that are older than this time are replaced, once it has come.
    pub(crate) fn rollout_after(&self) -> Option<Timestamp> {
        let of_plane = self.as_control_plane().and_then(|plane| plane.field("spec.rollout.after"));
        of_plane.or_else(|| Some(self.as_deployment()?.spec.rollout.after.as_ref()?.0))
    }

    pub(crate) fn version(&self) -> Option<&str> {
        by_kind!(self, plane => plane.version(), workers => workers.spec.template.spec.version.as_deref())
    }

    /// A hosted control plane has none.
    pub(crate) fn infrastructure_ref(&self) -> Option<Reference> {
        let of_workers = self.worker_template().map(|template| template.infrastructure_ref.clone());
        of_workers.or_else(|| self.as_control_plane()?.infrastructure_ref())
    }

    pub(crate) fn bootstrap_ref(&self) -> Option<Reference> {
        self.worker_template()?.bootstrap.config_ref.clone()
    }

    fn worker_template(&self) -> Option<&MachineSpec> {
        by_kind!(self, _ => None, workers => Some(&workers.spec.template.spec))
    }
}

impl fmt::Display for MachineOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        by_kind!(self, it => it.fmt(f))
    }
}

impl Object for MachineOwner {
    fn resource(&self) -> ApiResource {
        by_kind!(self, it => it.resource())
    }

    fn metadata(&self) -> &ObjectMeta {
        by_kind!(self, it => &it.metadata)
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        by_kind!(self, it => &mut it.metadata)
    }

    fn encode(&self) -> Result<Value, Malformed> {
        by_kind!(self, it => it.encode())
    }

    fn decode(resource: &ApiResource, json: &str) -> Result<Self, Malformed> {
        Ok(Self::of(&Dynamic::decode(resource, json)?))
    }
}
