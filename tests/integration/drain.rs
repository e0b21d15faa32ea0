//! The steps of a Machine's deletion.

use futures::future::join_all;

use crate::support::*;

const PRE_DRAIN: &str = "pre-drain.delete.hook.machine.cluster.x-k8s.io/backup";
const PRE_TERMINATE: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/audit";

/// Waits until the Machine's deletion is at a step, and says all of `phrases`.
pub async fn wait_for_step(ns: &Namespace, machine: &Value, reason: &str, phrases: &[&str]) {
    let says = |now: &Value| phrases.iter().all(|phrase| now.message("Deleting").contains(phrase));
    ns.wait_until("Machine", machine.name(), &format!("{reason} {phrases:?}"), |now| {
        now.reason("Deleting") == reason && says(now)
    })
    .await;
}

async fn one_worker(ns: &Namespace) -> (Value, Objects, Cluster) {
    let cluster = Cluster::in_memory("a").workers(1);
    ns.create_running(&cluster).await;
    (ns.worker_machines(&cluster).await.remove(0), ns.workload(&cluster).await, cluster)
}

#[tokio::test]
async fn deleting_a_machine_passes_each_hook_and_then_removes_its_node() {
    let ns = Namespace::shared().await;
    let (worker, workload, _) = one_worker(&ns).await;
    let (node, pod) = (worker.text("/status/nodeRef/name"), workload.run_pod(&worker, "web", json!({})).await);
    for hook in [PRE_DRAIN, PRE_TERMINATE] {
        ns.annotate("Machine", worker.name(), hook, Some("")).await;
    }

    ns.delete("Machine", worker.name()).await;
    wait_for_step(&ns, &worker, "WaitingForPreDrainHook", &[PRE_DRAIN]).await;
    assert!(workload.find("Pod", &pod).await.is_some());

    ns.annotate("Machine", worker.name(), PRE_DRAIN, None).await;
    wait_for_step(&ns, &worker, "WaitingForPreTerminateHook", &[PRE_TERMINATE]).await;
    assert_eq!(workload.find("Pod", &pod).await, None);
    assert_eq!(workload.get("Node", node).await["spec"]["unschedulable"], true);
    assert!(!ns.get("DevMachine", worker.name()).await.is_deleting());

    ns.annotate("Machine", worker.name(), PRE_TERMINATE, None).await;
    ns.wait_until_gone("Machine", worker.name()).await;
    assert_eq!(workload.find("Node", node).await, None);
    for kind in ["DevMachine", "KubeadmConfig"] {
        assert_eq!(ns.find(kind, worker.name()).await, None);
    }
}

#[tokio::test]
async fn scaling_in_drains_control_plane_and_workers_in_the_order_of_the_rules() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("a").control_planes(3).workers(1);
    for (app, order) in [("first", -5), ("second", -1), ("guarded", 10)] {
        let spec = json!({"drain": {"behavior": "Drain", "order": order}, "pods": [{"selector": {"matchLabels": {"app": app}}}]});
        ns.create(&json!({"kind": "MachineDrainRule", "metadata": {"name": app}, "spec": spec})).await;
    }
    let machines = ns.create_running(&cluster).await;
    let workload = ns.workload(&cluster).await;
    let held = json!({"finalizers": ["example.org/hold"]});
    let labelled = |how| json!({"labels": {"cluster.x-k8s.io/drain": how}});
    let apps = [
        ("first", held.clone()),
        ("second", held),
        ("skipped", labelled("skip")),
        ("job", labelled("wait-completed")),
        ("guarded", json!({})),
    ];
    for machine in &machines {
        join_all(apps.iter().map(|(app, metadata)| workload.run_pod(machine, app, metadata.clone()))).await;
        workload.attach_volume(machine).await;
    }
    workload.forbid_eviction("guarded").await;

    ns.patch("KubeadmControlPlane", &cluster.control_plane(), json!({"spec": {"replicas": 1}})).await;
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 0}})).await;
    let two_are_deleting = async || {
        let deleting: Vec<_> = ns.machines(&cluster).await.into_iter().filter(Value::is_deleting).collect();
        (deleting.len() == 2).then_some(deleting)
    };
    let leaving = ns.wait_for("one Machine of each kind to be deleting", two_are_deleting).await;

    let pod = |app: &str, machine: &Value| format!("{app}-{}", machine.text("/status/nodeRef/name"));
    for machine in &leaving {
        for (app, next) in [("first", "second"), ("second", "guarded")] {
            let terminating = format!("* Pod default/{}: deletionTimestamp set", pod(app, machine));
            wait_for_step(&ns, machine, "DrainingNode", &[&terminating, "will be evicted", &pod(next, machine)]).await;
            assert!(!workload.get("Pod", &pod(next, machine)).await.is_deleting());
            workload.patch("Pod", &pod(app, machine), json!({"metadata": {"finalizers": null}})).await;
        }
        wait_for_step(&ns, machine, "DrainingNode", &[&format!("{}: waiting for completion", pod("job", machine))])
            .await;
        assert!(!workload.get("Pod", &pod("job", machine)).await.is_deleting());
        workload.delete("Pod", &pod("job", machine)).await;
        wait_for_step(&ns, machine, "DrainingNode", &[&pod("guarded", machine), "The disruption budget guarded needs"])
            .await;
    }
    workload.delete("PodDisruptionBudget", "guarded").await;
    for machine in &leaving {
        wait_for_step(&ns, machine, "WaitingForVolumeDetach", &[machine.name()]).await;
        assert!(!workload.get("Pod", &pod("skipped", machine)).await.is_deleting());
    }

    let deletion = json!({"spec": {"deletion": {"nodeDrainTimeoutSeconds": 1, "nodeVolumeDetachTimeoutSeconds": 1}}});
    ns.patch("KubeadmControlPlane", &cluster.control_plane(), json!({"spec": {"machineTemplate": deletion}})).await;
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"template": deletion}})).await;
    ns.wait_for_machines(&cluster, 1).await;
    ns.wait_for_condition("Cluster", cluster.name(), "Available").await;
    ns.goes_quiet().await;
}

#[tokio::test]
async fn deleting_a_dead_machine_waits_for_a_budget_but_for_no_kubelet() {
    let ns = Namespace::shared().await;
    let (worker, workload, _) = one_worker(&ns).await;
    let guarded = workload.run_pod(&worker, "guarded", json!({})).await;
    workload.forbid_eviction("guarded").await;
    workload.attach_volume(&worker).await;
    ns.annotate("DevMachine", worker.name(), FAULT, Some("lost")).await;
    ns.wait_until("Machine", worker.name(), "has lost its Node", |machine| !machine.is("NodeReady")).await;

    ns.delete("Machine", worker.name()).await;
    wait_for_step(&ns, &worker, "DrainingNode", &[&guarded, "budget guarded", "exclude-node-draining"]).await;

    workload.delete("PodDisruptionBudget", "guarded").await;
    ns.wait_until_gone("Machine", worker.name()).await;
}

#[tokio::test]
async fn deleting_a_machine_of_an_unreachable_cluster_ends_by_its_timeouts() {
    let ns = Namespace::shared().await;
    let (worker, _, cluster) = one_worker(&ns).await;
    ns.annotate("DevCluster", cluster.name(), FAULT, Some("drop-api")).await;
    ns.wait_until("Cluster", cluster.name(), "is unreachable", |cluster| cluster.is_false("RemoteConnectionProbe"))
        .await;

    ns.delete("Machine", worker.name()).await;
    wait_for_step(&ns, &worker, "DrainingNode", &["does not answer", "nodeDrainTimeoutSeconds"]).await;

    let deletion =
        json!({"nodeDrainTimeoutSeconds": 1, "nodeVolumeDetachTimeoutSeconds": 1, "nodeDeletionTimeoutSeconds": 1});
    ns.patch(
        "MachineDeployment",
        &cluster.deployment(),
        json!({"spec": {"template": {"spec": {"deletion": deletion}}}}),
    )
    .await;
    ns.wait_until_gone("Machine", worker.name()).await;
}

#[tokio::test]
async fn a_foreground_deletion_goes_on_draining_after_the_collector_has_marked_the_infrastructure() {
    let ns = Namespace::shared().await;
    let (worker, workload, _) = one_worker(&ns).await;
    workload.forbid_eviction("pinned").await;
    workload.forbid_eviction("late").await;
    workload.run_pod(&worker, "pinned", json!({})).await;

    ns.delete_with("Machine", worker.name(), &kube::api::DeleteParams::foreground()).await;
    let is_held = |host: &Value| host.reason("Deleting") == "WaitingForMachine";
    ns.wait_until("DevMachine", worker.name(), "is marked, and stays", is_held).await;
    workload.run_pod(&worker, "late", json!({})).await;
    wait_for_step(&ns, &worker, "DrainingNode", &["pinned", "late"]).await;

    workload.delete("PodDisruptionBudget", "pinned").await;
    workload.delete("PodDisruptionBudget", "late").await;
    ns.wait_until_gone("Machine", worker.name()).await;
}
