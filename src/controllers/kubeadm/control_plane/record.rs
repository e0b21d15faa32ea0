//! The record of a remediation, in the annotations and the format that Cluster API gave it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::object::Object;

/// On the control plane, from before a Machine is deleted until its replacement exists.
pub(crate) const IN_PROGRESS: &str = "controlplane.cluster.x-k8s.io/remediation-in-progress";
/// On the replacement.
pub(crate) const REPLACES: &str = "controlplane.cluster.x-k8s.io/remediation-for";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remediation {
    pub(crate) machine: String,
    pub(crate) timestamp: Timestamp,
    #[serde(default)]
    pub(crate) retry_count: u32,
}

impl Remediation {
    /// A damaged record counts as none, which at worst starts the count of retries again.
    pub(crate) fn read(object: &impl Object, annotation: &str) -> Option<Self> {
        serde_json::from_str(object.annotation(annotation)?).ok()
    }

    pub(crate) fn to_annotation(&self) -> String {
        let timestamp = format!("{:.0}", self.timestamp);
        json!({ "machine": self.machine, "timestamp": timestamp, "retryCount": self.retry_count }).to_string()
    }
}
