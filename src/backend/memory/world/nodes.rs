//! Nodes, as a kubelet registers them and as the node controller finds them when it falls silent.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::Machine;
use crate::api::keys::label::NODE_ROLE;
use crate::backend::memory::CAPACITY;
use crate::backend::memory::store::{Json, Kind, Store, condition};

const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// Why a pod is not Ready while its Node is silent.
const NOT_READY: &str = "NodeNotReady";

/// Each condition's type, and its status and reason on a healthy Node.
const HEALTHY: [(&str, &str, &str); 4] = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
];

/// `registration` is kubeadm's `nodeRegistration`.
pub(super) fn register(store: &mut Store, name: &str, machine: &Machine, registration: &Value, now: Timestamp) {
    let taints = match &registration["taints"] {
        Value::Null if machine.control_plane => json!([{"key": NODE_ROLE, "effect": "NoSchedule"}]),
        taints if taints.items().is_empty() => Value::Null,
        taints => taints.clone(),
    };
    let resources = json!({
        "cpu": CAPACITY.cpus.to_string(),
        "memory": CAPACITY.memory_bytes.to_string(),
        "pods": "110",
    });
    let mut node = json!({
        "metadata": {"labels": extra_labels(&registration["kubeletExtraArgs"])},
        "status": {
            "addresses": [{"type": "InternalIP", "address": machine.address}, {"type": "Hostname", "address": name}],
            "allocatable": resources,
            "capacity": resources,
            "conditions": HEALTHY.map(|(kind, status, reason)| condition(kind, status, reason, now)),
            "nodeInfo": {
                "architecture": "amd64",
                "bootID": "",
                "containerRuntimeVersion": "in-memory://1",
                "kernelVersion": "",
                "kubeProxyVersion": "",
                "kubeletVersion": machine.version,
                "machineID": "",
                "operatingSystem": "linux",
                "osImage": "capdock in-memory",
                "systemUUID": "",
            },
        },
    });
    node.merge(json!({
        "metadata": {"labels": {
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            NODE_ROLE: machine.control_plane.then_some(""),
        }},
        "spec": {"providerID": machine.provider_id, "taints": taints},
    }));
    store.install(&Kind::Node.named(name), node, now);
}

/// The kubelet's `node-labels`. Its arguments are a list in kubeadm's v1beta4, and a map before.
fn extra_labels(arguments: &Value) -> Map<String, Value> {
    let listed = arguments.items().iter().find(|argument| argument["name"] == "node-labels");
    let labels = listed.map_or(&arguments["node-labels"], |argument| &argument["value"]).text();
    labels.split(',').filter_map(|label| label.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect()
}

/// A real cluster takes most of a minute to notice.
pub(super) fn fall_silent(store: &mut Store, name: &str, now: Timestamp) {
    let key = Kind::Node.named(name);
    let Some(node) = store.get(&key).filter(|node| node.condition("Ready") != "Unknown") else { return };
    let mut taints = node["spec"]["taints"].items().to_vec();
    taints.push(json!({"key": UNREACHABLE, "effect": "NoSchedule"}));
    let conditions = HEALTHY.map(|(kind, ..)| condition(kind, "Unknown", "NodeStatusUnknown", now));
    store.amend(&key, json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}));

    for key in store.keys(Kind::Pod, "", |pod| pod["spec"]["nodeName"] == name && pod.condition("Ready") == "True") {
        super::pods::set_condition(store, &key, condition("Ready", "False", NOT_READY, now));
    }
}

/// Undoes [`fall_silent`].
pub(super) fn report_again(store: &mut Store, name: &str, now: Timestamp) {
    let key = Kind::Node.named(name);
    let Some(node) = store.get(&key) else { return };
    let taints: Vec<_> = node["spec"]["taints"].items().iter().filter(|it| it["key"] != UNREACHABLE).cloned().collect();
    let taints = Some(taints).filter(|taints| !taints.is_empty());
    let conditions = HEALTHY.map(|(kind, status, reason)| condition(kind, status, reason, now));
    store.amend(&key, json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}));

    let was_ready = |pod: &Value| pod["status"]["conditions"].items().iter().any(|it| it["reason"] == NOT_READY);
    for key in store.keys(Kind::Pod, "", |pod| pod["spec"]["nodeName"] == name && was_ready(pod)) {
        super::pods::set_condition(store, &key, condition("Ready", "True", "", now));
    }
}
