//! A Machine that is stuck in its drain is freed by editing the object that the user created, whatever state that is in.

use kube::api::DeleteParams;

use crate::drain::wait_for_step;
use crate::support::*;

const DEPLOYMENT: &str = "MachineDeployment";

/// The cluster's one worker, once it runs, with a pod on it that may not be evicted.
async fn pinned_worker(ns: &Namespace, cluster: &Cluster) -> Value {
    ns.wait_for_machines(cluster, 2).await;
    let worker = ns.worker_machines(cluster).await.remove(0);
    let has_no_limit = |now: &Value| now["spec"]["deletion"]["nodeDrainTimeoutSeconds"].is_null();
    ns.wait_until("Machine", worker.name(), "has no drain timeout", has_no_limit).await;
    ns.workload(cluster).await.run_pod(&worker, "pinned", json!({})).await;
    worker
}

async fn start(ns: &Namespace) -> Cluster {
    let cluster = Cluster::in_memory("a").workers(1);
    ns.create_running(&cluster).await;
    ns.workload(&cluster).await.forbid_eviction("pinned").await;
    cluster
}

fn template(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn set_of(worker: &Value) -> &str {
    worker.label("cluster.x-k8s.io/set-name").unwrap()
}

async fn a_timeout_frees(ns: &Namespace, worker: &Value, kind: &str, name: &str) {
    wait_for_step(ns, worker, "DrainingNode", &["pinned"]).await;
    ns.patch(kind, name, template(json!({"deletion": {"nodeDrainTimeoutSeconds": 1}}))).await;
    ns.wait_until_gone("Machine", worker.name()).await;
}

#[tokio::test]
async fn setting_a_timeout_frees_a_deleted_machine_that_of_a_deleted_set_and_an_old_one_in_a_paused_rollout() {
    let ns = Namespace::shared().await;
    let cluster = start(&ns).await;
    let deployment = cluster.deployment();
    let lift_the_timeout = async || ns.patch(DEPLOYMENT, &deployment, template(json!({"deletion": null}))).await;

    let first = pinned_worker(&ns, &cluster).await;
    ns.delete("Machine", first.name()).await;
    a_timeout_frees(&ns, &first, DEPLOYMENT, &deployment).await;
    lift_the_timeout().await;

    let second = pinned_worker(&ns, &cluster).await;
    assert_eq!(set_of(&second), set_of(&first), "a timeout starts no rollout");
    ns.delete("MachineSet", set_of(&second)).await;
    a_timeout_frees(&ns, &second, DEPLOYMENT, &deployment).await;
    lift_the_timeout().await;

    let third = pinned_worker(&ns, &cluster).await;
    ns.patch(DEPLOYMENT, &deployment, template(json!({"failureDomain": "elsewhere"}))).await;
    wait_for_step(&ns, &third, "DrainingNode", &[]).await;
    ns.patch(DEPLOYMENT, &deployment, json!({"spec": {"paused": true}})).await;
    a_timeout_frees(&ns, &third, DEPLOYMENT, &deployment).await;
}

#[tokio::test]
async fn setting_a_timeout_on_a_deleted_deployment_or_stand_alone_set_reaches_its_machines() {
    let ns = Namespace::shared().await;
    let cluster = start(&ns).await;
    let deployment = cluster.deployment();
    let machines = json!({"spec": ns.get(DEPLOYMENT, &deployment).await["spec"]["template"]["spec"]});

    let worker = pinned_worker(&ns, &cluster).await;
    ns.delete_with(DEPLOYMENT, &deployment, &DeleteParams::foreground()).await;
    let names_the_pod = |deployment: &Value| deployment.message("Deleting").contains("pinned");
    ns.wait_until(DEPLOYMENT, &deployment, "says what it waits for", names_the_pod).await;
    a_timeout_frees(&ns, &worker, DEPLOYMENT, &deployment).await;
    ns.wait_until_gone(DEPLOYMENT, &deployment).await;

    let spec = json!({"clusterName": cluster.name(), "selector": {}, "template": machines});
    ns.create(&json!({"kind": "MachineSet", "metadata": {"name": "alone"}, "spec": spec})).await;
    let worker = pinned_worker(&ns, &cluster).await;
    ns.delete("MachineSet", "alone").await;
    a_timeout_frees(&ns, &worker, "MachineSet", "alone").await;
    ns.wait_until_gone("MachineSet", "alone").await;
}
