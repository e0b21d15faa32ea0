//! A cluster outlives its host's reboot, and a stop.
//!
//! The engine cannot be restarted under other tests. So the containers are killed, and started as their restart
//! policies would have them started.

use crate::{
    containers::{self, Footprint},
    quick_start::current_context,
    support::*,
    workload::{fetch, run_server, wait_for_output},
};

const SIZE: usize = 4;

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_cluster_comes_back_from_a_reboot_with_no_daemon_and_from_a_stop() {
    let home = Home::empty();
    let cluster = Cluster::docker("boot");
    let name = cluster.name();
    home.capdock(&["up", name, "--control-planes", "3"]).await;
    let ns = containers::namespace(&home).await;
    let (management, workload) = (ns.within("default"), current_context(&home).await);
    let machines = management.list("Machine").await;
    let (server, client) = furnish(&ns, &workload, name, &machines).await;

    reboot(&ns, name, &server).await;

    assert_eq!(home.daemon_pid().await, None);
    wait_until_it_works(&ns, &workload, name).await;
    home.start_daemon().await;
    assert_same_machines(&ns, name, &machines).await;

    home.capdock(&["stop", name]).await;
    let running = format!("label=io.x-k8s.kind.cluster={name}");
    assert_eq!(docker(&["ps", "--quiet", "--filter", &running]).await, "");
    assert!(home.capdock(&["get", "machines"]).await.lines().any(|it| it.contains(&client) && it.contains("Stopped")));

    home.capdock(&["start", name]).await;
    wait_until_it_works(&ns, &workload, name).await;
    assert_same_machines(&ns, name, &machines).await;

    let footprint = Footprint::of(name).await;
    home.capdock(&["stop", name]).await;
    home.capdock(&["down", name]).await;
    footprint.assert_gone().await;
}

/// Adds a health check, some data, and pods on two nodes. Returns the containers of the server and of its client.
async fn furnish(ns: &Namespace, workload: &Objects, name: &str, machines: &[Value]) -> (String, String) {
    let unready = ["Unknown", "False"].map(|status| json!({"type": "Ready", "status": status, "timeoutSeconds": 30}));
    let check = json!({
        "clusterName": name,
        "selector": {"matchLabels": {"cluster.x-k8s.io/cluster-name": name}},
        "checks": {"unhealthyNodeConditions": unready},
    });
    ns.within("default").apply(&json!({"kind": "MachineHealthCheck", "metadata": {"name": name}, "spec": check})).await;

    workload.create(&json!({"kind": "ConfigMap", "metadata": {"name": "diary"}, "data": {"entry": "before"}})).await;
    let service = json!({"selector": {"app": "server"}, "ports": [{"port": 80}]});
    workload.create(&json!({"kind": "Service", "metadata": {"name": "greeter"}, "spec": service})).await;
    let [server, client] = [true, false].map(|wanted| {
        let found = machines.iter().find(|it| it.label("cluster.x-k8s.io/control-plane").is_some() == wanted);
        containers::of_machine(found.unwrap()).to_owned()
    });
    tokio::join!(run_server(ns, workload, "server", &server), run_server(ns, workload, "client", &client));
    (server, client)
}

/// `first` goes down while the daemon still looks on, as can happen when a host shuts down.
async fn reboot(ns: &Namespace, name: &str, first: &str) {
    let home = ns.home();
    let network = format!("capdock-{}", home.id());
    // The newest first: the worker, the control plane, the load balancer, and last the management API's etcd.
    let all = docker(&["ps", "--filter", &format!("network={network}"), "--format", "{{.Names}}"]).await;
    // Only the daemon needs the relay, and starts it.
    let (relay, all): (Vec<_>, Vec<_>) = all.lines().partition(|name| name.ends_with("-relay"));
    assert_eq!(all.len(), SIZE + 4, "{all:?}");
    let policies = docker(&[&["inspect", "--format", "{{.HostConfig.RestartPolicy.Name}}"], &all[..]].concat()).await;
    assert!(policies.lines().all(|policy| policy == "unless-stopped"), "{all:?}\n{policies}");

    docker(&["kill", first]).await;
    let management = ns.within("default");
    ns.wait_for("the daemon to see the loss", async || management.get("Machine", first).await.is_false("Ready")).await;
    home.kill_daemon().await;
    let rest: Vec<_> = all.iter().copied().filter(|container| *container != first).collect();
    docker(&[&["kill"], &rest[..], &relay[..]].concat()).await;

    // Someone else's container starts sooner, and would take the first address that is free.
    let (squatter, image) = (format!("{name}-squatter"), docker(&["inspect", "--format", "{{.Image}}", first]).await);
    let flags = ["--detach", "--rm", "--name", &squatter, "--network", &network, "--entrypoint", "sleep"];
    docker(&[&["run"], &flags[..], &[&image, "300"]].concat()).await;
    docker(&[&["start"], &all[..]].concat()).await;
    docker(&["rm", "--force", &squatter]).await;
}

/// `workload` still dials the port, and holds the credentials, that `up` wrote.
async fn wait_until_it_works(ns: &Namespace, workload: &Objects, name: &str) {
    let read = async || workload.api("ConfigMap").get("diary").await.ok();
    assert_eq!(ns.wait_for("the cluster's API", read).await.data["data"]["entry"], "before");
    // This takes CoreDNS, kube-proxy's rules, and the routes between two nodes.
    wait_for_output(ns, workload, "client", &fetch("greeter.default.svc.cluster.local"), "server").await;
    // Only Docker's resolver knows this name.
    let servers = fetch(&format!("{name}-lb:8404/stats;csv")) + &format!(" | grep -c '^kube-apiservers,{name}.*,UP,'");
    wait_for_output(ns, workload, "client", &servers, "3").await;
}

async fn assert_same_machines(ns: &Namespace, name: &str, before: &[Value]) {
    let management = ns.within("default");
    ns.wait_for("every Machine to be judged healthy", async || {
        let check = management.get("MachineHealthCheck", name).await;
        // At least one was not Ready when last seen, so none of this dates from before the outage.
        let are_ready = management.list("Machine").await.iter().all(|machine| machine.is("Ready"));
        let is_awake = management.get("Cluster", name).await.annotation("capdock/power").is_none();
        are_ready && is_awake && check.is("RemediationAllowed") && check["status"]["currentHealthy"] == SIZE
    })
    .await;
    let identities = |machines: &[Value]| -> Vec<_> {
        machines.iter().map(|machine| (machine.uid().to_owned(), machine.is_deleting())).collect()
    };
    assert_eq!(identities(&management.list("Machine").await), identities(before));
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_cluster_on_a_network_that_allows_no_pinning_starts_at_its_old_addresses() {
    let cluster = Cluster::docker("adrift");
    let (name, network) = (cluster.name(), ForeignNetwork::create(cluster.name()).await);
    let home = Home::private(&["--network", name]).await;
    let image = docker(&["inspect", "--format", "{{.Image}}", &format!("capdock-{}-etcd", home.id())]).await;
    // It leaves a gap below the cluster's addresses, which the engine would fill first.
    let flags = ["--detach", "--rm", "--network", &network.0, "--entrypoint", "sleep"];
    let neighbour = docker(&[&["run"], &flags[..], &[&image, "300"]].concat()).await;
    home.capdock(&["up", name, "--workers", "0"]).await;
    docker(&["rm", "--force", &neighbour]).await;
    let members = containers::of_cluster(name).await;
    let addresses = async || {
        let format = ["inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"];
        docker(&format.into_iter().chain(members.iter().map(String::as_str)).collect::<Vec<_>>()).await
    };
    let before = addresses().await;

    home.capdock(&["stop", name]).await;
    home.capdock(&["start", name]).await;

    assert_eq!(addresses().await, before);
    assert_eq!(current_context(&home).await.list("Node").await.len(), 1);
}

/// Like kind's, it has no subnet of its own choosing. Dropping it removes it.
struct ForeignNetwork(String);

impl ForeignNetwork {
    async fn create(name: &str) -> Self {
        docker(&["network", "create", name]).await;
        Self(name.to_owned())
    }
}

impl Drop for ForeignNetwork {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["network", "rm", &self.0]).output();
    }
}
