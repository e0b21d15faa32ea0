//! Getting a control plane up for the first time, with a bounded number of attempts.

use jiff::{SignedDuration, Timestamp};

use super::{Cause, Departure, Life, Replica, RetryPolicy, State, Step, Wait, placement};

const DEFAULT_RETRIES: u32 = 3;
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(5);

/// How many first Machines may fail before the last is left alone.
pub(crate) fn attempt_limit(retries: RetryPolicy) -> u32 {
    retries.limit.unwrap_or(DEFAULT_RETRIES).saturating_add(1)
}

pub(crate) fn initialize(state: &State) -> Step {
    match &state.life {
        // kubeadm may have succeeded unnoticed, so nothing goes, not even a deleted Machine's host, before the failed_check.
        Life::Initializing { machine } => state.machine(machine).and_then(abandon),
        _ if state.machines.is_empty() => Some(after_backoff(state, first_machine(state))),
        _ => state.machines.iter().find_map(|machine| clear_away(state, machine)),
    }
    .unwrap_or(Step::Wait(Wait::FirstMachine))
}

/// A failed bootstrap, a lost host and a deletion close the attempt without being asked.
fn abandon(machine: &Replica) -> Option<Step> {
    let why = match &machine.failed_check {
        _ if machine.outdated => "the control plane's spec has changed".to_owned(),
        Some(failed_check) => format!("it failed its health check: {}", failed_check.message),
        None => return None,
    };
    Some(Step::Abandon { machine: machine.name.clone(), why })
}

fn first_machine(state: &State) -> Step {
    match &state.lack {
        Some(lack) => Step::Wait(lack.clone()),
        None => Step::Initialize { domain: placement::domain_for_new_machine(state) },
    }
}

/// The next step for a Machine that does not hold the init lock, unless it is to have its turn.
fn clear_away(state: &State, machine: &Replica) -> Option<Step> {
    let name = machine.name.clone();
    let failed_attempt = match &state.life {
        Life::Abandoned { machine, attempt, .. } if *machine == name => Some(*attempt),
        _ => None,
    };
    let delete = |cause| Step::Delete { machine: machine.name.clone(), cause };
    Some(match (machine.departure, failed_attempt) {
        (Some(Departure::Released), _) => Step::Wait(Wait::Deletion { machine: name }),
        (Some(_), _) => Step::Release { machine: name, member: None, next_leader: None },
        _ if machine.outdated => delete(Cause::Outdated),
        (None, Some(attempt)) if attempt >= attempt_limit(state.retries) => Step::Wait(Wait::AttemptsExhausted),
        (None, Some(_)) => after_backoff(state, delete(Cause::FailedInitialization)),
        (None, None) if machine.failed_check.is_some() => delete(Cause::Unhealthy),
        (None, None) => return None,
    })
}

fn after_backoff(state: &State, step: Step) -> Step {
    let Life::Abandoned { attempt, at, .. } = state.life else { return step };
    let factor = 2_i32.saturating_pow(attempt.saturating_sub(1));
    let backoff = FIRST_BACKOFF.saturating_mul(factor).min(LONGEST_BACKOFF).max(state.retries.period);
    let until = at.checked_add(backoff).unwrap_or(Timestamp::MAX);
    if state.now < until { Step::Wait(Wait::Backoff { until }) } else { step }
}
