//! What capdock has set up comes back when a container loses it.

use crate::{containers, support::*};

const CONDITION: &str = "PodNetworkReady";
const CNI_CONFIG: &str = "/etc/cni/net.d/10-capdock.conflist";

/// Takes the worker off its network twice. It comes back at another address, and then as the condition advises.
pub async fn a_node_leaves_its_network_and_returns(ns: &Namespace, workload: &Objects, cluster: &str) {
    let node = async |selector| workload.select("Node", selector).await.remove(0);
    let control_plane = node("node-role.kubernetes.io/control-plane").await;
    let worker = node("!node-role.kubernetes.io/control-plane").await;
    let (name, network) = (worker.name(), network(ns));
    let (pinned, config) = (address(name).await, containers::read(name, CNI_CONFIG).await.unwrap());
    let management = ns.within("default");
    let kind = management.get("Cluster", cluster).await.text("/spec/infrastructureRef/kind").to_owned();
    let infra_cluster = async || management.get(&kind, cluster).await;

    docker(&["network", "disconnect", &network, name]).await;
    docker(&["exec", name, "sh", "-c", &format!("rm {CNI_CONFIG} && iptables -w -t nat -F CAPDOCK-PODS")]).await;
    let advice = format!("docker network connect --ip {pinned} ");
    ns.wait_for("the condition to tell of it", async || {
        let infra_cluster = infra_cluster().await;
        infra_cluster.is_false(CONDITION) && infra_cluster["status"].to_string().contains(&advice)
    })
    .await;

    docker(&["network", "connect", &network, name]).await;
    assert_ne!(address(name).await, pinned);
    wait_for_routes(ns, &control_plane, &worker).await;
    ns.wait_for("the pod network", async || infra_cluster().await.is(CONDITION)).await;
    assert_eq!(containers::read(name, CNI_CONFIG).await.unwrap(), config);
    assert!(docker(&["exec", name, "iptables", "-w", "-t", "nat", "-S", "CAPDOCK-PODS"]).await.contains("MASQUERADE"));

    docker(&["network", "disconnect", &network, name]).await;
    docker(&["network", "connect", "--ip", &pinned, &network, name]).await;
    wait_for_routes(ns, &control_plane, &worker).await;
}

pub async fn the_balancer_leaves_its_network_and_returns(ns: &Namespace, cluster: &str) {
    let (balancer, network) = (format!("{cluster}-lb"), network(ns));
    let endpoint = address(&balancer).await;

    docker(&["network", "disconnect", &network, &balancer]).await;
    docker(&["network", "connect", &network, &balancer]).await;

    ns.wait_for("the load balancer to be back at the endpoint", async || {
        docker(&["network", "inspect", "--format", "{{json .Containers}}", &network])
            .await
            .contains(&format!("\"{endpoint}/"))
    })
    .await;
}

/// The node restarts without its entry for the registry, which meanwhile leaves the network.
pub async fn a_node_restarts_without_its_registry(ns: &Namespace, node: &str, registry: &str, host: &str) {
    let (entry, network) = (format!("/etc/containerd/certs.d/{host}/hosts.toml"), network(ns));

    docker(&["exec", node, "rm", &entry]).await;
    docker(&["network", "disconnect", &network, registry]).await;
    docker(&["restart", "--timeout=0", node]).await;

    ns.wait_for("the registry to be on the network", async || {
        docker(&["inspect", "--format", "{{json .NetworkSettings.Networks}}", registry]).await.contains(&network)
    })
    .await;
    // Not before the node has booted, which a command can upset.
    ns.wait_for("the node to boot", async || docker(&["top", node]).await.contains("containerd")).await;
    ns.wait_for("the registry's entry", async || containers::read(node, &entry).await).await;
}

async fn wait_for_routes(ns: &Namespace, one: &Value, other: &Value) {
    for (from, to) in [(one, other), (other, one)] {
        let route = format!("{} via {} ", to.text("/spec/podCIDR"), address(to.name()).await);
        let what = format!("the route {route} in {}", from.name());
        ns.wait_for(&what, async || docker(&["exec", from.name(), "ip", "route"]).await.contains(&route)).await;
    }
}

fn network(ns: &Namespace) -> String {
    ns.home().settings()["network"].as_str().unwrap().to_owned()
}

async fn address(container: &str) -> String {
    docker(&["inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", container]).await
}
