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

fn in_domain(name: &str) -> Value {
    json!({"template": {"spec": {"failureDomain": name}}})
}

async fn running(ns: &Namespace, cluster: &Cluster, workers: usize) -> BTreeSet<String> {
    ns.create_running(cluster).await;
    settled(ns, cluster, workers).await
}

#[tokio::test]
async fn scaling_out_and_in_keeps_the_unmarked_and_deleting_leaves_nothing() {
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

    ns.delete_with(DEPLOYMENT, &cluster.deployment(), &DeleteParams::foreground()).await;
    ns.wait_until_gone(DEPLOYMENT, &cluster.deployment()).await;
    assert_eq!((ns.list("MachineSet").await.len(), ns.worker_machines(&cluster).await.len()), (0, 0));
}

#[tokio::test]
async fn pointing_at_another_template_replaces_every_worker_within_the_surge() {
    for (surge, unavailable) in [(1, 0), (0, 1)] {
        let strategy =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let cluster =
            Cluster::in_memory("a").workers(3).with(DEPLOYMENT, json!({"spec": {"rollout": {"strategy": strategy}}}));
        let ns = Namespace::shared().await;
        let before = running(&ns, &cluster, 3).await;

        edit(&ns, &cluster, json!({"template": {"spec": {"infrastructureRef": {"name": "renamed"}}}})).await;
        let names_the_template =
            |deployment: &Value| deployment.message("RollingOut").contains("renamed does not exist");
        ns.wait_until(DEPLOYMENT, &cluster.deployment(), "misses its template", names_the_template).await;
        let spec = ns.get(cluster.template_kind(), &cluster.deployment()).await["spec"].take();
        ns.create(&json!({"kind": cluster.template_kind(), "metadata": {"name": "renamed"}, "spec": spec})).await;

        assert!(settled(&ns, &cluster, 3).await.is_disjoint(&before));
        assert_eq!(peak_workers(&ns, &cluster), 3 + surge);
        assert_eq!(ns.get(DEPLOYMENT, &cluster.deployment()).await.annotation(REVISION), Some("2"));
        ns.goes_quiet().await;
    }
}

#[tokio::test]
async fn reverting_a_rollout_whose_machines_never_join_keeps_the_old_ones() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(2));
    let before = running(&ns, &cluster, 2).await;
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

    assert_eq!(settled(&ns, &cluster, 2).await, before);
    assert_eq!(ns.list("MachineSet").await[0].annotation(REVISION), Some("3"));
    ns.wait_for("the taint to go", async || !is_outdated().await).await;
}

#[tokio::test]
async fn on_delete_replaces_only_what_the_user_deletes() {
    let on_delete = json!({"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}});
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(2).with(DEPLOYMENT, on_delete));
    let before = running(&ns, &cluster, 2).await;
    edit(&ns, &cluster, in_domain("b")).await;
    ns.wait_for("a second set", async || ns.list("MachineSet").await.len() == 2).await;

    for (replaced, old) in before.iter().enumerate() {
        ns.goes_quiet().await;
        let workers = ns.worker_machines(&cluster).await;
        assert_eq!(workers.iter().filter(|worker| worker.text("/spec/failureDomain") == "b").count(), replaced);
        ns.delete("Machine", old).await;
        ns.wait_until_gone("Machine", old).await;
        ns.wait_for_machines(&cluster, 3).await;
    }

    assert!(settled(&ns, &cluster, 2).await.is_disjoint(&before));
    assert_eq!(peak_workers(&ns, &cluster), 2);
}

#[tokio::test]
async fn a_paused_rollout_scales_and_goes_on_when_resumed() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    running(&ns, &cluster, 1).await;

    edit(&ns, &cluster, json!({"paused": true, "replicas": 2, "template": in_domain("b")["template"]})).await;
    ns.wait_for_machines(&cluster, 3).await;
    assert_eq!(ns.list("MachineSet").await.len(), 1);
    assert!(ns.worker_machines(&cluster).await.iter().all(|worker| worker.is_false("UpToDate")));

    edit(&ns, &cluster, json!({"paused": false})).await;
    settled(&ns, &cluster, 2).await;
    assert!(ns.worker_machines(&cluster).await.iter().all(|worker| worker.text("/spec/failureDomain") == "b"));
}

#[tokio::test]
async fn raising_the_workers_version_first_waits_and_names_the_check() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").version("v1.33.4").workers(1));
    let before = running(&ns, &cluster, 1).await;

    edit(&ns, &cluster, json!({"template": {"spec": {"version": "v1.34.3"}}})).await;
    let names_the_check = |deployment: &Value| deployment.message("RollingOut").contains("KubernetesVersionSkew");
    ns.wait_until(DEPLOYMENT, &cluster.deployment(), "names the check", names_the_check).await;
    assert_eq!(peak_workers(&ns, &cluster), 1);

    ns.patch("KubeadmControlPlane", &cluster.control_plane(), json!({"spec": {"version": "v1.34.3"}})).await;
    assert!(settled(&ns, &cluster, 1).await.is_disjoint(&before));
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

#[tokio::test]
async fn recreating_an_orphaned_deployment_adopts_its_machines() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(2));
    let before = running(&ns, &cluster, 2).await;

    ns.delete_with(DEPLOYMENT, &cluster.deployment(), &DeleteParams::orphan()).await;
    ns.wait_until_gone(DEPLOYMENT, &cluster.deployment()).await;
    ns.apply_all(&cluster.objects()).await;

    assert_eq!(settled(&ns, &cluster, 2).await, before);
}
