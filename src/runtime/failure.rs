//! Passes that keep failing. Their cause goes into a condition of the object, which the next good pass takes away.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Controller;
use crate::api::condition::{Condition, Conditions, reason};
use crate::object::patch;

const TYPE: &str = "Reconciled";
/// Most errors are over sooner, and are not worth a write.
const GRACE: Duration = Duration::from_secs(1);
/// Conflicts may follow one another for a while on a busy object. A name that is taken conflicts for ever.
const GRACE_OF_CONFLICTS: Duration = Duration::from_secs(15);
/// Each write wakes the object, so a cause that is worded anew each time would undo the back-off.
const REWRITE_AFTER: Duration = Duration::from_secs(15);

/// Each controller of a kind has a type of its own.
pub(super) fn condition_type<C: Controller>() -> String {
    if C::OWNS_STATUS { TYPE.to_owned() } else { format!("{}/{TYPE}", C::NAME) }
}

/// Failed passes in a row.
pub(super) struct Streak {
    began: Instant,
    told: Option<Instant>,
}

impl Streak {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), told: None }
    }

    pub(super) fn is_due(&self, is_conflict: bool) -> bool {
        match self.told {
            Some(told) => told.elapsed() >= REWRITE_AFTER,
            None => self.began.elapsed() >= if is_conflict { GRACE_OF_CONFLICTS } else { GRACE },
        }
    }

    pub(super) fn mark_told(&mut self) {
        self.told = Some(Instant::now());
    }
}

/// The status patch that tells of `cause`. `None` if a condition does so already, as some controllers' own do.
pub(super) fn telling(mut conditions: Conditions, type_: &str, cause: &str, generation: Option<i64>) -> Option<Value> {
    let failure = Condition::no(type_, reason::RECONCILE_ERROR).because(cause);
    if conditions.iter().any(|condition| condition.message.contains(&failure.message)) {
        return None;
    }
    conditions.set(failure);
    let mut status = json!({"conditions": conditions});
    patch::stamp_conditions(&mut status, generation, Timestamp::now());
    Some(json!({"status": status}))
}

pub(super) fn clear(status: &mut Value, type_: &str) {
    if let Some(conditions) = status.get_mut("conditions").and_then(Value::as_array_mut) {
        conditions.retain(|condition| condition["type"] != type_);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_failure_that_lasts_is_told_and_not_on_every_pass() {
        let mut streak = Streak::new();
        assert!(!streak.is_due(false));
        tokio::time::advance(GRACE).await;
        assert!(streak.is_due(false) && !streak.is_due(true));
        tokio::time::advance(GRACE_OF_CONFLICTS).await;
        assert!(streak.is_due(true));

        streak.mark_told();
        assert!(!streak.is_due(false));
        tokio::time::advance(REWRITE_AFTER).await;
        assert!(streak.is_due(false));
    }

    #[test]
    fn a_cause_is_told_once_beside_the_other_conditions() {
        let others = Conditions::from_iter([Condition::no("Ready", "NotReady").because("Failed: no room")]);
        assert_eq!(telling(others.clone(), TYPE, "no room", None), None);

        let mut status = telling(others, TYPE, "no key", Some(2)).unwrap()["status"].take();
        assert_eq!(status["conditions"][1]["message"], "no key");
        clear(&mut status, TYPE);
        assert_eq!(status["conditions"].as_array().unwrap().len(), 1);
    }
}
