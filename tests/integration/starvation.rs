//! Work that cannot go on holds up no other, even with a single worker for each controller.

use std::time::Instant;

use crate::support::*;

const BLOCKED: usize = 50;

/// Enough that a worker which waited out each one's calls would exhaust the test's patience.
const UNREACHABLE: usize = 20;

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

/// Adds one worker, and waits until the cluster has `running` that are not being deleted.
async fn add_worker(ns: &Namespace, cluster: &Cluster, running: usize) {
    let (replicas, started) = (ns.worker_machines(cluster).await.len() + 1, Instant::now());
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": replicas}})).await;
    let has_joined = async || count_workers(ns, cluster, |machine| machine.phase() == "Running").await == running;
    ns.wait_for(&format!("a new worker in {}", cluster.name()), has_joined).await;
    println!("worker {replicas} of {} joined in {:.1?}", cluster.name(), started.elapsed());
}

#[tokio::test]
async fn adding_machines_works_beside_fifty_blocked_drains_and_an_api_that_never_answers() {
    let ns = Home::private(&["--concurrency", "1"]).await.namespace().await;
    let blocked = Cluster::in_memory("blocked").workers(BLOCKED);
    let silent = Cluster::in_memory("silent").workers(UNREACHABLE);
    let other = Cluster::in_memory("other");
    tokio::join!(ns.create_running(&blocked), ns.create_running(&silent), ns.create_running(&other));
    ns.goes_quiet().await;
    add_worker(&ns, &other, 1).await;

    pin_pods(&ns, &blocked, &ns.worker_machines(&blocked).await).await;
    ns.annotate("DevCluster", silent.name(), FAULT, Some("hang-api")).await;
    for cluster in [&blocked, &silent] {
        for worker in ns.worker_machines(cluster).await {
            ns.delete("Machine", worker.name()).await;
        }
    }
    let all_are_blocked = async || count_workers(&ns, &blocked, names_its_pod_and_budget).await == BLOCKED;
    ns.wait_for("every drain to name its pod and budget", all_are_blocked).await;

    add_worker(&ns, &other, 2).await;
    add_worker(&ns, &blocked, 1).await;
    ns.create_running(&Cluster::in_memory("new").workers(1)).await;
    assert!(all_are_blocked().await);
    assert_eq!(count_workers(&ns, &silent, Value::is_deleting).await, UNREACHABLE);

    // Nothing was forgotten while it waited.
    ns.workload(&blocked).await.delete("PodDisruptionBudget", "keep-all").await;
    ns.annotate("DevCluster", silent.name(), FAULT, None).await;
    for cluster in [&blocked, &silent] {
        ns.wait_for("the drains to end", async || count_workers(&ns, cluster, Value::is_deleting).await == 0).await;
    }
}
