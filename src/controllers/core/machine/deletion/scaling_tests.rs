//! A worker's pass costs the same in a cluster of any size, and its peers do not wake it.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::super::observe::Observed;
use super::surroundings::Surroundings;
use crate::api::core::{Cluster, Machine, MachineDeployment, MachineSet};
use crate::api::keys::label;
use crate::controllers::scope_of;
use crate::runtime::fixture::{Fixture, Sleeper};
use crate::workload::Workloads;

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "name": name, "uid": name});
    json!({"metadata": {"labels": {label::CLUSTER_NAME: "demo"}, "ownerReferences": [owner]}})
}

fn put(fixture: &Fixture, name: &str, change: Value) {
    let mut object = match name {
        "set" => owned_by("MachineDeployment", "deployment"),
        _ => owned_by("MachineSet", "set"),
    };
    json_patch::merge(&mut object, &json!({"spec": {"clusterName": "demo"}}));
    json_patch::merge(&mut object, &change);
    match name {
        "set" => fixture.put::<MachineSet>(name, object),
        _ => fixture.put::<Machine>(name, object),
    }
}

fn cluster_of(workers: usize) -> Fixture {
    let fixture = Fixture::new(scope_of);
    fixture.serve::<CustomResourceDefinition>();
    fixture.serve::<Namespace>();
    fixture.put::<Cluster>("demo", json!({}));
    fixture.put::<MachineDeployment>("deployment", json!({}));
    put(&fixture, "set", json!({"spec": {"replicas": workers}}));
    put(&fixture, "plane", json!({"metadata": {"labels": {label::CONTROL_PLANE: ""}}}));
    (0..workers).for_each(|index| put(&fixture, &format!("worker-{index}"), json!({})));
    fixture
}

/// Reads all that the pass of a worker does, even as it is deleted.
async fn look_at_a_worker(fixture: &Fixture) -> Sleeper {
    let (reader, sleeper) = fixture.reader();
    let machine: Machine = reader.get("worker-0").await.unwrap().unwrap();
    let seen = Observed::of(&machine, &reader, &Workloads::default()).await.unwrap();
    assert!(seen.deployment.is_some());
    assert!(Surroundings::of(&machine, &seen, &reader).await.unwrap().has_api);
    sleeper
}

#[tokio::test]
async fn a_worker_reads_as_much_among_300_as_among_3() {
    let (few, many) = (look_at_a_worker(&cluster_of(3)).await, look_at_a_worker(&cluster_of(300)).await);
    assert_eq!(many.objects_read(), few.objects_read());
}

#[tokio::test]
async fn neither_the_scale_of_its_set_nor_another_worker_wakes_a_worker() {
    let deleted = "2026-01-01T00:00:00Z";
    let changes = [
        ("set", json!({"metadata": {"generation": 2}, "spec": {"replicas": 4}}), false),
        ("worker-1", json!({"metadata": {"deletionTimestamp": deleted}}), false),
        ("new-worker", json!({}), false),
        ("set", json!({"metadata": {"generation": 2}, "spec": {"template": {"spec": {"version": "v1.34.3"}}}}), true),
        ("plane", json!({"metadata": {"deletionTimestamp": deleted, "labels": {label::CONTROL_PLANE: ""}}}), true),
    ];
    for (name, change, wakes) in changes {
        let fixture = cluster_of(3);
        let sleeper = look_at_a_worker(&fixture).await;
        put(&fixture, name, change.clone());
        assert_eq!(sleeper.is_woken(), wakes, "{name} {change}");
    }
}
