//! The tables that `kubectl get` prints.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::backend::memory::store::{Json, Kind};

type Column = (&'static str, fn(&Value) -> String);

const NAME: Column = ("Name", |object| object["metadata"]["name"].text().to_owned());
const AGE: Column = ("Age", age);

fn columns(kind: Kind) -> &'static [Column] {
    match kind {
        Kind::Node => &[
            NAME,
            ("Status", node_status),
            ("Roles", node_roles),
            AGE,
            ("Version", |node| node["status"]["nodeInfo"]["kubeletVersion"].text().to_owned()),
        ],
        Kind::Pod => &[
            NAME,
            ("Ready", ready_containers),
            ("Status", pod_status),
            AGE,
            ("Node", |pod| pod["spec"]["nodeName"].as_str().unwrap_or("<none>").to_owned()),
        ],
        Kind::PodDisruptionBudget => {
            &[NAME, ("Allowed Disruptions", |budget| budget["status"]["disruptionsAllowed"].to_string()), AGE]
        }
        _ => &[NAME, AGE],
    }
}

pub(super) fn of_one(kind: Kind, object: &Value) -> Value {
    of(kind, &[object], object["metadata"]["resourceVersion"].text())
}

pub(super) fn of(kind: Kind, objects: &[&Value], revision: &str) -> Value {
    let define = |(name, _): &Column| json!({"name": name, "type": "string", "format": if *name == NAME.0 { "name" } else { "" }});
    let row = |object: &&Value| {
        let cells: Vec<_> = columns(kind).iter().map(|(_, cell)| cell(object)).collect();
        json!({"cells": cells, "object": object})
    };
    json!({
        "apiVersion": "meta.k8s.io/v1",
        "kind": "Table",
        "metadata": {"resourceVersion": revision},
        "columnDefinitions": columns(kind).iter().map(define).collect::<Vec<_>>(),
        "rows": objects.iter().map(row).collect::<Vec<_>>(),
    })
}

fn age(object: &Value) -> String {
    let created = object["metadata"]["creationTimestamp"].text().parse().unwrap_or_default();
    let seconds = Timestamp::now().duration_since(created).as_secs().max(0);
    let larger = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, unit) = larger.unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

fn node_status(node: &Value) -> String {
    let readiness = if node.condition("Ready") == "True" { "Ready" } else { "NotReady" };
    let cordon = if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" };
    format!("{readiness}{cordon}")
}

fn node_roles(node: &Value) -> String {
    let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
    let roles: Vec<_> = labels.filter_map(|(label, _)| label.strip_prefix("node-role.kubernetes.io/")).collect();
    if roles.is_empty() { "<none>".to_owned() } else { roles.join(",") }
}

fn ready_containers(pod: &Value) -> String {
    let ready = pod["status"]["containerStatuses"].items().iter().filter(|container| container["ready"] == true);
    format!("{}/{}", ready.count(), pod["spec"]["containers"].items().len())
}

fn pod_status(pod: &Value) -> String {
    let waiting = pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].as_str();
    if pod.is_deleting() { "Terminating" } else { waiting.unwrap_or(pod["status"]["phase"].text()) }.to_owned()
}
