//! Setting up a home, the daemon's life, and taking it all away again.

use std::net::TcpListener;
use std::process::Stdio;

use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::*;

const SYSTEM: &str = "capdock-system";

/// The ID of each container of the embedded API, and the names of the home's volumes and networks.
async fn in_docker(id: &str) -> Vec<String> {
    let filter = format!("name={id}");
    let lists = [["container", "ls", "-aq"], ["volume", "ls", "-q"], ["network", "ls", "-q"]];
    let lists = join_all(lists.map(async |list| docker(&[&list[..], &["--filter", &filter]].concat()).await)).await;
    lists.iter().flat_map(|list| list.lines()).map(str::to_owned).collect()
}

fn container(home: &Home, program: &str) -> String {
    format!("capdock-{}-{program}", home.id())
}

fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Starts the binary, and returns once it has reported `step`, or has ended without.
async fn start_until(home: &Home, args: &[&str], step: &str) -> Child {
    let mut child = home.command(args).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    while lines.next_line().await.unwrap().is_some_and(|line| !line.contains(step)) {}
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    child
}

/// Makes one attempt each, since the webhooks must work from the first.
async fn assert_webhooks_answer(ns: &Namespace) {
    let deployment = |version| Cluster::in_memory("probe").version(version).objects().pop().unwrap();

    let refusal = ns.try_create(&deployment("latest")).await.unwrap_err().to_string();
    assert!(refusal.contains("denied the request"), "{refusal}");

    let admitted = ns.apply(&deployment("v1.34.3")).await;
    assert_eq!(admitted.label("cluster.x-k8s.io/cluster-name"), Some("probe"));
}

async fn assert_uninstall_leaves_nothing(home: &Home, flags: &[&str]) {
    let id = home.id();

    home.capdock(&[&["uninstall"], flags].concat()).await;

    assert_eq!(in_docker(&id).await, [""; 0]);
    assert!(!home.path().exists());
}

fn config_map(name: &str) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": name}})
}

#[tokio::test]
async fn repeating_init_restarts_and_rewrites_nothing() {
    let ns = Namespace::shared().await;
    let home = ns.home();
    let state = async || {
        let crd = ns.get("CustomResourceDefinition", "machines.cluster.x-k8s.io").await;
        let hooks = ns.get("ValidatingWebhookConfiguration", "capdock").await;
        let versions = [crd, hooks].map(|object| object["metadata"]["resourceVersion"].clone());
        (home.daemon_pid().await, in_docker(&home.id()).await, home.settings(), versions)
    };
    let before = state().await;

    home.capdock(&["init", "--embedded"]).await;

    assert_eq!(state().await, before);
}

#[tokio::test]
async fn nothing_listens_on_a_public_interface() {
    let home = Home::shared().await;
    let network = home.settings().text("/network").to_owned();
    let gateway = docker(&["network", "inspect", &network, "--format", "{{(index .IPAM.Config 0).Gateway}}"]).await;

    let published = docker(&["port", &container(&home, "apiserver")]).await;

    assert_eq!(published, format!("6443/tcp -> 127.0.0.1:{}", home.settings()["api"]["port"]));
    let listens_on = |address: &str| home.daemon_log().contains(&format!("serves webhooks on {address}:"));
    assert!(listens_on(&gateway) || listens_on("127.0.0.1"), "{}", home.daemon_log());
}

#[tokio::test]
async fn a_home_refuses_to_abandon_its_api_or_its_network() {
    let home = Home::shared().await;
    let kubeconfig = home.path().join("kubeconfig");

    for flags in [["--kubeconfig", kubeconfig.to_str().unwrap()], ["--network", "elsewhere"]] {
        let complaint = home.run(&[&["init"], &flags[..]].concat()).await.failure();
        assert!(complaint.contains("already uses") && complaint.contains("capdock uninstall"), "{complaint}");
    }
}

#[tokio::test]
async fn an_init_killed_at_each_step_is_finished_by_inits_that_run_at_once() {
    let home = Home::empty();
    for step in ["Starting the management API", "Installing", "Starting the daemon", "Checking"] {
        start_until(&home, &["init", "--embedded"], step).await.kill().await.unwrap();
    }

    join_all([(); 4].map(|()| home.capdock(&["init", "--embedded"]))).await;

    assert_webhooks_answer(&home.namespace().await).await;
    assert_eq!(in_docker(&home.id()).await.len(), 5, "three containers, a volume and a network");
    assert_uninstall_leaves_nothing(&home, &[]).await;
}

#[tokio::test]
async fn uninstall_undoes_half_an_init() {
    let home = Home::empty();
    start_until(&home, &["init", "--embedded"], "Installing").await.kill().await.unwrap();

    assert_uninstall_leaves_nothing(&home, &[]).await;

    home.capdock(&["uninstall"]).await;
}

#[tokio::test]
async fn with_the_daemon_killed_reads_finalizer_edits_and_garbage_collection_work_and_its_successor_leads_at_once() {
    let home = Home::private(&[]).await;
    let ns = home.namespace().await;
    assert_webhooks_answer(&ns).await;
    let owner = ns.create(&config_map("owner")).await;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid()});
    let metadata = json!({"finalizers": ["example.com/hold"], "ownerReferences": [reference]});
    ns.apply(&Cluster::in_memory("owned").with("Cluster", json!({"metadata": metadata})).objects()[0]).await;
    ns.wait_for("a leader", async || home.daemon_log().contains("leading")).await;
    let first = home.daemon_pid().await;

    home.kill_daemon().await;

    assert_eq!(home.daemon_pid().await, None);
    assert!(home.capdock(&["get", "clusters", "-n", ns.name()]).await.contains("owned"));
    ns.delete("ConfigMap", "owner").await;
    ns.wait_until("Cluster", "owned", "the collector deletes it", Value::is_deleting).await;
    ns.patch("Cluster", "owned", json!({"metadata": {"finalizers": null}})).await;
    ns.wait_until_gone("Cluster", "owned").await;

    home.start_daemon().await;

    assert!(home.daemon_pid().await.is_some_and(|second| Some(second) != first));
    ns.wait_for("a second leader", async || home.daemon_log().matches("leading").count() == 2).await;
    assert!(!home.daemon_log().contains("give up the lease"));
}

#[tokio::test]
async fn commands_start_stopped_containers_and_replace_removed_ones_and_lose_no_object() {
    let home = Home::private(&[]).await;
    let ns = home.namespace().await;
    ns.create(&config_map("keepsake")).await;
    let kubeconfig = home.capdock(&["get", "kubeconfig", "--management"]).await;
    let containers = ["etcd", "apiserver", "controller-manager"].map(|program| container(&home, program));
    let containers = containers.each_ref().map(String::as_str);

    for harm in [&["kill"][..], &["rm", "--force"]] {
        docker(&[harm, &containers].concat()).await;

        home.capdock(&["get", "clusters"]).await;

        assert!(Objects::new(home.client().await, ns.name()).find("ConfigMap", "keepsake").await.is_some());
        let states = docker(&[&["inspect", "--format", "{{.State.Status}}"][..], &containers].concat()).await;
        assert_eq!(states, "running\nrunning\nrunning", "after docker {harm:?}");
    }
    assert_eq!(home.capdock(&["get", "kubeconfig", "--management"]).await, kubeconfig);
}

#[tokio::test]
async fn a_daemon_that_cannot_start_or_be_reached_says_why() {
    let home = Home::private(&[]).await;
    let ns = home.namespace().await;
    let hooks = ns.get("ValidatingWebhookConfiguration", "capdock").await;
    let url: http::Uri = hooks.text("/webhooks/0/clientConfig/url").parse().unwrap();
    let host = url.host().unwrap().replace("host.docker.internal", "127.0.0.1");
    home.capdock(&["daemon", "stop"]).await;

    let _squatter = TcpListener::bind((host, url.port_u16().unwrap())).unwrap();
    let complaint = home.run(&["daemon", "start"]).await.failure();
    assert!(complaint.contains("another program has taken"), "{complaint}");

    home.capdock(&["init"]).await;
    assert_webhooks_answer(&ns).await;

    // To the API server, a frozen daemon is what a firewall is: silence.
    let pid = home.daemon_pid().await.unwrap();
    signal(pid, Signal::STOP);
    let complaint = home.run(&["init"]).await.failure();
    signal(pid, Signal::CONT);
    assert!(complaint.contains("firewall") && complaint.contains(&home.settings()["webhookPort"].to_string()));
}

#[tokio::test]
async fn run_is_the_only_daemon_until_sigterm_and_then_gives_up_its_lease() {
    let home = Home::empty();
    let mut daemon = start_until(&home, &["run", "--embedded", "--concurrency", "2"], "The daemon is running").await;
    let ns = home.namespace().await;
    let holder =
        async || Some(ns.within(SYSTEM).find("Lease", "capdock").await?.text("/spec/holderIdentity").to_owned());
    assert_webhooks_answer(&ns).await;
    ns.wait_for("the lease", async || holder().await == Some(home.id())).await;
    let pid = home.daemon_pid().await.unwrap();
    assert_eq!(Some(pid.unsigned_abs()), daemon.id());
    assert!(home.run(&["run"]).await.failure().contains("already"));

    signal(pid, Signal::TERM);

    assert!(daemon.wait().await.unwrap().success());
    assert_eq!(holder().await.as_deref(), Some(""));
    home.start_daemon().await;
    assert_eq!(home.settings()["concurrency"], 2);

    // No command could find this daemon any more.
    std::fs::remove_file(home.path().join("daemon.lock")).unwrap();
    ns.wait_for("the daemon to exit", async || home.daemon_log().contains("has been removed")).await;
}

#[tokio::test]
async fn uninstall_spares_clusters_unless_forced_and_then_needs_neither_daemon_nor_api() {
    let home = Home::private(&[]).await;
    let ns = home.namespace().await;
    let cluster = Cluster::docker("forced");
    // The Cluster and its DockerCluster, which are enough for a load balancer.
    ns.apply_all(&cluster.objects()[..2]).await;
    ns.wait_for_condition("DockerCluster", cluster.name(), "Ready").await;
    let cluster_containers = async || docker(&["ps", "-aq", "--filter", &format!("name={}", cluster.name())]).await;

    assert!(home.run(&["uninstall"]).await.failure().contains(cluster.name()));
    home.kill_daemon().await;
    docker(&["rm", "--force", &container(&home, "apiserver")]).await;
    assert!(home.run(&["uninstall"]).await.failure().contains(cluster.name()));
    assert_ne!(cluster_containers().await, "");

    assert_uninstall_leaves_nothing(&home, &["--force"]).await;

    assert_eq!(cluster_containers().await, "");
}

#[tokio::test]
async fn a_cluster_that_the_user_brings_is_served_from_the_host_and_left_as_it_was() {
    // Another home's embedded API is, like kind, an API server in a container.
    let landlord = Home::private(&[]).await;
    let kubeconfig = landlord.path().join("kubeconfig");
    let init = ["init", "--kubeconfig", kubeconfig.to_str().unwrap()];
    let system = Objects::new(landlord.client().await, SYSTEM);
    let tenant = Home::empty();

    let ns = landlord.namespace().await;
    ns.wait_for("the lease", async || system.find("Lease", "capdock").await.is_some()).await;
    assert!(tenant.run(&init).await.failure().contains("another home"));
    landlord.capdock(&["daemon", "stop"]).await;

    let crd = "machinesets.cluster.x-k8s.io";
    system.annotate("CustomResourceDefinition", crd, "capdock/digest", None).await;
    assert!(tenant.run(&init).await.failure().contains("installed by something else"));
    system.annotate("CustomResourceDefinition", crd, "capdock/digest", Some("of an older version")).await;

    tenant.capdock(&init).await;

    assert_eq!(tenant.settings()["network"], landlord.settings()["network"]);
    assert_webhooks_answer(&ns).await;
    ns.create_running(&Cluster::in_memory("guest")).await;

    assert_uninstall_leaves_nothing(&tenant, &["--force"]).await;

    for kind in ["CustomResourceDefinition", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        assert_eq!(system.list(kind).await, [Value::Null; 0]);
    }
    assert_eq!(system.find("Namespace", SYSTEM).await, None);
    assert_eq!(ns.list("Secret").await, [Value::Null; 0]);
}

#[tokio::test]
async fn without_docker_init_says_so_and_remembers_nothing() {
    let home = Home::empty();
    let socket = home.scratch("absent.sock");
    let mut init = home.command(&["init", "--embedded"]);

    let complaint = finish(init.env("DOCKER_HOST", format!("unix://{}", socket.display()))).await.failure();

    assert!(complaint.contains("Docker") && complaint.contains("absent.sock"), "{complaint}");
    assert!(home.run(&["daemon", "start"]).await.failure().contains("capdock init"));
}

#[tokio::test]
async fn a_home_of_a_newer_format_is_refused_and_left_alone() {
    let home = Home::empty();
    let settings = home.path().join("settings.json");
    std::fs::create_dir(home.path()).unwrap();
    std::fs::write(&settings, r#"{"format": 2}"#).unwrap();

    for command in [&["init", "--embedded"][..], &["daemon", "start"], &["uninstall", "--force"]] {
        assert!(home.run(command).await.failure().contains("upgrade capdock"), "{command:?}");
    }
    assert!(settings.exists());
}
