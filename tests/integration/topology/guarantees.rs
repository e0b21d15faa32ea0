//! A topology's deletion always ends.

use crate::drain::wait_for_step;
use crate::support::*;

const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";

#[tokio::test]
async fn deleting_class_templates_and_cluster_at_once_finishes_and_timeouts_reach_the_machines_meanwhile() {
    let ns = Namespace::shared().await;
    let class = Class::in_memory("quick");
    let cluster = Cluster::in_memory("a").of_class(&class).workers(1);
    ns.create_running(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    ns.annotate("Machine", worker.name(), HOOK, Some("")).await;

    // As `kubectl delete -f` does, which goes on after the class is refused.
    for object in cluster.objects() {
        assert_eq!(ns.try_delete(object.kind(), object.name()).await.is_err(), object.kind() == "ClusterClass");
    }
    ns.delete("ClusterClass", class.name()).await;
    let deployment = ns.deployment_of(&cluster, "md-0").await;
    wait_for_step(&ns, &worker, "WaitingForPreTerminateHook", &[HOOK]).await;
    let entry = json!({"class": "worker", "name": "md-0", "replicas": 1, "deletion": {"nodeDrainTimeoutSeconds": 1}});
    ns.patch_topology(&cluster, json!({"workers": {"machineDeployments": [entry]}})).await;
    let has_timeout = |it: &Value| it["spec"]["deletion"]["nodeDrainTimeoutSeconds"] == 1;
    ns.wait_until("Machine", worker.name(), "has the timeout", has_timeout).await;
    let amended = ns.get(deployment.kind(), deployment.name()).await;
    assert_eq!(amended["spec"]["template"]["metadata"], deployment["spec"]["template"]["metadata"]);

    ns.annotate("Machine", worker.name(), HOOK, None).await;
    ns.wait_for("the namespace to be empty", async || ns.everything().await.is_empty()).await;
    assert!(!ns.is_simulated(&cluster));
}

#[tokio::test]
async fn a_creation_that_is_refused_halfway_is_not_repeated_and_goes_with_the_cluster() {
    let ns = Namespace::shared().await;
    let class = Class::in_memory("quick");
    // A control plane with stacked etcd cannot have two Machines.
    let cluster = Cluster::in_memory("a").of_class(&class).control_planes(2);
    ns.apply_all(&cluster.objects()).await;
    super::wait_for_verdict(&ns, &cluster, "ReconcileFailed", &["KubeadmControlPlane", "spec.replicas"]).await;
    ns.wait_for_condition("Cluster", cluster.name(), "InfrastructureReady").await;
    ns.goes_quiet().await;
    for kind in ["DevCluster", "DevMachineTemplate"] {
        assert_eq!(ns.select(kind, &cluster.selector()).await.len(), 1, "{kind}");
    }

    ns.delete("Cluster", cluster.name()).await;
    let is_generated = |object: &Value| object.label("cluster.x-k8s.io/cluster-name").is_some();
    ns.wait_for("only the class to be left", async || !ns.everything().await.iter().any(is_generated)).await;
}
