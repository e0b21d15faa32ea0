//! A CI job with a kind cluster, and the daemon on the host.

use std::time::Duration;

use crate::containers;
use crate::kind_cluster::Kind;
use crate::support::*;
use crate::workload::{pause_image, perl_pod};

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_job_that_was_written_for_clusterctl_runs_on_kind() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[]).await;

    let said = kind.sh("capdock init --infrastructure docker 2>&1").await;
    assert!(said.contains(&format!("context \"kind-{}\"", kind.name())), "{said}");
    let cluster = kind.create_workload_cluster().await;

    assert_eq!(kind.kubectl_in_a_pod("dns", "none", &["get", "--raw=/healthz"]).await, "ok");
    kind.assert_a_pod_can_use_the_kubeconfig_of(&cluster).await;
    kinds_commands_work_on(&kind, &cluster).await;
    kind.delete_workload_cluster(&cluster).await;
    an_extension_is_reached_through_its_service(&home, &kind).await;

    kind.delete().await;
    wait_for_the_daemon_to_exit(&home).await;
    kind.sh("capdock uninstall").await;
    assert!(!home.path().exists());
}

/// Passes each connection to port 9443 on to the address that it is given.
const FORWARDER: &str = r"
    use IO::Socket::IP;
    my $server = IO::Socket::IP->new(LocalPort => 9443, Listen => 9) or die $@;
    while (my $near = $server->accept) {
        next if fork;
        my $far = IO::Socket::IP->new($ARGV[0]) or die $@;
        my ($from, $to) = fork ? ($near, $far) : ($far, $near);
        while (sysread $from, my $data, 65536) { print $to $data }
        $to->shutdown(1);
        exit;
    }";

/// The Service's pod only relays to an extension of this process.
async fn an_extension_is_reached_through_its_service(home: &Home, kind: &Kind) {
    let ns = containers::namespace(home).await;
    let format = "{{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}";
    let gateway = docker(&["inspect", "--format", format, &format!("{}-control-plane", kind.name())]).await;
    let extension = Extension::for_containers(gateway.trim(), &format!("hooks.{}.svc", ns.name()));
    let image = pause_image(&format!("{}-control-plane", kind.name())).await;
    let metadata = json!({"name": "hooks", "labels": {"app": "hooks"}});
    let spec = perl_pod(&image, &[FORWARDER, &extension.address().to_string()]);
    let pod = json!({"kind": "Pod", "metadata": metadata, "spec": spec});
    ns.wait_for("the namespace's account", async || ns.find("ServiceAccount", "default").await).await;
    ns.create(&pod).await;
    let spec = json!({"selector": {"app": "hooks"}, "ports": [{"port": 443, "targetPort": 9443}]});
    ns.create(&json!({"kind": "Service", "metadata": metadata, "spec": spec})).await;

    let service = json!({"namespace": ns.name(), "name": "hooks", "path": "/base"});
    let behind_it = json!({"spec": {"clientConfig": {"url": null, "service": service}}});
    extension.pass("BeforeClusterCreate").register_with(&[&ns], behind_it).await;

    let config = ns.wait_for_condition("ExtensionConfig", extension.name(), "Discovered").await;
    assert_eq!(config.text("/status/handlers/0/name"), extension.handler("BeforeClusterCreate"));
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_an_apply_straight_after_a_first_init_on_kind_always_succeeds() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[]).await;
    let objects = kind.objects("default").await;
    kind.sh("capdock generate cluster first --flavor in-memory >first.yaml").await;

    for round in 1..=std::env::var("CAPDOCK_TEST_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap()) {
        assert_eq!(objects.list("CustomResourceDefinition").await, [Value::Null; 0], "round {round}");

        kind.sh("capdock init --infrastructure docker && kubectl apply -f first.yaml").await;

        // A webhook's work, and no controller's.
        let plane = objects.get("KubeadmControlPlane", "first-control-plane").await;
        assert!(plane["spec"]["rollout"]["strategy"].is_object(), "round {round}");
        kind.sh("capdock uninstall --force").await;
        eprintln!("round {round} succeeded");
    }
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_home_outlasts_a_stopped_kind_node_and_moves_on_to_a_new_cluster_of_the_name() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[]).await;
    kind.sh("capdock init --infrastructure docker").await;
    let (cluster, objects) = (Cluster::docker("orphan"), kind.objects("default").await);
    // The Cluster and its DockerCluster, which are enough for a load balancer.
    objects.apply_all(&cluster.objects()[..2]).await;
    kind.sh(&format!("kubectl wait --for=condition=Ready --timeout=5m dockercluster/{}", cluster.name())).await;

    let (daemon, node) = (home.daemon_pid().await, format!("{}-control-plane", kind.name()));
    kind.sh(&format!("docker kill {node} && docker start {node}")).await;
    kind.sh("until kubectl get --raw=/readyz; do sleep 1; done").await;
    assert_eq!(home.daemon_pid().await, daemon);

    kind.delete().await;
    wait_for_the_daemon_to_exit(&home).await;
    assert!(kind.try_sh("capdock get clusters").await.failure().contains("if its cluster was deleted"));
    kind.start().await;
    let said = kind.sh("capdock init 2>&1").await;
    assert!(said.contains(&format!("{}-lb. `capdock prune`", cluster.name())), "{said}");

    kind.delete().await;
    assert!(kind.try_sh("capdock uninstall").await.failure().contains(cluster.name()));
    kind.sh("capdock uninstall --force").await;
    assert_eq!(containers::of_cluster(cluster.name()).await, [""; 0]);
}

async fn kinds_commands_work_on(kind: &Kind, cluster: &str) {
    assert!(kind.sh("kind get clusters").await.lines().any(|listed| listed == cluster));

    let node = kind.sh("kubectl get machines --output jsonpath={.items[0].status.nodeRef.name}").await;
    assert_eq!(kind.sh(&format!("kind get nodes --name {cluster} | sort")).await, format!("{node}\n{cluster}-lb"));

    kind.sh(&format!("kind get kubeconfig --name {cluster} >workload")).await;
    assert_eq!(kind.sh("kubectl --kubeconfig workload get nodes --output name").await, format!("node/{node}"));

    let image = format!("{cluster}:loaded");
    kind.sh(&format!("tar -c kind.yaml | docker import - {image}")).await;
    let loaded = kind.try_sh(&format!("kind load docker-image --name {cluster} {image}")).await;
    docker(&["rmi", &image]).await;
    loaded.success();
    assert!(docker(&["exec", &node, "ctr", "--namespace=k8s.io", "images", "list", "--quiet"]).await.contains(&image));
}

/// With no API there is no namespace to wait in.
async fn wait_for_the_daemon_to_exit(home: &Home) {
    let exit = async {
        while home.daemon_pid().await.is_some() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let exited = tokio::time::timeout(containers::PATIENCE, exit).await;
    assert!(exited.is_ok(), "the daemon outlives its cluster:\n{}", home.daemon_log());
}
