//! What the API server makes of the CRDs and the webhooks. The rules themselves have unit tests.

use kube::api::{Patch, PatchParams};
use kube::core::Status;

use crate::support::*;

const PAUSED: &str = "cluster.x-k8s.io/paused";

/// One object of a cluster's manifest. Without its Cluster, no controller acts on it.
fn object_of(cluster: &Cluster, kind: &str) -> Value {
    cluster.objects().into_iter().find(|object| object.kind() == kind).unwrap()
}

fn refusal<T: std::fmt::Debug>(outcome: kube::Result<T>) -> Status {
    match outcome {
        Err(kube::Error::Api(status)) => *status,
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test]
async fn a_deployment_is_stored_with_its_defaults() {
    let ns = Namespace::shared().await;
    let bare = json!({"spec": {"replicas": null, "selector": null, "template": {"metadata": null}}});
    let cluster = Cluster::in_memory("bare").version("1.34.3").with("MachineDeployment", bare);

    let stored = ns.apply(&object_of(&cluster, "MachineDeployment")).await;

    assert_eq!(stored.label("cluster.x-k8s.io/cluster-name"), Some("bare"));
    assert_eq!(stored["spec"]["replicas"], 1);
    assert_eq!(stored["spec"]["selector"]["matchLabels"], stored["spec"]["template"]["metadata"]["labels"]);
    assert_eq!(stored.text("/spec/template/spec/version"), "v1.34.3");
}

#[tokio::test]
async fn a_refusal_names_every_field_that_is_wrong() {
    let ns = Namespace::shared().await;
    let naming = json!({"spec": {"machineNaming": {"template": "fixed"}}});
    let cluster = Cluster::in_memory("wrong").version("latest").with("MachineDeployment", naming);

    let status = refusal(ns.try_create(&object_of(&cluster, "MachineDeployment")).await);

    let fields: Vec<_> = status.details.iter().flat_map(|it| &it.causes).map(|cause| cause.field.as_str()).collect();
    assert_eq!((status.code, fields), (422, vec!["spec.machineNaming.template", "spec.template.spec.version"]));
}

#[tokio::test]
async fn kubectl_scale_cannot_give_a_control_plane_a_count_that_it_could_not_keep() {
    let ns = Namespace::shared().await;
    let no_surge = json!({"spec": {"rollout": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}});
    let cluster = Cluster::in_memory("scaled").control_planes(3).with("KubeadmControlPlane", no_surge);
    ns.apply(&object_of(&cluster, "KubeadmControlPlane")).await;
    let scale = async |replicas: i32| {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        ns.api("KubeadmControlPlane").patch_scale(&cluster.control_plane(), &PatchParams::default(), &patch).await
    };

    for (replicas, why) in [(0, "must be at least 1"), (4, "must be odd"), (1, "at least 3 replicas")] {
        let message = refusal(scale(replicas).await).message;
        assert!(message.contains(why), "{replicas}: {message}");
    }
    scale(5).await.unwrap();
}

#[tokio::test]
async fn without_the_daemon_only_creations_and_edits_of_a_living_spec_fail() {
    let ns = Home::private(&[]).await.namespace().await;
    let cluster = Cluster::in_memory("orphan");
    let (kind, name) = ("MachineDeployment", cluster.deployment());
    let mut deployment = object_of(&cluster, kind);
    deployment["metadata"]["annotations"] = json!({PAUSED: ""});
    ns.apply(&deployment).await;
    let owner = ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": "owner"}})).await;
    let timeout = json!({"spec": {"template": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 1}}}}});

    ns.home().kill_daemon().await;

    for outcome in
        [ns.try_create(&object_of(&cluster, "Cluster")).await, ns.try_patch(kind, &name, timeout.clone()).await]
    {
        assert!(refusal(outcome).message.contains("failed calling webhook"));
    }
    ns.annotate(kind, &name, PAUSED, None).await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid()}]);
    ns.patch(kind, &name, json!({"metadata": {"ownerReferences": owners, "finalizers": ["example.com/hold"]}})).await;

    ns.delete("ConfigMap", "owner").await;
    ns.wait_until(kind, &name, "is collected as garbage", Value::is_deleting).await;
    ns.patch(kind, &name, timeout).await;
    ns.patch(kind, &name, json!({"metadata": {"finalizers": null}})).await;
    ns.wait_until_gone(kind, &name).await;
}

#[tokio::test]
async fn a_v1beta1_manifest_is_defaulted_stored_as_v1beta2_and_read_back() {
    let ns = Namespace::shared().await;
    let host =
        json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "DevMachineTemplate", "name": "a"});
    let machine = json!({"clusterName": "old", "bootstrap": {"dataSecretName": "a"}, "infrastructureRef": host, "nodeDrainTimeout": "90s"});
    let manifest = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta1",
        "kind": "MachineDeployment",
        "metadata": {"name": "old"},
        "spec": {"clusterName": "old", "selector": {}, "template": {"spec": machine}},
    });

    ns.apply(&manifest).await;
    let (read, stored) = (ns.apply(&manifest).await, ns.get("MachineDeployment", "old").await);

    assert_eq!(read.text("/spec/strategy/type"), "RollingUpdate");
    assert_eq!(read.text("/spec/template/spec/nodeDrainTimeout"), "1m30s");
    assert_eq!(stored["spec"]["template"]["spec"]["deletion"]["nodeDrainTimeoutSeconds"], 90);
    assert_eq!(stored.text("/spec/template/spec/infrastructureRef/apiGroup"), "infrastructure.cluster.x-k8s.io");
}
