//! Clusters with other IP families and another bootstrap format.

use crate::workload::{run_server, wait_for_nodes, wait_for_output};
use crate::{containers, support::*};

/// One control-plane node and one worker, whose kubeadm configurations both get `kubeadm`.
fn cluster(prefix: &str, pods: &[&str], services: &[&str], kubeadm: Value) -> Cluster {
    let network = json!({"pods": {"cidrBlocks": pods}, "services": {"cidrBlocks": services}});
    Cluster::docker(prefix)
        .workers(1)
        .with("Cluster", json!({"spec": {"clusterNetwork": network}}))
        .with("KubeadmControlPlane", json!({"spec": {"kubeadmConfigSpec": kubeadm}}))
        .with("KubeadmConfigTemplate", json!({"spec": {"template": {"spec": kubeadm}}}))
}

/// Has a pod reach one on the other node at each of its addresses and through a Service, and gives those addresses.
async fn addresses_that_pods_reach(cluster: &Cluster) -> Vec<String> {
    let home = Home::shared().await;
    let ns = containers::namespace(&home).await;
    ns.create_running(cluster).await;
    let workload = ns.workload(cluster).await;
    let nodes = wait_for_nodes(&ns, &workload, 2).await;
    let service = json!({"selector": {"app": "server"}, "ports": [{"port": 80}]});
    workload.create(&json!({"kind": "Service", "metadata": {"name": "greeter"}, "spec": service})).await;
    let (server, _) = tokio::join!(
        run_server(&ns, &workload, "server", nodes[0].name()),
        run_server(&ns, &workload, "client", nodes[1].name())
    );

    let addresses: Vec<_> = server.items("/status/podIPs").iter().map(|entry| entry.text("/ip").to_owned()).collect();
    let hosts = addresses.iter().map(|ip| if ip.contains(':') { format!("[{ip}]") } else { ip.clone() });
    for host in hosts.chain(["greeter.default.svc.cluster.local".to_owned()]) {
        wait_for_output(&ns, &workload, "client", &crate::workload::fetch(&format!("http://{host}/")), "server").await;
    }
    ns.delete("Cluster", cluster.name()).await;
    ns.wait_until_gone("Cluster", cluster.name()).await;
    addresses
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_pods_of_an_ipv6_cluster_reach_each_other() {
    let registration = json!({"kubeletExtraArgs": [{"name": "node-ip", "value": "::"}]});
    let kubeadm = json!({
        "initConfiguration": {"localAPIEndpoint": {"advertiseAddress": "::"}, "nodeRegistration": registration},
        "joinConfiguration": {"nodeRegistration": registration},
    });

    let addresses =
        addresses_that_pods_reach(&cluster("six", &["fd00:100:96::/48"], &["fd00:100:64::/108"], kubeadm)).await;

    assert!(matches!(addresses.as_slice(), [only] if only.starts_with("fd00:100:96:")), "{addresses:?}");
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn pods_of_a_dual_stack_cluster_that_ignition_bootstrapped_reach_each_other_in_both_families() {
    let (pods, services) = (["192.168.0.0/16", "fd00:100:96::/48"], ["10.128.0.0/12", "fd00:100:64::/108"]);

    let addresses = addresses_that_pods_reach(&cluster("dual", &pods, &services, json!({"format": "ignition"}))).await;

    assert!(matches!(addresses.as_slice(), [v4, v6] if v4.contains('.') && v6.contains(':')), "{addresses:?}");
}
