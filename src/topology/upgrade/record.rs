//! How far an upgrade has been allowed to go. It is kept in the Cluster's annotations, as the hooks still owed.

use crate::api::core::Cluster;
use crate::api::keys::annotation;
use crate::api::version::Version;
use crate::extension::hooks::Lifecycle;
use crate::extension::pending;
use crate::object::Object;

const AFTER_CLUSTER: &str = "AfterClusterUpgrade";
const AFTER_CONTROL_PLANE: &str = "AfterControlPlaneUpgrade";
const AFTER_WORKERS: &str = "AfterWorkersUpgrade";

/// Each flag is raised by a `Before` hook and lowered by the matching `After` hook.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub(super) has_begun: bool,
    pub(super) control_plane_moves: bool,
    pub(super) workers_move: bool,
    /// The latest version that the control plane was allowed to take.
    pub(super) step: Option<Version>,
}

impl Record {
    pub(super) fn of(cluster: &Cluster) -> Self {
        Self {
            has_begun: pending::is_pending(cluster, AFTER_CLUSTER),
            control_plane_moves: pending::is_pending(cluster, AFTER_CONTROL_PLANE),
            workers_move: pending::is_pending(cluster, AFTER_WORKERS),
            step: cluster.annotation(annotation::UPGRADE_STEP).and_then(|text| text.parse().ok()),
        }
    }

    pub(crate) fn passed(&mut self, hook: &Lifecycle) {
        match hook {
            Lifecycle::BeforeClusterUpgrade(_) => self.has_begun = true,
            Lifecycle::BeforeControlPlaneUpgrade(step) => {
                (self.control_plane_moves, self.step) = (true, step.to.parse().ok());
            }
            Lifecycle::AfterControlPlaneUpgrade(_) => self.control_plane_moves = false,
            Lifecycle::BeforeWorkersUpgrade(_) => self.workers_move = true,
            Lifecycle::AfterWorkersUpgrade(_) => self.workers_move = false,
            Lifecycle::AfterClusterUpgrade { .. } => *self = Self::default(),
            Lifecycle::BeforeClusterCreate
            | Lifecycle::AfterControlPlaneInitialized
            | Lifecycle::BeforeClusterDelete => {}
        }
    }

    pub(crate) fn write_to(&self, cluster: &mut Cluster) {
        for (hook, is_owed) in [
            (AFTER_CLUSTER, self.has_begun),
            (AFTER_CONTROL_PLANE, self.control_plane_moves),
            (AFTER_WORKERS, self.workers_move),
        ] {
            if is_owed { pending::mark(cluster, hook) } else { pending::clear(cluster, hook) }
        }
        match &self.step {
            Some(step) => cluster.set_annotation(annotation::UPGRADE_STEP, step.to_string()),
            None => cluster.remove_annotation(annotation::UPGRADE_STEP),
        }
    }
}
