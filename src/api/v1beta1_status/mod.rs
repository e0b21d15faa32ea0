//! The conditions and counts that v1beta1 clients read, derived from the current status.
//!
//! No controller knows of them. The runtime calls [`derive`] on each status that it is about to write, and conversion
//! then only moves `status.deprecated.v1beta1` to where v1beta1 has it.

mod rules;
mod state;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use self::rules::Seen;
use self::state::OldState;
use super::condition::{Conditions, types};
use super::deprecated_status::OldCondition;

/// Brings `status.deprecated.v1beta1` into line with the rest of `status`. `object` is all but the status.
///
/// Kinds of other providers are left alone, and so are conditions and failures that others have written.
pub(crate) fn derive(object: &Value, status: &mut Value, now: Timestamp) {
    let previous = Vec::<OldCondition>::deserialize(&status["deprecated"]["v1beta1"]["conditions"]).unwrap_or_default();
    let Ok(conditions) = Conditions::deserialize(&status["conditions"]) else { return };
    let Some(derived) = rules::of(&Seen { object, status, conditions, previous: &previous }) else { return };

    let is_derived = |type_: &str| derived.conditions.iter().any(|(ours, _)| *ours == type_);
    let others = previous.iter().filter(|condition| !is_derived(&condition.type_)).cloned();
    let ours =
        derived.conditions.iter().filter_map(|(type_, state)| Some(dated(type_, state.as_ref()?, &previous, now)));
    let mut conditions: Vec<OldCondition> = others.chain(ours).collect();
    conditions.sort_by_key(|condition| (condition.type_ != types::READY, condition.type_.clone()));

    let mut old = json!({"conditions": (!conditions.is_empty()).then_some(conditions)});
    for (name, count) in derived.counts {
        old[name] = count.into();
    }
    json_patch::merge(status, &json!({"deprecated": {"v1beta1": old}}));
}

/// An old condition's time moves whenever any of its fields does.
fn dated(type_: &str, state: &OldState, previous: &[OldCondition], now: Timestamp) -> OldCondition {
    let unchanged = previous.iter().find(|old| **old == state.as_condition(type_, old.last_transition_time));
    let whole_seconds = Timestamp::from_second(now.as_second()).unwrap_or(now);
    unchanged.cloned().unwrap_or_else(|| state.as_condition(type_, whole_seconds))
}
