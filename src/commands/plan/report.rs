//! What a plan says. The JSON of these types is part of the command line's promise.

use serde::Serialize;
use serde_json::Value;

use super::redacted;
use crate::client::ClusterName;
use crate::object::{Dynamic, Object};

#[derive(Debug, Default, Serialize)]
pub(crate) struct Plan {
    /// The changes of the files first, and then those of each cluster.
    pub(crate) changes: Vec<Change>,
    pub(crate) upgrades: Vec<Upgrade>,
    pub(crate) machines: Vec<Departure>,
    /// Where what happens may differ from what is said, or from what the user expects.
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    Create,
    Update,
    /// Another object, with a new name, takes this one's place.
    Replace,
    Delete,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    /// The Cluster whose topology makes this change. `None` for an object of the files.
    pub(crate) cluster: Option<String>,
    pub(crate) before: Option<Value>,
    pub(crate) after: Option<Value>,
}

/// The versions that a topology goes through, in order.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Upgrade {
    pub(crate) namespace: String,
    pub(crate) cluster: String,
    pub(crate) control_plane: Vec<String>,
    pub(crate) workers: Vec<String>,
}

/// A Machine that would be replaced or deleted.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Departure {
    pub(crate) action: Action,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) cluster: String,
    /// What makes the Machine, as `KIND/NAME`.
    pub(crate) owner: String,
    pub(crate) reasons: Vec<String>,
}

/// An object as it is, and as it would be.
#[derive(Clone, Debug)]
pub(super) struct Edit {
    pub(super) before: Option<Dynamic>,
    pub(super) after: Option<Dynamic>,
}

impl Edit {
    /// `None` if it changes nothing that a user would notice. Its secrets are still in it.
    pub(super) fn to_change(&self, made_by: Option<&ClusterName>) -> Option<Change> {
        let subject = self.before.as_ref().or(self.after.as_ref())?;
        let [before, after] = [&self.before, &self.after].map(|object| object.as_ref().map(redacted::bare));
        let action = match (&self.before, &self.after) {
            _ if before == after => return None,
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            (Some(old), Some(new)) if old.name() != new.name() => Action::Replace,
            _ => Action::Update,
        };
        Some(Change {
            action,
            kind: subject.kind().to_owned(),
            namespace: subject.metadata.namespace.clone(),
            name: subject.name().to_owned(),
            cluster: made_by.map(|cluster| cluster.name.clone()),
            before,
            after,
        })
    }
}
