//! The parts of a status that the loop keeps for every controller: `Paused` and `observedGeneration`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::condition::{Condition, Conditions, types};
use crate::object::{Kind, Object};

/// Which of the status fields that the loop keeps a kind has. Templates have neither.
#[derive(Default)]
pub(super) struct StatusFields {
    pub(super) conditions: bool,
    observed_generation: bool,
}

impl StatusFields {
    /// A field is there if it survives a trip through the type.
    pub(super) fn of<K: Kind>() -> Self {
        let mut probe = K::default().encode().unwrap_or_default();
        json_patch::merge(
            &mut probe,
            &json!({"status": {"conditions": [Condition::default()], "observedGeneration": 1}}),
        );
        let kept = K::deserialize(&probe).ok().and_then(|object| object.encode().ok()).unwrap_or_default();
        Self {
            conditions: kept.pointer("/status/conditions").is_some(),
            observed_generation: kept.pointer("/status/observedGeneration").is_some(),
        }
    }

    pub(super) fn complete(&self, status: &mut Value, paused: Option<String>, deleting: bool, observed: Option<i64>) {
        if self.conditions {
            let stored = status.get("conditions").and_then(|conditions| Conditions::deserialize(conditions).ok());
            let mut conditions = stored.unwrap_or_default();
            if let Some(cause) = paused.as_ref().filter(|_| deleting) {
                conditions.set(
                    Condition::yes(types::DELETING, types::PAUSED).because(format!("Waiting while paused: {cause}")),
                );
            }
            conditions.set(Condition::flag(types::PAUSED, paused.is_some()).because(paused.unwrap_or_default()));
            json_patch::merge(status, &json!({"conditions": conditions}));
        }
        if let Some(generation) = observed.filter(|_| self.observed_generation) {
            json_patch::merge(status, &json!({"observedGeneration": generation}));
        }
    }
}
