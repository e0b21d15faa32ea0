//! Scaling and rolling out workers.

use std::collections::BTreeSet;

use kube::api::DeleteParams;

use crate::support::*;

const DEPLOYMENT: &str = "MachineDeployment";
const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";

async fn edit(ns: &Namespace, cluster: &Cluster, spec: Value) {
    ns.patch(DEPLOYMENT, &cluster.deployment(), json!({"spec": spec})).await;
}

/// Waits until the workers are `count`, available and up to date, in one MachineSet. Returns their names.
async fn settled(ns: &Namespace, cluster: &Cluster, count: usize) -> BTreeSet<String> {
    ns.wait_for(&format!("{count} settled workers"), async || {
        let (deployment, sets) = (ns.get(DEPLOYMENT, &cluster.deployment()).await, ns.list("MachineSet").await);
        let workers = ns.worker_machines(cluster).await;
        let is_current = |object: &Value| object["status"]["observedGeneration"] == object["metadata"]["generation"];
        let is_done = is_current(&deployment)
            && matches!(sets.as_slice(), [set] if is_current(set) && set.annotation(REVISION) == deployment.annotation(REVISION))
            && workers.len() == count
            && workers.iter().all(|worker| worker.is("Available") && worker.is("UpToDate") && !worker.is_deleting());
        is_done.then(|| workers.iter().map(|worker| worker.name().to_owned()).collect())
    })
    .await
}

/// The most workers that the backend ever held at once.
fn peak_workers(ns: &Namespace, cluster: &Cluster) -> i32 {
    let of_workers =
        ns.history(cluster).0.into_iter().filter(|record| record.machine.starts_with(&cluster.deployment()));
    let changes = of_workers
        .map(|record| i32::from(record.event == "machine-created") - i32::from(record.event == "machine-removed"));
    changes.scan(0, |count, change| Some(*count + change).inspect(|sum| *count = *sum)).max().unwrap()
}

async fn running(ns: &Namespace, cluster: &Cluster, workers: usize) -> BTreeSet<String> {
    ns.create_running(cluster).await;
    settled(ns, cluster, workers).await
}

#[tokio::test]
async fn scaling_out_and_in_keeps_the_unmarked_and_a_recreated_deployment_adopts_them() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    running(&ns, &cluster, 1).await;

    edit(&ns, &cluster, json!({"replicas": 3})).await;
    let mut workers = settled(&ns, &cluster, 3).await;
    for marked in [workers.pop_last().unwrap(), workers.pop_last().unwrap()] {
        ns.annotate("Machine", &marked, "cluster.x-k8s.io/delete-machine", Some("")).await;
    }
    edit(&ns, &cluster, json!({"replicas": 1})).await;
    assert_eq!(settled(&ns, &cluster, 1).await, workers);
    assert_eq!(ns.workload(&cluster).await.list("Node").await.len(), 2);

    ns.delete_with(DEPLOYMENT, &cluster.deployment(), &DeleteParams::orphan()).await;
    ns.wait_until_gone(DEPLOYMENT, &cluster.deployment()).await;
    ns.apply_all(&cluster.objects()).await;
    assert_eq!(settled(&ns, &cluster, 1).await, workers);

    ns.delete_with(DEPLOYMENT, &cluster.deployment(), &DeleteParams::foreground()).await;
    ns.wait_until_gone(DEPLOYMENT, &cluster.deployment()).await;
    assert_eq!((ns.list("MachineSet").await.len(), ns.worker_machines(&cluster).await.len()), (0, 0));
}

#[tokio::test]
async fn a_rollout_says_what_blocks_it_and_then_replaces_every_worker_within_the_surge() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(2));
    let (name, before) = (cluster.deployment(), running(&ns, &cluster, 2).await);
    let is_blocked_by = async |cause: &str| {
        ns.wait_until(DEPLOYMENT, &name, cause, |deployment| deployment.message("RollingOut").contains(cause)).await
    };
    let version = ns.get(DEPLOYMENT, &name).await["spec"]["template"]["spec"]["version"].take();

    let too_new = json!({"version": "v1.99.0", "infrastructureRef": {"name": "renamed"}});
    edit(&ns, &cluster, json!({"template": {"spec": too_new}})).await;
    is_blocked_by("renamed does not exist").await;
    let spec = ns.get(cluster.template_kind(), &name).await["spec"].take();
    ns.create(&json!({"kind": cluster.template_kind(), "metadata": {"name": "renamed"}, "spec": spec})).await;
    is_blocked_by("KubernetesVersionSkew").await;
    assert_eq!(peak_workers(&ns, &cluster), 2);
    edit(&ns, &cluster, json!({"template": {"spec": {"version": version}}})).await;

    assert!(settled(&ns, &cluster, 2).await.is_disjoint(&before));
    assert_eq!(peak_workers(&ns, &cluster), 3);
    ns.goes_quiet().await;
}

#[tokio::test]
async fn reverting_a_rollout_whose_machines_never_join_keeps_the_old_ones() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    let before = running(&ns, &cluster, 1).await;
    let broken = json!({"template": {"spec": {"preKubeadmCommands": ["false"]}}});
    ns.create(&json!({"kind": "KubeadmConfigTemplate", "metadata": {"name": "broken"}, "spec": broken})).await;
    let bootstrapped_by = |name: &str| json!({"template": {"spec": {"bootstrap": {"configRef": {"name": name}}}}});
    let (workload, old_node) = (ns.workload(&cluster).await, before.first().unwrap());
    let is_outdated = async || {
        let node = workload.get("Node", old_node).await;
        node.items("/spec/taints").iter().any(|taint| taint["key"] == "node.cluster.x-k8s.io/outdated-revision")
    };

    edit(&ns, &cluster, bootstrapped_by("broken")).await;
    ns.wait_for("the new Machine to fail", async || !ns.history(&cluster).of("bootstrap-failed").is_empty()).await;
    ns.wait_for("the old Node to be tainted", is_outdated).await;
    edit(&ns, &cluster, bootstrapped_by(&cluster.deployment())).await;

    assert_eq!(settled(&ns, &cluster, 1).await, before);
    assert_eq!(ns.list("MachineSet").await[0].annotation(REVISION), Some("3"));
    ns.wait_for("the taint to go", async || !is_outdated().await).await;
}

#[tokio::test]
async fn a_paused_rollout_scales_and_on_delete_replaces_only_what_the_user_deletes() {
    let on_delete = json!({"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}});
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1).with(DEPLOYMENT, on_delete));
    running(&ns, &cluster, 1).await;
    let domains = async || {
        let workers = ns.worker_machines(&cluster).await;
        workers.iter().map(|worker| worker.text("/spec/failureDomain").to_owned()).collect::<BTreeSet<_>>()
    };

    edit(&ns, &cluster, json!({"paused": true, "replicas": 2, "template": {"spec": {"failureDomain": "b"}}})).await;
    ns.wait_for_machines(&cluster, 3).await;
    assert_eq!(ns.list("MachineSet").await.len(), 1);

    edit(&ns, &cluster, json!({"paused": false})).await;
    ns.wait_for("a second set", async || ns.list("MachineSet").await.len() == 2).await;
    ns.goes_quiet().await;
    assert_eq!(Vec::from_iter(domains().await), [""]);

    let old = ns.worker_machines(&cluster).await.remove(0);
    assert!(old.is_false("UpToDate"));
    ns.delete("Machine", old.name()).await;
    ns.wait_until_gone("Machine", old.name()).await;
    ns.wait_for_machines(&cluster, 3).await;
    assert_eq!(Vec::from_iter(domains().await), ["", "b"]);
    assert_eq!(peak_workers(&ns, &cluster), 2);
}

#[tokio::test]
async fn labels_and_taints_reach_the_nodes_and_leave_them_with_no_rollout() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    let before = running(&ns, &cluster, 1).await;
    let (worker, workload) = (before.first().unwrap(), ns.workload(&cluster).await);
    let role = "node-role.kubernetes.io/storage";
    let is_marked = async |wanted: bool| {
        let node = workload.get("Node", worker).await;
        let mut marks =
            vec![node.label(role).is_some(), node.items("/spec/taints").iter().any(|taint| taint["key"] == "slow")];
        for kind in ["Machine", "DevMachine", "KubeadmConfig"] {
            let object = ns.get(kind, worker).await;
            marks.extend([object.label(role).is_some(), object.annotation("note").is_some()]);
        }
        marks.iter().all(|&mark| mark == wanted)
    };

    let taints = json!([{"key": "slow", "effect": "NoSchedule", "propagation": "Always"}]);
    let metadata = json!({"labels": {role: ""}, "annotations": {"note": "hello"}});
    edit(&ns, &cluster, json!({"template": {"metadata": metadata, "spec": {"taints": taints}}})).await;
    ns.wait_for("the marks to arrive", async || is_marked(true).await).await;
    let metadata = json!({"labels": {role: null}, "annotations": null});
    edit(&ns, &cluster, json!({"template": {"metadata": metadata, "spec": {"taints": null}}})).await;
    ns.wait_for("the marks to go", async || is_marked(false).await).await;

    assert_eq!(settled(&ns, &cluster, 1).await, before);
}
