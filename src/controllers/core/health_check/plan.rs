//! From the verdicts to what is written.

use jiff::Timestamp;

use super::health::{MachineHealth, countdown, judge};
use super::limit::{Allowance, allowance};
use super::observe::{Observed, Target, selects};
use crate::api::condition::{Condition, types};
use crate::api::core::MachineHealthCheck;
use crate::api::countdown::Countdown;
use crate::object::Object;

#[derive(Debug)]
pub(super) struct Plan {
    /// One for each target, in their order.
    pub(super) steps: Vec<Step>,
    pub(super) targets: Vec<String>,
    pub(super) expected: i32,
    pub(super) healthy: i32,
    pub(super) allowance: Allowance,
    pub(super) next_deadline: Option<Timestamp>,
    pub(super) countdowns: Vec<Countdown>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Step {
    /// The Machine's `HealthCheckSucceeded`. With none, it keeps the one that it has.
    pub(super) condition: Option<Condition>,
    pub(super) remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    Unneeded,
    Undecided,
    Needed,
    /// Needed, but too many Machines are unhealthy.
    Withheld,
}

pub(super) fn plan(check: &MachineHealthCheck, seen: &Observed, now: Timestamp) -> Plan {
    let verdicts: Vec<_> = seen.targets.iter().map(|target| judge(&check.spec.checks, target, seen, now)).collect();
    let count = |counted: usize| i32::try_from(counted).unwrap_or(i32::MAX);
    let expected = count(verdicts.len());
    let healthy = count(verdicts.iter().filter(|&verdict| *verdict == MachineHealth::Healthy).count());
    let allowance = allowance(&check.spec.remediation.trigger_if, expected, expected - healthy);

    let steps = seen.targets.iter().zip(&verdicts).map(|(target, verdict)| Step {
        condition: joint_condition(check, target, seen, now),
        remedy: match (verdict, &allowance) {
            (MachineHealth::Healthy, _) => Remedy::Unneeded,
            (MachineHealth::Open(_), _) => Remedy::Undecided,
            (MachineHealth::Unhealthy(_), Allowance::Within { .. }) => Remedy::Needed,
            (MachineHealth::Unhealthy(_), Allowance::Outside(_)) => Remedy::Withheld,
        },
    });
    let countdowns = seen.targets.iter().zip(&verdicts).filter_map(|(target, verdict)| match verdict {
        MachineHealth::Open(deadline) => countdown(&check.spec.checks, target, seen, (*deadline)?),
        MachineHealth::Healthy | MachineHealth::Unhealthy(_) => None,
    });
    let countdowns: Vec<_> = countdowns.collect();
    Plan {
        steps: steps.collect(),
        targets: seen.targets.iter().map(|target| target.machine.name().to_owned()).collect(),
        next_deadline: countdowns.iter().map(|countdown| countdown.deadline).min(),
        countdowns,
        expected,
        healthy,
        allowance,
    }
}

/// All checks of a Machine write one condition. Each works out the same, or they would undo one another without end.
fn joint_condition(check: &MachineHealthCheck, target: &Target, seen: &Observed, now: Timestamp) -> Option<Condition> {
    let mut checks: Vec<_> =
        seen.others.iter().filter(|other| selects(other, &target.machine)).chain([check]).collect();
    checks.sort_by_key(|check| check.name());

    let mut condition = Some(Condition::flag(types::HEALTH_CHECK_SUCCEEDED, true));
    for check in checks {
        match judge(&check.spec.checks, target, seen, now) {
            MachineHealth::Healthy => {}
            MachineHealth::Open(_) => condition = None,
            MachineHealth::Unhealthy(failure) => return Some(failure),
        }
    }
    condition
}
