//! A MachineDeployment's MachineSets and their Machines.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::super::{in_place_move, removal_order, revision};
use super::rollout;
use crate::api::condition::types;
use crate::api::core::{Machine, MachineDeployment, MachineSet};
use crate::contract;
use crate::extension::in_place::Stage;
use crate::object::Object;
use crate::runtime::{Reader, Result};

pub(super) struct Observed {
    /// Oldest first.
    pub(super) sets: Vec<MachineSet>,
    /// The index of the set that has the deployment's template.
    pub(super) current: Option<usize>,
    pub(super) machines: Vec<Machine>,
}

impl Observed {
    pub(super) async fn of(
        deployment: &MachineDeployment,
        mut sets: Vec<MachineSet>,
        reader: &Reader,
        now: Timestamp,
    ) -> Result<Self> {
        sets.sort_by_key(|set| (set.created_at(), revision::number(set)));
        let theirs = reader.only(sets.iter().map(contract::owned_by));
        let mut machines = theirs.members::<Machine>(&deployment.spec.cluster_name).await?;
        machines.retain(|machine| sets.iter().any(|set| machine.is_controlled_by(set)));

        let fits = |set: &MachineSet| !set.is_deleting() && revision::rollout_reasons(set, deployment, now).is_empty();
        let fitting = sets.iter().enumerate().filter(|(_, set)| fits(set));
        let current = fitting.min_by_key(|(_, set)| Reverse(set.spec.replicas)).map(|(index, _)| index);
        Ok(Self { sets, current, machines })
    }

    pub(super) fn current_set(&self) -> Option<&MachineSet> {
        self.sets.get(self.current?)
    }

    /// How many Machines have been handed to the set since its replicas were last written.
    pub(super) fn newcomers(&self, set: &MachineSet) -> usize {
        self.machines.iter().filter(|machine| in_place_move::is_unacknowledged(machine, set)).count()
    }

    /// Counts the Machines themselves, as a set's status lags behind them.
    pub(super) fn outline(&self, set: &MachineSet) -> rollout::Set {
        let machines = self.machines.iter().filter(|machine| machine.is_controlled_by(set));
        let is_available = |machine: &Machine| {
            !machine.is_deleting()
                && Stage::of(machine).is_none()
                && machine.status.conditions.is_true(types::AVAILABLE)
        };
        rollout::Set {
            replicas: if set.is_deleting() { 0 } else { set.spec.replicas.unwrap_or(0).try_into().unwrap_or(0) },
            machines: removal_order::sorted(machines, set.spec.deletion.order).into_iter().map(is_available).collect(),
            hands_over: false,
        }
    }
}
