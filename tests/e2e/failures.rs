//! Bootstraps that fail or are interrupted.

use crate::{containers, support::*};

fn with_pre_kubeadm_commands(cluster: Cluster, commands: &[&str]) -> Cluster {
    cluster.with("KubeadmControlPlane", json!({"spec": {"kubeadmConfigSpec": {"preKubeadmCommands": commands}}}))
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn up_ends_with_the_command_that_failed_and_its_output() {
    let home = Home::shared().await;
    let command = "echo no $((6 * 7)) here >&2; exit 3";
    let cluster = with_pre_kubeadm_commands(Cluster::docker("typo"), &[command]);
    let manifest = home.scratch("typo.yaml");
    let documents: Vec<_> = cluster.objects().iter().map(Value::to_string).collect();
    std::fs::write(&manifest, documents.join("\n---\n")).unwrap();

    let explanation = home.run(&["up", "-f", manifest.to_str().unwrap()]).await.failure();

    assert!(explanation.contains(command) && explanation.contains("no 42 here"), "{explanation}");
    home.capdock(&["down", cluster.name()]).await;
    assert_eq!(containers::of_cluster(cluster.name()).await, [""; 0]);
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn up_names_the_image_that_a_version_lacks_and_the_versions_that_work() {
    let home = Home::shared().await;
    let cluster = Cluster::docker("unreleased");

    let explanation = home.run(&["up", cluster.name(), "--kubernetes-version", "v1.34.999"]).await.failure();

    assert!(explanation.contains("kindest/node:v1.34.999"), "{explanation}");
    assert_eq!(containers::of_cluster(cluster.name()).await, [""; 0]);
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_first_node_that_fails_is_replaced_and_its_successor_bootstraps_once_though_the_daemon_is_killed() {
    let home = Home::shared().await;
    let ns = containers::namespace(&home).await;
    // Each node waits for the test to say how it fares.
    let commands =
        ["echo run >>/var/runs", "until [ -s /var/verdict ]; do sleep 0.1; done", "grep -q pass /var/verdict"];
    let cluster = with_pre_kubeadm_commands(Cluster::docker("retry"), &commands);
    let decide = async |node: &str, verdict: &str| {
        docker(&["exec", node, "sh", "-c", &format!("echo {verdict} >/var/verdict")]).await;
    };
    ns.apply_all(&cluster.objects()).await;

    let first = bootstrapping_node(&ns, &cluster, "").await;
    decide(&first, "fail").await;
    let second = bootstrapping_node(&ns, &cluster, &first).await;
    assert!(!containers::of_cluster(cluster.name()).await.contains(&first));

    home.kill_daemon().await;
    decide(&second, "pass").await;
    ns.wait_for("kubeadm to run with no daemon", async || {
        containers::read(&second, "/etc/kubernetes/admin.conf").await
    })
    .await;
    home.start_daemon().await;

    ns.wait_for_condition("Cluster", cluster.name(), "Available").await;
    let machines = ns.wait_for_machines(&cluster, 1).await;
    assert_eq!(containers::of_machine(&machines[0]), second);
    assert_eq!(containers::read(&second, "/var/runs").await.unwrap(), "run\n");

    assert_logs_tell_of(&ns, &cluster, &first, &second).await;

    ns.delete("Cluster", cluster.name()).await;
    ns.wait_until_gone("Cluster", cluster.name()).await;
}

/// With the node running, and then with it dead.
async fn assert_logs_tell_of(ns: &Namespace, cluster: &Cluster, failed: &str, node: &str) {
    let of_node = |file: &str| format!("containers/{node}/{file}");
    let key = containers::read(node, "/etc/kubernetes/pki/ca.key").await.unwrap();
    docker(&["exec", node, "sh", "-c", "systemd-cat cat /etc/kubernetes/pki/ca.key; journalctl --sync"]).await;

    let running = Bundle::save(ns, cluster.name()).await;
    assert!(running.file(&of_node("journal.log")).contains("kubelet"));
    assert!(running.file(&format!("workload/nodes/{node}.yaml")).contains("kubeletVersion"));
    assert!(running.file(&format!("failures/{}.{failed}", ns.name())).contains("grep -q pass"));
    assert!(running.file(&format!("containers/{}-lb/state.yaml", cluster.name())).contains("running"));
    running.assert_free_of(key.lines().nth(1).unwrap());

    docker(&["kill", node]).await;
    let dead = Bundle::save(ns, cluster.name()).await;
    for bundle in [&running, &dead] {
        assert!(bundle.file(&of_node("bootstrap.log")).contains("control-plane has initialized"));
        assert!(bundle.file(&of_node("pods/kube-system_etcd-")).contains("ready to serve"));
    }
    let summary = dead.file("summary.txt");
    assert!(summary.contains("the node is not running") && summary.contains("the cluster's API"), "{summary}");
}

/// Waits for a node, other than `besides`, to have begun its bootstrap.
async fn bootstrapping_node(ns: &Namespace, cluster: &Cluster, besides: &str) -> String {
    ns.wait_for("a node to begin its bootstrap", async || {
        let mut nodes = containers::of_cluster(cluster.name()).await.into_iter();
        let node = nodes.find(|name| name != besides && !name.ends_with("-lb"))?;
        containers::read(&node, "/var/runs").await.map(|_| node)
    })
    .await
}
