//! Getting a control plane up for the first time, with a bounded number of attempts.

use jiff::{SignedDuration, Timestamp};

use super::super::records::Attempts;
use super::{Cause, Departure, Replica, RetryPolicy, State, Step, Wait, placement};

const DEFAULT_RETRIES: u32 = 3;
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(5);

/// How many first Machines may fail before the last is left alone.
pub fn attempt_limit(retries: RetryPolicy) -> u32 {
    retries.limit.unwrap_or(DEFAULT_RETRIES).saturating_add(1)
}

/// kubeadm may be running, so nothing is deleted or created until the attempt is closed.
pub fn during_attempt(state: &State) -> Step {
    if state.machines.iter().any(|machine| !machine.outdated && failure(machine).is_none()) {
        Step::Wait(Wait::FirstMachine)
    } else {
        Step::Abandon
    }
}

pub fn between_attempts(state: &State) -> Step {
    let Some(machine) = state.machines.first() else {
        return after_backoff(state, || match state.certificates_available {
            true => Step::Initialize { domain: placement::domain_for_new_machine(state) },
            false => Step::Wait(Wait::Certificates),
        });
    };
    let name = machine.name.clone();
    let counted = state.attempts.as_ref().filter(|attempts| attempts.machine == name);

    // An outdated Machine's failure says nothing about the present spec.
    if let (None, false, Some(error)) = (counted, machine.outdated, failure(machine)) {
        let failures = state.attempts.as_ref().map_or(0, |attempts| attempts.failures).saturating_add(1);
        return Step::RecordFailure(Attempts { failures, machine: name, error: error.to_owned(), time: state.now });
    }
    match (machine.departure, counted) {
        (Some(Departure::Released), _) => Step::Wait(Wait::Deletion { machine: name }),
        (Some(_), _) => Step::Release { machine: name, member: None },
        (None, _) if machine.outdated => Step::Delete { machine: name, cause: Cause::Outdated },
        (None, Some(attempts)) if attempts.failures >= attempt_limit(state.retries) => {
            Step::Wait(Wait::AttemptsExhausted)
        }
        (None, Some(_)) => after_backoff(state, || Step::Delete { machine: name, cause: Cause::FailedInitialization }),
        (None, None) => Step::Wait(Wait::FirstMachine),
    }
}

/// Why the Machine will never bring the control plane up, if it will not.
fn failure(machine: &Replica) -> Option<&str> {
    let verdict = machine.verdict.as_ref().map(|verdict| verdict.message.as_str());
    machine.host.error().or(verdict).or(machine.departure.map(|_| "The Machine was deleted"))
}

fn after_backoff(state: &State, step: impl FnOnce() -> Step) -> Step {
    match state.attempts.as_ref().map(|attempts| next_attempt(attempts, state.retries)) {
        Some(until) if state.now < until => Step::Wait(Wait::Backoff { until }),
        _ => step(),
    }
}

fn next_attempt(attempts: &Attempts, retries: RetryPolicy) -> Timestamp {
    let factor = 2_i32.saturating_pow(attempts.failures.saturating_sub(1));
    let backoff = FIRST_BACKOFF.saturating_mul(factor).min(LONGEST_BACKOFF).max(retries.period);
    attempts.time.checked_add(backoff).unwrap_or(Timestamp::MAX)
}
