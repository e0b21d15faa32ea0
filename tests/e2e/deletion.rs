//! Deletions that must end, and leave nothing in Docker.

use crate::{
    containers::{self, Footprint},
    support::*,
    workload::run_server,
};

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_timeout_frees_a_blocked_drain_and_deleting_the_whole_file_removes_the_rest() {
    let ns = containers::namespace(&Home::shared().await).await;
    let cluster = Cluster::docker("drain").workers(1);
    ns.create_running(&cluster).await;
    let footprint = Footprint::of(cluster.name()).await;
    let workload = ns.workload(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    run_server(&ns, &workload, "precious", worker.text("/status/nodeRef/name")).await;
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "precious"}}});
    workload.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "keep-one"}, "spec": budget})).await;

    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 0}})).await;
    ns.wait_until("Machine", worker.name(), "names what blocks its drain", |machine| {
        ["precious", "keep-one"].iter().all(|name| machine.message("Deleting").contains(name))
    })
    .await;

    let timeout = json!({"spec": {"template": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 1}}}}});
    ns.patch("MachineDeployment", &cluster.deployment(), timeout).await;
    ns.wait_until_gone("Machine", worker.name()).await;
    assert_eq!(workload.list("Node").await.len(), 1);

    for object in cluster.objects().iter().rev() {
        ns.delete(object.kind(), object.name()).await;
    }
    ns.wait_for("every object to go", async || ns.everything().await.is_empty()).await;
    footprint.assert_gone().await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn deleting_the_namespace_while_kubeadm_runs_removes_every_container() {
    let ns = containers::namespace(&Home::shared().await).await;
    let cluster = Cluster::docker("hasty").workers(1);
    ns.apply_all(&cluster.objects()).await;
    ns.wait_for("kubeadm to begin", async || {
        let machines = ns.control_plane_machines(&cluster).await;
        let machine = machines.iter().find(|machine| !machine.text("/spec/providerID").is_empty())?;
        containers::read(containers::of_machine(machine), "/etc/kubernetes/admin.conf").await
    })
    .await;
    let footprint = Footprint::of(cluster.name()).await;

    ns.delete("Namespace", ns.name()).await;

    ns.wait_until_gone("Namespace", ns.name()).await;
    footprint.assert_gone().await;
}
