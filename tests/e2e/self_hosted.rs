//! A cluster that manages itself for a while.

use crate::containers::{self, Footprint};
use crate::support::*;

const SOCKET: &str = "/var/run/docker.sock";

async fn container_ids(cluster: &Cluster) -> Vec<String> {
    let label = format!("label=io.x-k8s.kind.cluster={}", cluster.name());
    let ids = docker(&["ps", "--all", "--filter", &label, "--format", "{{.ID}}"]).await;
    ids.lines().map(Into::into).collect()
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_cluster_moves_into_itself_scales_there_and_moves_back_on_the_same_containers() {
    let (ns, inner) = (containers::namespace(&Home::shared().await).await, Home::empty());
    let outer = ns.home();
    let socket = json!({"spec": {"extraMounts": [{"hostPath": SOCKET, "containerPath": SOCKET}]}});
    let cluster = Cluster::docker("self").with_control_plane_machines(socket);
    ns.create_running(&cluster).await;
    let first_ids = container_ids(&cluster).await;

    let [own, embedded] = [outer.scratch("self.kubeconfig"), outer.path().join("kubeconfig")];
    std::fs::write(&own, outer.capdock(&["get", "kubeconfig", cluster.name(), "-n", ns.name()]).await).unwrap();
    let [own, embedded] = [&own, &embedded].map(|path| path.to_str().unwrap());
    inner.capdock(&["init", "--in-cluster", "--kubeconfig", own]).await;

    outer.capdock(&["move", "-n", ns.name(), "--to-kubeconfig", own]).await;
    assert_eq!(ns.everything().await, [Value::Null; 0]);
    assert_eq!(container_ids(&cluster).await, first_ids);

    let itself = Objects::new(inner.client().await, ns.name());
    itself.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 1}})).await;
    ns.wait_for("the cluster to give itself a worker", async || {
        let machines = itself.list("Machine").await;
        machines.len() == 2 && machines.iter().all(|machine| machine.is("Available"))
    })
    .await;
    let grown_ids = container_ids(&cluster).await;
    assert_eq!(grown_ids[1..], first_ids, "the newest comes first");

    inner.capdock(&["move", "-n", ns.name(), "--to-kubeconfig", embedded]).await;
    assert_eq!(itself.list("Machine").await, [Value::Null; 0]);
    // It made the worker, and must leave it alone now.
    inner.capdock(&["uninstall", "--force"]).await;
    ns.wait_for_condition("Cluster", cluster.name(), "Available").await;
    ns.wait_for_machines(&cluster, 2).await;
    assert_eq!(container_ids(&cluster).await, grown_ids);

    let footprint = Footprint::of(cluster.name()).await;
    outer.capdock(&["down", cluster.name(), "-n", ns.name()]).await;
    footprint.assert_gone().await;
}
