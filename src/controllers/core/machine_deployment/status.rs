//! A MachineDeployment's status.

use std::cmp::Ordering;

use super::observe::Observed;
use super::rollout::Goal;
use crate::api::condition::{Condition, name_some, types};
use crate::api::core::{MachineDeployment, MachineDeploymentPhase as Phase};
use crate::api::selector;
use crate::contract::MachineSummary;
use crate::object::Object;

/// `obstacle` says why no MachineSet can be made, or why the rollout cannot go on.
pub(super) fn update(deployment: &mut MachineDeployment, seen: &Observed, obstacle: Option<&str>) {
    let summary = MachineSummary::of(&seen.machines);
    let is_deleting = deployment.is_deleting();
    let desired = if is_deleting { 0 } else { deployment.spec.replicas.unwrap_or(1) };
    let needed = i32::try_from(Goal::of(&deployment.spec).floor()).unwrap_or(i32::MAX);

    let available = match summary.available() {
        _ if is_deleting => Condition::flag(types::AVAILABLE, false).because("The MachineDeployment is being deleted"),
        count if count < needed => Condition::flag(types::AVAILABLE, false)
            .because(format!("{count} of the {needed} Machines needed are available")),
        _ => Condition::flag(types::AVAILABLE, true),
    };
    let mut deleting = Condition::flag(types::DELETING, is_deleting);
    if is_deleting && !seen.sets.is_empty() {
        let sets = format!("Waiting for {} to be deleted", name_some("MachineSet", seen.sets.iter().map(Object::name)));
        deleting =
            deleting.because(if seen.machines.is_empty() { sets } else { format!("{sets}\n{}", summary.awaited()) });
    }
    // What holds up the current set holds up the deployment, also in a rollout, when no replica is missing.
    let current = seen.current_set();
    let of_current =
        current.and_then(|set| set.status.conditions.get(types::SCALING_UP)).and_then(MachineSummary::obstacle_in);
    let obstacle = obstacle.or(of_current);
    let mut rolling_out = summary.rolling_out();
    if let Some(obstacle) = obstacle.filter(|_| !rolling_out.message.is_empty()) {
        let message = format!("* The rollout is blocked: {obstacle}\n{}", rolling_out.message);
        rolling_out = rolling_out.because(message);
    }

    let status = &mut deployment.status;
    status.selector = selector::to_query(&deployment.spec.selector);
    status.replicas = Some(summary.replicas());
    status.ready_replicas = Some(summary.ready());
    status.available_replicas = Some(summary.available());
    status.up_to_date_replicas = Some(summary.up_to_date());
    status.versions = summary.versions();
    status.phase = Some(match summary.replicas().cmp(&desired) {
        Ordering::Less => Phase::ScalingUp,
        Ordering::Equal if !is_deleting => Phase::Running,
        Ordering::Equal | Ordering::Greater => Phase::ScalingDown,
    });
    status.conditions.extend([
        available,
        rolling_out,
        summary.scaling_up(desired, obstacle),
        summary.scaling_down(desired, None),
        summary.machines_ready("MachinesReady"),
        summary.machines_up_to_date("MachinesUpToDate"),
        summary.remediating(),
        deleting,
    ]);
}
