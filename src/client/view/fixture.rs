//! Views for tests.

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::View;
use crate::api::condition::Condition;
use crate::api::init_record;
use crate::api::keys::label;
use crate::object::{Dynamic, Object};

pub(crate) const CREATED: &str = "2026-01-01T10:00:00Z";
const CORE: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";

pub(crate) fn object(group: &str, kind: &str, body: Value) -> Dynamic {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1beta2", kind));
    Dynamic::new(resource, serde_json::from_value(body).unwrap())
}

/// Changes an object by a JSON merge patch.
pub(crate) fn edit<O: Object>(object: &mut O, patch: Value) {
    let mut whole = object.encode().unwrap();
    json_patch::merge(&mut whole, &patch);
    *object = O::decode(&object.resource(), &whole.to_string()).unwrap();
}

pub(crate) fn set_condition(object: &mut impl Object, condition: Condition) {
    let mut conditions = Dynamic::erase(object).unwrap().conditions();
    conditions.set(condition);
    edit(object, json!({"status": {"conditions": conditions}}));
}

/// An object of the cluster `demo`, with these conditions true.
fn part(group: &str, kind: &str, name: &str, holding: &[&str], rest: Value) -> Dynamic {
    let condition = |type_| json!({"type": type_, "status": "True", "reason": type_, "lastTransitionTime": CREATED});
    let mut body = json!({
        "metadata": {"namespace": "default", "name": name, "uid": name, "generation": 1, "creationTimestamp": CREATED},
        "status": {"observedGeneration": 1, "conditions": holding.iter().map(condition).collect::<Vec<_>>()},
    });
    json_patch::merge(&mut body, &rest);
    object(group, kind, body)
}

fn infrastructure(kind: &str, name: &str) -> Value {
    json!({"apiGroup": INFRASTRUCTURE, "kind": kind, "name": name})
}

fn machine(name: &str, metadata: Value) -> [Dynamic; 2] {
    let spec = json!({
        "version": "v1.33.4",
        "providerID": name,
        "bootstrap": {"dataSecretName": name},
        "infrastructureRef": infrastructure("DockerMachine", name),
    });
    let machine = json!({"metadata": metadata, "spec": spec, "status": {"nodeRef": {"name": name}}});
    let container = json!({"spec": {"providerID": name}});
    [
        part(CORE, "Machine", name, &["Ready", "NodeReady"], machine),
        part(INFRASTRUCTURE, "DockerMachine", name, &["ContainerProvisioned", "BootstrapCompleted"], container),
    ]
}

/// The cluster `demo` at v1.33.4, with one control-plane machine and one worker, both ready.
pub(crate) fn settled() -> View {
    let cluster = json!({
        "metadata": {
            "labels": {label::CNI: "builtin"},
            "annotations": {init_record::ANNOTATION: r#"{"version":1,"state":"up"}"#},
        },
        "spec": {
            "infrastructureRef": infrastructure("DockerCluster", "demo"),
            "controlPlaneRef": {"apiGroup": CONTROL_PLANE, "kind": "KubeadmControlPlane", "name": "demo-control-plane"},
        },
    });
    let template = json!({"infrastructureRef": infrastructure("DockerMachineTemplate", "demo-nodes")});
    let plane = json!({
        "spec": {"replicas": 1, "version": "v1.33.4", "machineTemplate": {"spec": template}},
        "status": {"readyReplicas": 1},
    });
    let workers = json!({
        "metadata": {"labels": {label::DEPLOYMENT_NAME: "demo-md-0"}},
        "spec": {"replicas": 1, "template": {"spec": {"version": "v1.33.4", "infrastructureRef": template["infrastructureRef"]}}},
        "status": {"readyReplicas": 1},
    });
    let set = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineSet", "name": "demo-md-0-s", "uid": "demo-md-0-s"});
    let mut objects = vec![
        part(CORE, "Cluster", "demo", &["Available", "InfrastructureReady"], cluster),
        part(INFRASTRUCTURE, "DockerCluster", "demo", &["Ready"], json!({})),
        part(CONTROL_PLANE, "KubeadmControlPlane", "demo-control-plane", &["Available"], plane),
        part(CORE, "MachineDeployment", "demo-md-0", &["Available"], workers.clone()),
        part(CORE, "MachineSet", "demo-md-0-s", &[], workers),
    ];
    objects.extend(machine(
        "demo-md-0-s-w",
        json!({"labels": {label::DEPLOYMENT_NAME: "demo-md-0"}, "ownerReferences": [set]}),
    ));
    objects.extend(machine("demo-control-plane-c", json!({"labels": {label::CONTROL_PLANE: ""}})));
    View::assemble(&objects.iter().collect::<Vec<_>>(), None).unwrap()
}
