//! Replacing the Machines that a MachineHealthCheck has marked: delete one, then add one.

use std::fmt;

use jiff::Timestamp;

use super::super::record::Remediation;
use super::{Cause, Etcd, FailedHealthCheck, Host, Life, Replica, State, Step, Wait, departure, quorum, scaling};

/// Why a marked Machine is not deleted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NoRemediation {
    Deferred(Wait),
    TooSoon { until: Timestamp },
    RetriesExhausted { limit: u32 },
    OnlyMachine,
    Unsafe,
}

impl NoRemediation {
    /// Whether it is expected to end without the user's help.
    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self, Self::Deferred(_) | Self::TooSoon { .. })
    }
}

pub(crate) fn remediate(state: &State) -> Result<Option<Step>, (String, NoRemediation)> {
    if let Some(step) = state.remediation.as_ref().and_then(|open| follow_up(state, open)) {
        return Ok(Some(step));
    }
    let Some(machine) = most_urgent(state) else { return Ok(None) };
    let record = admit(state, machine).map_err(|refusal| (machine.name.clone(), refusal))?;
    // The record comes first: it carries the retry count, which goes with the Machine.
    Ok(Some(match &state.remediation {
        Some(open) if open.machine == machine.name => Step::Delete { machine: record.machine, cause: Cause::Unhealthy },
        _ => Step::RecordRemediation(Some(record)),
    }))
}

/// Closes an open remediation, with a replacement if one is needed.
fn follow_up(state: &State, open: &Remediation) -> Option<Step> {
    if let Some(machine) = state.machine(&open.machine) {
        let recovered = machine.failed_check.is_none() && machine.departure.is_none();
        return recovered.then_some(Step::RecordRemediation(None));
    }
    let replaced = state.machines.iter().any(|machine| machine.replaces.as_ref() == Some(open));
    if replaced || state.machines.len() >= state.replicas {
        return Some(Step::RecordRemediation(None));
    }
    // If a second dead member keeps the replacement out of etcd, that one is remediated first.
    scaling::grow(state).ok()
}

fn most_urgent(state: &State) -> Option<&Replica> {
    let marked = state.staying().filter_map(|machine| Some((machine, machine.failed_check.as_ref()?)));
    let urgency = |&(machine, failed_check): &(&Replica, &FailedHealthCheck)| {
        let ailment = state.ailment(machine);
        (!quorum::survives_without(state, machine), !failed_check.requested, ailment.is_none(), ailment)
    };
    marked.min_by_key(urgency).map(|(machine, _)| machine)
}

fn admit(state: &State, machine: &Replica) -> Result<Remediation, NoRemediation> {
    let retry_count = retry_count(state, machine)?;
    if state.machines.len() == 1 {
        return Err(NoRemediation::OnlyMachine);
    }
    if let Some(wait) = obstacle(state, machine) {
        return Err(NoRemediation::Deferred(wait));
    }
    if !quorum::survives_without(state, machine) || state.staying().count() == 1 {
        let updating = state.staying().find(|other| other.is_updating() && other.name != machine.name);
        return Err(updating
            .map_or(NoRemediation::Unsafe, |it| NoRemediation::Deferred(Wait::Update { machine: it.name.clone() })));
    }
    Ok(Remediation { machine: machine.name.clone(), timestamp: state.now, retry_count })
}

fn retry_count(state: &State, machine: &Replica) -> Result<u32, NoRemediation> {
    let recent = |last: &&Remediation| state.now.duration_since(last.timestamp) < state.retries.min_healthy;
    let Some(last) = machine.replaces.as_ref().filter(recent) else { return Ok(0) };
    if let Some(limit) = state.retries.limit.filter(|&limit| last.retry_count >= limit) {
        return Err(NoRemediation::RetriesExhausted { limit });
    }
    match last.timestamp.checked_add(state.retries.period) {
        Ok(until) if state.now < until => Err(NoRemediation::TooSoon { until }),
        _ => Ok(last.retry_count.saturating_add(1)),
    }
}

fn obstacle(state: &State, marked: &Replica) -> Option<Wait> {
    if let Some(pending @ Wait::Topology { .. }) = &state.lack {
        return Some(pending.clone());
    }
    match state.life {
        Life::Up(Etcd::Unreachable { .. }) => return Some(Wait::WorkloadApi),
        Life::Up(Etcd::Silent { .. }) => return Some(Wait::Etcd),
        _ => {}
    }
    state.machines.iter().filter(|other| other.name != marked.name).find_map(|other| {
        let machine = other.name.clone();
        match other.departure {
            // One that waits for a healthier cluster may be waiting for this very remediation.
            Some(_) => (!departure::is_blocked(state, other)).then_some(Wait::Deletion { machine }),
            None => {
                let arriving = other.host == Host::Pending || state.is_joining(other);
                (arriving && other.failed_check.is_none()).then_some(Wait::Join { machine })
            }
        }
    })
}

impl fmt::Display for NoRemediation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deferred(wait) => wait.fmt(f),
            Self::TooSoon { until } => {
                write!(f, "Waiting until {until:.0}, as spec.remediation.retryPeriodSeconds asks")
            }
            Self::RetriesExhausted { limit } => {
                write!(f, "Its predecessors failed too, and spec.remediation.maxRetry ({limit}) is used up")
            }
            Self::OnlyMachine => {
                write!(f, "The only control-plane Machine cannot be replaced without losing the cluster")
            }
            Self::Unsafe => write!(f, "Removing it could cost etcd its quorum, or the cluster its last API server"),
        }
    }
}
