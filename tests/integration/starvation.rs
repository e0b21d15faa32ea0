//! Work that cannot go on holds up no other, even with a single worker for each controller.

use std::time::Duration;

use crate::support::*;

/// Puts a pod on each worker, under a budget that allows no eviction.
async fn pin_pods(ns: &Namespace, cluster: &Cluster, workers: &[Value]) {
    let workload = ns.workload(cluster).await;
    let labels = json!({"app": "pinned"});
    for worker in workers {
        let node = worker.text("/status/nodeRef/name");
        let metadata = json!({"name": format!("pinned-{node}"), "labels": labels});
        let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app"}]});
        workload.create(&json!({"kind": "Pod", "metadata": metadata, "spec": spec})).await;
    }
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": labels}});
    workload.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "keep-all"}, "spec": spec})).await;
}

fn names_its_pod_and_budget(machine: &Value) -> bool {
    let (message, pod) = (machine.message("Deleting"), format!("pinned-{}", machine.text("/status/nodeRef/name")));
    machine.reason("Deleting") == "DrainingNode" && message.contains(&pod) && message.contains("keep-all")
}

async fn count_workers(ns: &Namespace, cluster: &Cluster, test: impl Fn(&Value) -> bool) -> usize {
    ns.worker_machines(cluster).await.iter().filter(|machine| test(machine)).count()
}

/// The annotation takes effect only with the DevCluster's next pass.
async fn wait_until_it_hangs(ns: &Namespace, cluster: &Cluster) {
    let client = ns.workload(cluster).await.client();
    let hangs = async || tokio::time::timeout(Duration::from_secs(2), client.apiserver_version()).await.is_err();
    ns.wait_for("the API to hang", hangs).await;
}

#[tokio::test]
async fn adding_machines_works_beside_blocked_drains_and_an_api_that_never_answers() {
    add_machines_beside(2, 1).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn adding_machines_works_beside_fifty_blocked_drains_and_an_api_that_never_answers() {
    add_machines_beside(50, 5).await;
}

/// A budget holds `pinned` drains, and `unreachable` others wait for an API that never answers.
async fn add_machines_beside(pinned: usize, unreachable: usize) {
    let ns = Home::private(&["--concurrency", "1"]).await.namespace().await;
    let blocked = Cluster::in_memory("blocked").workers(pinned);
    let silent = Cluster::in_memory("silent").workers(unreachable);
    ns.create_running(&silent).await;
    ns.create_running(&blocked).await;

    pin_pods(&ns, &blocked, &ns.worker_machines(&blocked).await).await;
    ns.annotate("DevCluster", silent.name(), FAULT, Some("hang-api")).await;
    wait_until_it_hangs(&ns, &silent).await;
    for cluster in [&blocked, &silent] {
        for worker in ns.worker_machines(cluster).await {
            ns.delete("Machine", worker.name()).await;
        }
    }
    let all_are_blocked = async || count_workers(&ns, &blocked, names_its_pod_and_budget).await == pinned;
    ns.wait_for("every drain to name its pod and budget", all_are_blocked).await;

    ns.patch("MachineDeployment", &blocked.deployment(), json!({"spec": {"replicas": pinned + 1}})).await;
    let is_running = |machine: &Value| machine.phase() == "Running";
    ns.wait_for("a new worker to join", async || count_workers(&ns, &blocked, is_running).await == 1).await;
    ns.create_running(&Cluster::in_memory("new")).await;
    assert_eq!(count_workers(&ns, &blocked, names_its_pod_and_budget).await, pinned);
    assert_eq!(count_workers(&ns, &silent, |machine| machine.is_deleting()).await, unreachable);

    // A drain that had to wait is not forgotten.
    let freed = ns.worker_machines(&blocked).await.into_iter().find(|machine| machine.is_deleting()).unwrap();
    ns.workload(&blocked).await.delete("Pod", &format!("pinned-{}", freed.text("/status/nodeRef/name"))).await;
    ns.wait_until_gone("Machine", freed.name()).await;
}
