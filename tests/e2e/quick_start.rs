//! The README's first screen.

use kube::config::Kubeconfig;

use crate::{
    containers::{self, Footprint},
    convergence,
    support::*,
    workload::{fetch, run_server, wait_for_nodes, wait_for_output},
};

#[tokio::test]
#[ignore = "runs real nodes"]
async fn up_gives_a_working_cluster_that_scales_and_leaves_nothing_behind() {
    let home = Home::empty();
    let name = Cluster::docker("quick").name().to_owned();

    home.capdock(&["up", &name]).await;

    let workload = current_context(&home).await;
    let nodes = workload.list("Node").await;
    assert_eq!(nodes.iter().map(|node| node.is("Ready")).collect::<Vec<_>>(), [true, true]);
    only_kinds_image_has_containerd_started_for_it(nodes[0].name()).await;
    let ns = containers::namespace(&home).await;
    pods_reach_each_other_and_the_outside(&ns, &workload, &name).await;

    convergence::a_node_leaves_its_network_and_returns(&ns, &workload, &name).await;
    convergence::the_balancer_leaves_its_network_and_returns(&ns, &name).await;
    wait_for_output(&ns, &workload, "client", &fetch("greeter.default.svc.cluster.local"), "server").await;

    let management = ns.within("default");
    // Upstream's suite compares them exactly.
    for host in management.list("DevMachine").await {
        let mut keys = host["metadata"]["annotations"].as_object().unwrap().keys();
        assert!(keys.all(|key| key.starts_with("cluster.x-k8s.io/cloned-from-")), "{host:#}");
    }
    let deployment = format!("{name}-md-0");
    for workers in [2, 1] {
        management.patch("MachineDeployment", &deployment, json!({"spec": {"replicas": workers}})).await;
        wait_for_nodes(&ns, &workload, workers + 1).await;
        // One more for the load balancer.
        ns.wait_for("a container for each node", async || containers::of_cluster(&name).await.len() == workers + 2)
            .await;
    }

    a_stopped_container_is_named_with_its_remedy(&home, &ns, &workload, &name).await;

    let footprint = Footprint::of(&name).await;
    home.capdock(&["down", &name]).await;
    footprint.assert_gone().await;
    let contexts = || Kubeconfig::read_from(home.user_kubeconfig()).unwrap().contexts.into_iter().map(|it| it.name);
    assert_eq!(contexts().collect::<Vec<_>>(), ["capdock-management"]);

    let id = home.id();
    home.capdock(&["uninstall"]).await;
    assert_eq!((home.daemon_pid().await, contexts().count()), (None, 0));
    for kind in [["ps", "--all"], ["volume", "ls"], ["network", "ls"]] {
        let names = if kind[0] == "ps" { "{{.Names}} {{.Labels}}" } else { "{{.Name}} {{.Labels}}" };
        let listed = docker(&[kind[0], kind[1], "--format", names]).await;
        assert!(!listed.contains(&id), "left behind:\n{listed}");
    }
}

/// The script that starts it names a path of kind's, which the first images of capdock's own lack.
async fn only_kinds_image_has_containerd_started_for_it(node: &str) {
    let is_own_image =
        docker(&["inspect", "--format", "{{.Config.Labels}}", node]).await.contains("capdock.image-format");
    let unit = docker(&["exec", node, "systemctl", "cat", "containerd"]).await;
    assert_eq!(unit.contains("capdock-containerd"), !is_own_image, "{unit}");
}

async fn a_stopped_container_is_named_with_its_remedy(home: &Home, ns: &Namespace, workload: &Objects, cluster: &str) {
    let worker = workload.select("Node", "!node-role.kubernetes.io/control-plane").await[0].name().to_owned();
    docker(&["kill", &worker]).await;
    ns.wait_for("the cluster to be degraded", async || home.capdock(&["get", "clusters"]).await.contains("Degraded"))
        .await;
    let remedy = [format!("the container {worker} is stopped"), format!("`capdock start {cluster}`")];
    assert_says(&home.capdock(&["status"]).await, &[&remedy[0], &remedy[1]]);
}

/// The `default` namespace of the cluster that kubectl would now talk to.
pub async fn current_context(home: &Home) -> Objects {
    let kubeconfig = Kubeconfig::read_from(home.user_kubeconfig()).unwrap();
    Objects::connect(kubeconfig).await
}

async fn pods_reach_each_other_and_the_outside(ns: &Namespace, workload: &Objects, cluster: &str) {
    let node = async |selector| workload.select("Node", selector).await[0].name().to_owned();
    let control_plane = node("node-role.kubernetes.io/control-plane").await;
    let worker = node("!node-role.kubernetes.io/control-plane").await;
    let service = json!({"selector": {"app": "server"}, "ports": [{"port": 80}]});
    workload.create(&json!({"kind": "Service", "metadata": {"name": "greeter"}, "spec": service})).await;
    let (server, client) =
        tokio::join!(run_server(ns, workload, "server", &control_plane), run_server(ns, workload, "client", &worker));

    // A kubelet tries to remove each group that it sees of a pod that is not its own. On v1 it ignores `unified`.
    let list = "find /sys/fs/cgroup/kubelet* /sys/fs/cgroup/*/kubelet* -type d -name '*pod*' | grep -v /unified/";
    let groups = docker(&["exec", &worker, "sh", "-c", list]).await;
    let has_group = |pod: &Value| groups.contains(&format!("pod{}", &pod.text("/metadata/uid")[..8]));
    assert_eq!([has_group(&client), has_group(&server)], [true, false], "{groups}");

    let fetches = async |url: &str, expected: &str| {
        wait_for_output(ns, workload, "client", &fetch(url), expected).await;
    };
    fetches(server.text("/status/podIP"), "server").await;
    fetches("greeter.default.svc.cluster.local", "server").await;
    // Only Docker's resolver knows this name, and the load balancer has no route to pods.
    fetches(&format!("{cluster}-lb:8404/stats"), "HAProxy").await;
}
