//! All that a decision about an upgrade depends on.

use super::super::{Blueprint, Current, Error, Part, Unit};
use super::{Record, Route};
use crate::api::common::TemplateMeta;
use crate::api::core::{Machine, StatusVersion};
use crate::api::keys::annotation;
use crate::api::version::Version;
use crate::contract::Provided;
use crate::object::Object;

#[derive(Clone, Debug)]
pub(crate) struct Standing {
    pub(crate) target: Version,
    pub(crate) record: Record,
    pub(super) control_plane: Option<Plane>,
    /// The workers that exist and stay, in the topology's order.
    pub(super) workers: Vec<Worker>,
    /// The workers that have yet to be created.
    pub(super) unborn: Vec<Unit>,
    /// How many deployments may upgrade at once, and how many pools.
    pub(super) concurrency: usize,
    /// The Cluster's annotations that keep an upgrade from beginning.
    pub(super) vetoes: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Plane {
    /// The version in its spec.
    pub(super) version: Version,
    pub(super) phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Provisioning,
    Upgrading,
    Stable,
}

#[derive(Clone, Debug)]
pub(super) struct Worker {
    pub(super) unit: Unit,
    /// The version in its spec.
    pub(super) version: Version,
    /// Some of its machines have another version.
    pub(super) is_upgrading: bool,
    pub(super) is_deferred: bool,
}

impl Standing {
    /// No deployment counts as upgrading until [`Self::see_machines`] says so.
    pub(crate) fn of(
        blueprint: &Blueprint,
        current: &Current,
        control_plane: Option<&Provided>,
    ) -> Result<Self, Error> {
        let (cluster, target) = (&blueprint.cluster, blueprint.version()?);
        let concurrency = cluster.annotation(annotation::UPGRADE_CONCURRENCY).and_then(|text| text.parse().ok());
        let vetoes = cluster.annotations().keys().filter(|key| key.starts_with(annotation::BEFORE_UPGRADE_HOOK));
        let mut standing = Self {
            record: Record::of(cluster),
            control_plane: control_plane.map(|provided| Plane::of(provided, &target)),
            workers: Vec::new(),
            unborn: Vec::new(),
            concurrency: concurrency.unwrap_or(1).max(1),
            vetoes: vetoes.cloned().collect(),
            target,
        };
        let workers = &blueprint.topology()?.workers;
        let deployments =
            workers.machine_deployments.iter().map(|it| (Unit::Deployment(it.name.clone()), &it.metadata));
        standing.add_workers(deployments, current);
        let pools = workers.machine_pools.iter().map(|it| (Unit::Pool(it.name.clone()), &it.metadata));
        standing.add_workers(pools, current);
        Ok(standing)
    }

    fn add_workers<'a>(&mut self, listed: impl Iterator<Item = (Unit, &'a TemplateMeta)>, current: &Current) {
        let mut sequence_is_held = false;
        for (unit, metadata) in listed {
            sequence_is_held |= metadata.annotations.contains_key(annotation::HOLD_UPGRADE_SEQUENCE);
            let is_deferred = sequence_is_held || metadata.annotations.contains_key(annotation::DEFER_UPGRADE);
            match current.get(&unit.place(Part::Itself)) {
                None => self.unborn.push(unit),
                Some(object) if object.is_deleting() => {}
                Some(object) => {
                    let version = object.field::<String>("spec.template.spec.version").and_then(|it| it.parse().ok());
                    let version = version.unwrap_or_else(|| self.target.clone());
                    // A pool need have no Machines, so it alone knows what its Nodes run.
                    let running: Vec<StatusVersion> = object.field("status.versions").unwrap_or_default();
                    let is_upgrading =
                        matches!(unit, Unit::Pool(_)) && running.iter().any(|it| is_other(&it.version, &version));
                    self.workers.push(Worker { unit, version, is_upgrading, is_deferred });
                }
            }
        }
    }

    /// Whether no upgrade is under way or wanted, so that the Machines make no difference.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.record == Record::default() && !self.lags()
    }

    /// Whether some spec lacks the target.
    pub(crate) fn lags(&self) -> bool {
        self.versions().any(|(_, version)| *version != self.target)
    }

    pub(crate) fn see_machines(&mut self, machines: &[Machine]) {
        for machine in machines {
            let unit = Unit::labelled(machine.labels()).filter(|unit| matches!(unit, Unit::Deployment(_)));
            let Some(worker) = self.workers.iter_mut().find(|it| Some(&it.unit) == unit.as_ref()) else { continue };
            let kubelet = machine.status.node_info.as_ref().map(|info| &info.kubelet_version);
            worker.is_upgrading |= machine.spec.version.iter().chain(kubelet).any(|it| is_other(it, &worker.version));
        }
    }

    pub(crate) fn control_plane_version(&self) -> Option<&Version> {
        self.control_plane.as_ref().map(|plane| &plane.version)
    }

    /// The oldest version among the workers that have not reached the target.
    pub(crate) fn oldest_worker_version(&self) -> Option<&Version> {
        self.workers.iter().map(|worker| &worker.version).filter(|version| **version != self.target).min()
    }

    /// The oldest version among the workers that must reach the control plane's present version before anything else happens.
    pub(super) fn oldest_to_follow(&self, route: &Route) -> Option<&Version> {
        let present = self.control_plane_version()?;
        let is_due = self.record.workers_move || *present == self.target || route.workers.first() == Some(present);
        self.workers.iter().map(|worker| &worker.version).filter(|version| is_due && *version != present).min()
    }

    pub(super) fn versions(&self) -> impl Iterator<Item = (&Unit, &Version)> {
        static CONTROL_PLANE: Unit = Unit::ControlPlane;
        let workers = self.workers.iter().map(|worker| (&worker.unit, &worker.version));
        self.control_plane_version().map(|version| (&CONTROL_PLANE, version)).into_iter().chain(workers)
    }
}

impl Plane {
    fn of(provided: &Provided, target: &Version) -> Self {
        let version = provided.desired_version().unwrap_or_else(|| target.clone());
        let phase = match provided.oldest_version() {
            None => Phase::Provisioning,
            Some(oldest) if oldest < version => Phase::Upgrading,
            Some(_) => Phase::Stable,
        };
        Self { version, phase }
    }
}

fn is_other(text: &str, version: &Version) -> bool {
    text.parse::<Version>().is_ok_and(|it| it != *version)
}
