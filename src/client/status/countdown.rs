//! The Machines that a health check is about to find unhealthy.

use jiff::{SignedDuration, Timestamp};

use super::health::is_ailing;
use super::{State, step};
use crate::api::core::MachineHealthCheck;
use crate::api::countdown::{self, Countdown};
use crate::client::view::{MachineView, View};
use crate::object::Object;

/// Every new Machine is counted down until its Node is Ready. For this long that is not worth a word.
const USUAL_START: SignedDuration = SignedDuration::from_mins(2);

/// A paragraph for each.
pub(crate) fn countdowns(view: &View, checks: &[MachineHealthCheck], now: Timestamp) -> Vec<String> {
    let is_starting = |member: &MachineView| {
        now.duration_since(member.machine.created_at()) < USUAL_START
            && step::of(member, true).state == State::Underway
            && !is_ailing(member, now)
    };
    let tell = |check: &MachineHealthCheck, Countdown { deadline, machine, symptom }| {
        let member = view.machines.iter().find(|it| it.machine.name() == machine).filter(|it| !is_starting(it))?;
        let left = SignedDuration::from_secs(deadline.duration_since(now).as_secs().max(0));
        Some(format!(
            "{check} is counting down.\nIn {left:#}, {} will count as unhealthy:\n  {symptom}",
            member.machine
        ))
    };
    let active = checks.iter().filter(|check| !check.has_paused_annotation() && !view.cluster.is_paused());
    active.flat_map(|check| countdown::read(&check.status.conditions).filter_map(move |it| tell(check, it))).collect()
}
