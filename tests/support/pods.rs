//! Pods and volumes that make a drain wait.

use super::{Object, Objects, Value, json};

impl Objects {
    /// Starts a pod on a Machine's Node. It has the label `app: <app>`, and `metadata` is merged into its own.
    pub async fn run_pod(&self, machine: &Value, app: &str, metadata: Value) -> String {
        let node = machine.text("/status/nodeRef/name");
        let mut pod = json!({
            "kind": "Pod",
            "metadata": {"name": format!("{app}-{node}"), "labels": {"app": app}},
            "spec": {"nodeName": node, "containers": [{"name": "app", "image": "app"}]},
        });
        json_patch::merge(&mut pod["metadata"], &metadata);
        self.create(&pod).await.name().to_owned()
    }

    /// Creates a budget named `app` that allows no eviction of the pods with that label.
    pub async fn forbid_eviction(&self, app: &str) {
        let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}});
        self.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})).await;
    }

    /// Attaches a volume of the Machine's name to its Node.
    pub async fn attach_volume(&self, machine: &Value) {
        let source = json!({"persistentVolumeName": machine.name()});
        let spec = json!({"attacher": "disk", "nodeName": machine.text("/status/nodeRef/name"), "source": source});
        self.create(&json!({"kind": "VolumeAttachment", "metadata": {"name": machine.name()}, "spec": spec})).await;
    }
}
