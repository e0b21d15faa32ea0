//! Everything that a verdict depends on.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeCondition;

use crate::api::core::{Cluster, Machine, MachineHealthCheck};
use crate::api::keys::annotation;
use crate::api::selector;
use crate::object::Object;
use crate::runtime::{Pass, Result};
use crate::workload::Workload;

pub(super) struct Observed {
    pub(super) cluster: Cluster,
    /// By name.
    pub(super) targets: Vec<Target>,
    /// The cluster's other checks that are at work.
    pub(super) others: Vec<MachineHealthCheck>,
    /// Since when we have watched the cluster without a gap.
    pub(super) watching_since: Timestamp,
}

pub(super) struct Target {
    pub(super) machine: Machine,
    pub(super) node: NodeState,
}

pub(super) enum NodeState {
    NotRegistered,
    /// It has registered, but the control plane does not count as initialised yet.
    OutOfSight,
    Present(Vec<NodeCondition>),
    Deleted,
}

impl Observed {
    pub(super) async fn read(
        pass: &Pass,
        check: &MachineHealthCheck,
        cluster: Cluster,
        workload: Option<&Workload>,
        awake_since: Timestamp,
    ) -> Result<Self> {
        let mut targets = Vec::new();
        for machine in pass.members::<Machine>(cluster.name()).await? {
            if selects(check, &machine) {
                targets.push(Target { node: NodeState::of(&machine, workload).await?, machine });
            }
        }

        let mut others = pass.ignoring_status().members::<MachineHealthCheck>(cluster.name()).await?;
        others
            .retain(|it| it.name() != check.name() && !it.is_deleting() && it.annotation(annotation::PAUSED).is_none());

        let watching_since = workload.map_or(awake_since, |workload| workload.connected_since().max(awake_since));
        Ok(Self { cluster, targets, others, watching_since })
    }
}

impl NodeState {
    async fn of(machine: &Machine, workload: Option<&Workload>) -> Result<Self> {
        let Some(name) = machine.node_name() else { return Ok(Self::NotRegistered) };
        let Some(workload) = workload else { return Ok(Self::OutOfSight) };
        Ok(match workload.node(name).await? {
            Some(node) => Self::Present(node.status.and_then(|status| status.conditions).unwrap_or_default()),
            None => Self::Deleted,
        })
    }
}

pub(super) fn selects(check: &MachineHealthCheck, machine: &Machine) -> bool {
    selector::matches(&check.spec.selector, machine.labels())
        && [annotation::PAUSED, annotation::SKIP_REMEDIATION].iter().all(|key| machine.annotation(key).is_none())
}
