//! What the last release stored, opened by this build.

use crate::containers::{self, Footprint};
use crate::quick_start::current_context;
use crate::support::*;
use crate::workload::wait_for_nodes;

/// `make e2e` builds it from the project's history.
fn released() -> String {
    std::env::var("CAPDOCK_TEST_RELEASED").expect("CAPDOCK_TEST_RELEASED names the released binary")
}

/// The name and the provider ID of each Machine that runs.
async fn machines(api: &Objects) -> Vec<[String; 2]> {
    let running = api.list("Machine").await.into_iter().filter(|it| it.phase() == "Running" && !it.is_deleting());
    running.map(|it| [it.name().to_owned(), it.text("/spec/providerID").to_owned()]).collect()
}

async fn container_ids(cluster: &str) -> String {
    docker(&["ps", "--quiet", "--filter", &format!("label=io.x-k8s.kind.cluster={cluster}")]).await
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_home_its_clusters_a_snapshot_and_a_move_directory_of_the_last_release_open_with_no_machine_replaced() {
    let (home, binary, real) = (Home::empty(), released(), Cluster::docker("released"));
    let (name, directory) = (real.name(), home.scratch("saved").display().to_string());
    let old = async |args: &[&str]| home.run_build(&binary, args).await;
    old(&["up", name, "--workers", "0"]).await;
    old(&["snapshot", "save", name, "first"]).await;
    let ns = containers::namespace(&home).await;
    let plain = Cluster::in_memory("plain").workers(1);
    let managed = Cluster::in_memory("managed").of_class(&Class::in_memory("class")).workers(1).pool(1);
    tokio::join!(ns.create_running(&plain), ns.create_running(&managed));
    old(&["move", "-n", ns.name(), "--to-directory", &directory]).await;
    old(&["stop", "plain", "-n", ns.name()]).await;
    let default = ns.within("default");
    let (real_machines, containers) = (machines(&default).await, container_ids(name).await);
    assert_eq!(real_machines.len(), 1);
    let simulation_is_untouched = async || {
        for cluster in [&plain, &managed] {
            ns.wait_for_condition("Cluster", cluster.name(), "Available").await;
            ns.wait_for_machines(cluster, cluster.size()).await;
        }
        ns.goes_quiet().await;
        for (cluster, history) in [&plain, &managed].map(|cluster| (cluster, ns.history(cluster))) {
            assert_eq!((history.of("machine-created").len(), history.of("init-started").len()), (cluster.size(), 1));
        }
    };

    // The first command of this build takes the home over.
    home.capdock(&["start", "plain", "-n", ns.name()]).await;
    home.capdock(&["up", name]).await;
    let manifest = home.scratch("flavour.yaml").display().to_string();
    home.capdock(&["generate", "cluster", name, "--workers", "0", "--write-to", &manifest]).await;
    home.capdock(&["up", "-f", &manifest]).await;
    simulation_is_untouched().await;
    assert_eq!((&machines(&default).await, container_ids(name).await), (&real_machines, containers));
    // That takes two passes, and `up` waits for neither, since the cluster is ready already.
    let is_migrated = async || default.get("DockerCluster", name).await.annotation("capdock/cluster-id").is_none();
    ns.wait_for("the cluster's ID to leave its old place", is_migrated).await;
    assert_eq!(home.capdock(&["prune", "-o", "json"]).await.matches(name).count(), 0);

    ns.pause(&["plain", "managed"]).await;
    ns.delete_as_clusterctl(ns.everything().await.iter().rev()).await;
    home.capdock(&["move", "-n", ns.name(), "--from-directory", &directory]).await;
    simulation_is_untouched().await;

    let workload = current_context(&home).await;
    workload.create(&json!({"kind": "Namespace", "metadata": {"name": "later"}})).await;
    home.capdock(&["snapshot", "restore", name, "first"]).await;
    home.capdock(&["up", name]).await;
    wait_for_nodes(&ns, &workload, 1).await;
    assert_eq!((machines(&default).await, workload.find("Namespace", "later").await), (real_machines, None));

    let footprint = Footprint::of(name).await;
    home.capdock(&["snapshot", "delete", name, "first"]).await;
    home.capdock(&["down", name]).await;
    footprint.assert_gone().await;
    assert!(!std::fs::read_to_string(home.user_kubeconfig()).unwrap().contains(name));
}
