//! The conditions and counts that v1beta1 clients wait on.

use crate::support::*;

#[tokio::test]
async fn every_part_of_a_running_cluster_is_ready_in_the_old_sense_too() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("old").workers(1);
    ns.create_running(&cluster).await;

    let is_ready = |object: &Value| {
        let first = &object["status"]["deprecated"]["v1beta1"]["conditions"][0];
        first["type"] == "Ready" && first["status"] == "True"
    };
    for kind in
        ["Cluster", "KubeadmControlPlane", "MachineDeployment", "MachineSet", "Machine", "KubeadmConfig", "DevMachine"]
    {
        ns.wait_for(&format!("each {kind} to be Ready"), async || ns.list(kind).await.iter().all(is_ready)).await;
    }

    ns.goes_quiet().await;
    let deployment = ns.get("MachineDeployment", &cluster.deployment()).await;
    let counts = ["updatedReplicas", "readyReplicas", "availableReplicas", "unavailableReplicas"];
    assert_eq!(counts.map(|count| &deployment["status"]["deprecated"]["v1beta1"][count]), [1, 1, 1, 0]);
}
