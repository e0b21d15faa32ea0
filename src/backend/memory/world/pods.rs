//! What the scheduler and the kubelets do with pods.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::World;
use crate::backend::memory::store::{DeleteOptions, Json, Key, Kind, Selector, Store, condition, is_finished, time};

impl World {
    /// Takes a pod one step on: bound, running, ended, removed.
    pub(super) fn tend_pod(&mut self, key: &Key, now: Timestamp) {
        let Some(pod) = self.store.get(key).cloned() else { return };
        let node = pod["spec"]["nodeName"].text();
        if node.is_empty() {
            if let Some(node) = self.choose_node(&pod).filter(|_| !pod.is_deleting()) {
                self.store.amend(key, json!({"spec": {"nodeName": node}}));
            }
        } else if pod.is_deleting() && self.behind(node).is_some() {
            if !is_finished(&pod) {
                let ended = json!({"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": time(now)}});
                report(&mut self.store, key, "Succeeded", &ended, now);
            }
            self.store.delete(key, &DeleteOptions::at_once(), now).ok();
        } else if is_pending(&pod) && self.behind(node).is_some() {
            report(&mut self.store, key, "Running", &json!({"running": {"startedAt": time(now)}}), now);
        }
    }

    pub(super) fn tend_pending_pods(&mut self, now: Timestamp) {
        for key in self.store.keys(Kind::Pod, "", is_pending) {
            self.tend_pod(&key, now);
        }
    }

    /// The Node with the fewest pods of those that the pod fits.
    fn choose_node(&self, pod: &Value) -> Option<String> {
        let selector = Selector::of(&json!({"matchLabels": pod["spec"]["nodeSelector"]}));
        let fits = |node: &Value| {
            node.condition("Ready") == "True"
                && node["spec"]["unschedulable"] != true
                && selector.matches(node)
                && node["spec"]["taints"].items().iter().all(|taint| tolerates(pod, taint))
        };
        let load =
            |node: &str| self.store.list(Kind::Pod, "").filter(|(_, pod)| pod["spec"]["nodeName"] == node).count();
        self.store.keys(Kind::Node, "", fits).into_iter().map(|key| key.name).min_by_key(|node| load(node))
    }
}

fn is_pending(pod: &Value) -> bool {
    pod["status"]["phase"] == "Pending"
}

fn tolerates(pod: &Value, taint: &Value) -> bool {
    let matches = |toleration: &Value| {
        let agrees = |field: &str| toleration[field].text().is_empty() || toleration[field] == taint[field];
        let any_value = toleration["operator"] == "Exists";
        agrees("key") && agrees("effect") && (any_value || toleration["value"].text() == taint["value"].text())
    };
    taint["effect"] == "PreferNoSchedule" || pod["spec"]["tolerations"].items().iter().any(matches)
}

/// Writes a kubelet's report, with every container in the same state.
fn report(store: &mut Store, key: &Key, phase: &str, state: &Value, now: Timestamp) {
    let Some(pod) = store.get(key) else { return };
    let ready = state.get("running").is_some();
    let container = |container: &Value| {
        json!({
            "name": container["name"],
            "image": container["image"].text(),
            "imageID": "",
            "ready": ready,
            "restartCount": 0,
            "state": state,
        })
    };
    let containers: Vec<_> = pod["spec"]["containers"].items().iter().map(container).collect();
    let conditions = pod.conditions_with(condition("Ready", if ready { "True" } else { "False" }, "", now));
    store.amend(key, json!({"status": {"phase": phase, "conditions": conditions, "containerStatuses": containers}}));
}

pub(super) fn crash(store: &mut Store, key: &Key, now: Timestamp) {
    report(store, key, "Running", &json!({"waiting": {"reason": "CrashLoopBackOff"}}), now);
}

pub(super) fn set_condition(store: &mut Store, key: &Key, condition: Value) {
    if let Some(conditions) = store.get(key).map(|pod| pod.conditions_with(condition)) {
        store.amend(key, json!({"status": {"conditions": conditions}}));
    }
}

/// Deletes the pods of a Node that is gone, without waiting for its kubelet.
pub(super) fn collect_orphans(store: &mut Store, node: &str, now: Timestamp) {
    if store.get(&Kind::Node.named(node)).is_none() {
        for key in store.keys(Kind::Pod, "", |pod| pod["spec"]["nodeName"] == node) {
            store.delete(&key, &DeleteOptions::at_once(), now).ok();
        }
    }
}
