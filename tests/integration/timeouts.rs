//! A Machine that is stuck in its drain is freed by editing the object that the user created, whatever state that is in.

use kube::api::DeleteParams;

use crate::drain::wait_for_step;
use crate::support::*;

const DEPLOYMENT: &str = "MachineDeployment";

/// A running cluster with one worker, which holds a pod that may not be evicted.
async fn with_pinned_worker(ns: &Namespace, cluster: &Cluster) -> Value {
    ns.wait_for_machines(cluster, 2).await;
    let (worker, workload) = (ns.worker_machines(cluster).await.remove(0), ns.workload(cluster).await);
    workload.run_pod(&worker, "pinned", json!({})).await;
    workload.forbid_eviction("pinned").await;
    worker
}

async fn start(ns: &Namespace) -> (Cluster, Value) {
    let cluster = Cluster::in_memory("a").workers(1);
    ns.create_running(&cluster).await;
    let worker = with_pinned_worker(ns, &cluster).await;
    (cluster, worker)
}

fn template(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

async fn a_timeout_frees(ns: &Namespace, worker: &Value, kind: &str, name: &str) {
    wait_for_step(ns, worker, "DrainingNode", &["pinned"]).await;
    ns.patch(kind, name, template(json!({"deletion": {"nodeDrainTimeoutSeconds": 1}}))).await;
    ns.wait_until_gone("Machine", worker.name()).await;
}

#[tokio::test]
async fn setting_a_timeout_frees_a_deleted_machine_and_starts_no_rollout() {
    let ns = Namespace::shared().await;
    let (cluster, worker) = start(&ns).await;
    ns.delete("Machine", worker.name()).await;

    a_timeout_frees(&ns, &worker, DEPLOYMENT, &cluster.deployment()).await;

    ns.wait_for_machines(&cluster, 2).await;
    let sets = ns.list("MachineSet").await;
    assert_eq!(sets.iter().map(Value::name).collect::<Vec<_>>(), [worker.label("cluster.x-k8s.io/set-name").unwrap()]);
}

#[tokio::test]
async fn setting_a_timeout_during_a_rollout_reaches_the_old_set_paused_or_not() {
    for paused in [false, true] {
        let ns = Namespace::shared().await;
        let (cluster, worker) = start(&ns).await;
        ns.patch(DEPLOYMENT, &cluster.deployment(), template(json!({"failureDomain": "elsewhere"}))).await;
        wait_for_step(&ns, &worker, "DrainingNode", &[]).await;
        ns.patch(DEPLOYMENT, &cluster.deployment(), json!({"spec": {"paused": paused}})).await;

        a_timeout_frees(&ns, &worker, DEPLOYMENT, &cluster.deployment()).await;

        let revision = "machinedeployment.clusters.x-k8s.io/revision";
        assert_eq!(ns.get(DEPLOYMENT, &cluster.deployment()).await.annotation(revision), Some("2"));
    }
}

#[tokio::test]
async fn setting_a_timeout_on_a_deleted_deployment_reaches_its_machines() {
    for cascade in [DeleteParams::background(), DeleteParams::foreground()] {
        let ns = Namespace::shared().await;
        let (cluster, worker) = start(&ns).await;
        ns.delete_with(DEPLOYMENT, &cluster.deployment(), &cascade).await;
        let names_the_pod = |deployment: &Value| deployment.message("Deleting").contains("pinned");
        ns.wait_until(DEPLOYMENT, &cluster.deployment(), "says what it waits for", names_the_pod).await;

        a_timeout_frees(&ns, &worker, DEPLOYMENT, &cluster.deployment()).await;

        ns.wait_until_gone(DEPLOYMENT, &cluster.deployment()).await;
        assert_eq!(ns.list("MachineSet").await, [] as [Value; 0]);
    }
}

#[tokio::test]
async fn setting_a_timeout_on_a_deployment_passes_through_a_deleted_set() {
    let ns = Namespace::shared().await;
    let (cluster, worker) = start(&ns).await;
    ns.delete("MachineSet", worker.label("cluster.x-k8s.io/set-name").unwrap()).await;

    a_timeout_frees(&ns, &worker, DEPLOYMENT, &cluster.deployment()).await;

    ns.wait_for_machines(&cluster, 2).await;
}

#[tokio::test]
async fn setting_a_timeout_on_a_deleted_stand_alone_set_reaches_its_machines() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("a").workers(1);
    let (deployments, others): (Vec<_>, Vec<_>) =
        cluster.objects().into_iter().partition(|object| object.kind() == DEPLOYMENT);
    let machines = json!({"spec": deployments[0]["spec"]["template"]["spec"]});
    let spec = json!({"clusterName": cluster.name(), "selector": {}, "template": machines});
    ns.apply_all(&others).await;
    ns.create(&json!({"kind": "MachineSet", "metadata": {"name": "alone"}, "spec": spec})).await;
    let worker = with_pinned_worker(&ns, &cluster).await;
    ns.delete("MachineSet", "alone").await;

    a_timeout_frees(&ns, &worker, "MachineSet", "alone").await;

    ns.wait_until_gone("MachineSet", "alone").await;
}
