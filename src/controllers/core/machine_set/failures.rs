//! The record of Machines that were replaced without ever having joined, so that a broken template backs off.

use jiff::{SignedDuration, Timestamp};

use crate::api::condition::types;
use crate::api::core::{JoinFailures, Machine, MachineSet};
use crate::object::Object;

/// Where the first stored format has the record.
const ANNOTATION: &str = "capdock/join-failures";
const FIRST_DELAY: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(10);
const MAX_ERROR_CHARS: usize = 1000;

pub(super) fn store(record: Option<&JoinFailures>, set: &mut MachineSet) {
    set.status.join_failures = record.cloned();
    set.remove_annotation(ANNOTATION);
}

impl JoinFailures {
    /// The record, unless a Machine that was created since has joined. One that is lost only costs a delay.
    pub(super) fn current(set: &MachineSet, machines: &[Machine]) -> Option<Self> {
        let annotated = || serde_json::from_str(set.annotation(ANNOTATION)?).ok();
        let record: Self = set.status.join_failures.clone().or_else(annotated)?;
        let proves_template = |machine: &Machine| {
            machine.status.node_ref.is_some() && machine.created_at().as_second() >= record.last_at.as_second()
        };
        (!machines.iter().any(proves_template)).then_some(record)
    }

    pub(super) fn one_more(earlier: Option<&Self>, failed: &Machine, now: Timestamp) -> Self {
        let conditions = &failed.status.conditions;
        let cause = [types::INFRASTRUCTURE_READY, types::HEALTH_CHECK_SUCCEEDED]
            .into_iter()
            .find(|type_| conditions.is_false(type_));
        let error = cause.and_then(|type_| conditions.get(type_)).map_or("", |condition| condition.explanation());
        Self {
            count: earlier.map_or(1, |earlier| earlier.count.saturating_add(1)),
            last_at: now,
            last_error: error.chars().take(MAX_ERROR_CHARS).collect(),
        }
    }

    pub(super) fn retry_at(&self) -> Timestamp {
        let delay = FIRST_DELAY.saturating_mul(2_i32.saturating_pow(self.count.unsigned_abs().saturating_sub(1)));
        self.last_at.checked_add(delay.min(LONGEST_DELAY)).unwrap_or(self.last_at)
    }

    pub(super) fn explain(&self) -> String {
        let (count, next) = (self.count, self.retry_at());
        format!(
            "Replacements so far: {count}, and none has joined. The next is due at {next:.0}. Last error: {}",
            self.last_error
        )
    }
}
