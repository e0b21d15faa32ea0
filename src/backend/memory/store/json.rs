//! Reading and changing objects that are held as JSON. A field of the wrong type reads as absent.

use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) trait Json {
    /// A string, or `""`.
    fn text(&self) -> &str;
    /// A list, or `[]`.
    fn items(&self) -> &[Value];
    /// Applies a JSON merge patch, in which `null` removes a field.
    fn merge(&mut self, patch: Value);
    fn is_deleting(&self) -> bool;
    /// The status of the condition of this type, or `""`.
    fn condition(&self, kind: &str) -> &str;
    /// `status.conditions` with `condition` in place of the one of its type.
    fn conditions_with(&self, condition: Value) -> Vec<Value>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn merge(&mut self, patch: Value) {
        json_patch::merge(self, &patch);
    }

    fn is_deleting(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn condition(&self, kind: &str) -> &str {
        let found = self["status"]["conditions"].items().iter().find(|condition| condition["type"] == kind);
        found.map_or("", |condition| condition["status"].text())
    }

    fn conditions_with(&self, condition: Value) -> Vec<Value> {
        let mut conditions = self["status"]["conditions"].items().to_vec();
        conditions.retain(|other| other["type"] != condition["type"]);
        conditions.push(condition);
        conditions
    }
}

pub(crate) fn condition(kind: &str, status: &str, reason: &str, now: Timestamp) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": time(now)})
}

/// A time as Kubernetes writes it, in whole seconds.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}
