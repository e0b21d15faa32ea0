//! What the in-memory backend records, and the faults that it can be asked for.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Namespace};

/// The annotation that makes a DevMachine or a DevCluster misbehave. `docs/guides/in-memory.md` lists its values.
pub const FAULT: &str = "capdock/fault";

/// A patch that gives an object, or a template's objects, a [`FAULT`].
pub fn with_fault(fault: &str) -> Value {
    json!({"metadata": {"annotations": {FAULT: fault}}})
}

/// All that happened to an in-memory cluster, oldest first.
#[derive(Debug)]
pub struct History(pub Vec<Record>);

#[derive(Debug, Deserialize)]
pub struct Record {
    pub time: Timestamp,
    pub event: String,
    pub machine: String,
}

impl History {
    /// The machines to which an event, such as `init-started`, happened.
    pub fn of(&self, event: &str) -> Vec<&str> {
        self.0.iter().filter(|record| record.event == event).map(|record| record.machine.as_str()).collect()
    }
}

impl Namespace {
    /// It outlives the cluster, and is empty for one that never existed.
    pub fn history(&self, cluster: &Cluster) -> History {
        let text = std::fs::read_to_string(self.memory_file("history", cluster)).unwrap_or_default();
        // The daemon may be in the middle of the last line.
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        History(lines.map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    /// Whether the backend holds anything of the cluster, beside its history.
    pub fn is_simulated(&self, cluster: &Cluster) -> bool {
        self.memory_file("clusters", cluster).exists()
    }

    fn memory_file(&self, folder: &str, cluster: &Cluster) -> std::path::PathBuf {
        self.home().path().join(format!("memory/{folder}/{}.{}.jsonl", self.name(), cluster.name()))
    }
}
