//! Reading an object that is held as JSON.

use serde_json::{Value, json};

/// Accessors for what tests ask most. Text that is absent reads as "".
pub trait Object {
    /// The string at a JSON pointer, such as `/status/phase`.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON pointer; empty if there is none.
    fn items(&self, pointer: &str) -> &[Value];

    fn label(&self, key: &str) -> Option<&str>;

    fn annotation(&self, key: &str) -> Option<&str>;

    fn kind(&self) -> &str {
        self.text("/kind")
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn phase(&self) -> &str {
        self.text("/status/phase")
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// The condition of this type, or null.
    fn condition(&self, condition: &str) -> &Value {
        self.items("/status/conditions").iter().find(|found| found["type"] == condition).unwrap_or(&Value::Null)
    }

    fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    fn is_false(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "False"
    }

    fn reason(&self, condition: &str) -> &str {
        self.condition(condition).text("/reason")
    }

    fn message(&self, condition: &str) -> &str {
        self.condition(condition).text("/message")
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
}

/// An object as a backup or an export has it: without its status, its owners, and what the API server assigns.
pub fn exported(object: &Value) -> Value {
    let metadata = json!({"uid": null, "resourceVersion": null, "ownerReferences": null, "managedFields": null});
    let mut copy = object.clone();
    json_patch::merge(&mut copy, &json!({"metadata": metadata, "status": null}));
    copy
}

/// An object's state in a few lines, for the report of a failed test.
pub(super) fn describe(object: &Value) -> String {
    let mut text = format!("{}/{} {}", object.kind(), object.name(), object.phase());
    if object.is_deleting() {
        text += &format!(" (deleting; finalizers {})", object["metadata"]["finalizers"]);
    }
    let (said, silent): (Vec<_>, Vec<_>) =
        object.items("/status/conditions").iter().partition(|condition| !condition.text("/message").is_empty());
    let state = |condition: &Value| format!("{}={}", condition.text("/type"), condition.text("/status"));
    if !silent.is_empty() {
        text += &format!("\n    {}", silent.into_iter().map(state).collect::<Vec<_>>().join(" "));
    }
    for condition in said {
        let message = condition.text("/message").replace('\n', "\n        ");
        text += &format!("\n    {} {}: {message}", state(condition), condition.text("/reason"));
    }
    text
}
