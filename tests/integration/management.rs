//! Setting up a home, the daemon's life, and taking it all away again.

use std::net::TcpListener;
use std::process::Stdio;

use futures::future::join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::homes::uninstall_spares_what_others_keep_in_a_cluster_that_the_user_brings;
use crate::support::*;

pub const SYSTEM: &str = "capdock-system";

/// The containers, volumes and networks whose names contain `word`.
pub async fn in_docker(word: &str) -> Vec<String> {
    let filter = format!("name={word}");
    let lists = [["container", "ls", "-aq"], ["volume", "ls", "-q"], ["network", "ls", "-q"]];
    let lists = join_all(lists.map(async |list| docker(&[&list[..], &["--filter", &filter]].concat()).await)).await;
    lists.iter().flat_map(|list| list.lines()).map(str::to_owned).collect()
}

pub fn container(home: &Home, program: &str) -> String {
    format!("capdock-{}-{program}", home.id())
}

/// Starts the binary, and returns once it has reported `step`, or has ended without.
pub async fn start_until(home: &Home, args: &[&str], step: &str) -> Child {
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
    let (api, webhooks) = (home.settings()["api"]["port"].take(), home.settings()["webhookPort"].take());

    assert_eq!(docker(&["port", &container(&home, "apiserver")]).await, format!("6443/tcp -> 127.0.0.1:{api}"));
    assert_eq!(docker(&["port", &container(&home, "relay")]).await, format!("{webhooks}/tcp -> 127.0.0.1:{webhooks}"));
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_url_in_a_crd_can_be_dialled_from_the_engines_host() {
    let crds = Api::<CustomResourceDefinition>::all(Home::shared().await.client().await);
    let crd = json!(crds.get("clusters.cluster.x-k8s.io").await.unwrap());

    let url = url::Url::parse(crd.text("/spec/conversion/webhook/clientConfig/url")).unwrap();

    std::net::TcpStream::connect(url.authority()).unwrap();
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
async fn the_embedded_api_survives_killed_inits_parallel_inits_and_harm_to_its_containers() {
    let home = Home::empty();
    for step in ["Starting the management API", "Installing", "Starting the daemon", "Checking"] {
        start_until(&home, &["init", "--embedded"], step).await.kill().await.unwrap();
    }

    join_all([(); 3].map(|()| home.capdock(&["init", "--embedded"]))).await;

    let ns = home.namespace().await;
    assert_webhooks_answer(&ns).await;
    assert_eq!(in_docker(&home.id()).await.len(), 6, "the API's three containers, the relay, a volume and a network");

    let read_kubeconfig = || std::fs::read_to_string(home.path().join("kubeconfig")).unwrap();
    let kubeconfig = read_kubeconfig();
    let containers = ["apiserver", "etcd", "controller-manager"].map(|program| container(&home, program));
    let containers = containers.each_ref().map(String::as_str);
    for harm in [&["kill"][..], &["rm", "--force"]] {
        docker(&[harm, &containers].concat()).await;

        home.capdock(&["get", "clusters"]).await;

        assert_eq!(Objects::new(home.client().await, ns.name()).list("MachineDeployment").await.len(), 1);
        let states = docker(&[&["inspect", "--format", "{{.State.Status}}"][..], &containers].concat()).await;
        assert_eq!(states, "running\nrunning\nrunning", "after docker {harm:?}");
    }
    assert_eq!(read_kubeconfig(), kubeconfig);
    assert_uninstall_leaves_nothing(&home, &[]).await;
}

#[tokio::test]
async fn uninstall_undoes_half_an_init_and_can_be_repeated() {
    let home = Home::empty();
    let mut init = start_until(&home, &["init", "--embedded"], "Starting the management API").await;
    // Until all four containers exist, which is seconds before the API answers.
    while in_docker(&home.id()).await.len() < 6 && init.try_wait().unwrap().is_none() {}
    init.kill().await.unwrap();

    assert_uninstall_leaves_nothing(&home, &[]).await;

    home.capdock(&["uninstall"]).await;
}

/// One home for all of it, since a home costs far more than any of these steps.
#[tokio::test]
async fn a_daemon_can_be_run_stopped_killed_blocked_and_uninstalled() {
    let home = Home::empty();
    let foreground = start_until(&home, &["run", "--embedded", "--concurrency", "2"], "The daemon is running").await;
    let ns = home.namespace().await;
    assert_webhooks_answer(&ns).await;

    run_is_the_only_daemon_until_sigterm_and_then_gives_up_its_lease(&ns, foreground).await;
    a_relay_whose_port_was_taken_moves_to_another(&ns).await;
    the_daemon_brings_back_a_relay_that_is_removed(&ns).await;
    assert_eq!(home.settings()["concurrency"], 2, "the home remembers its flags");
    init_names_the_route_when_the_daemon_is_silent(&home).await;
    reads_finalizer_edits_and_garbage_collection_need_no_daemon(&ns).await;
    the_successor_of_a_killed_daemon_leads_at_once(&ns).await;
    uninstall_spares_clusters_unless_forced_and_then_needs_neither_daemon_nor_api(&ns).await;
}

async fn run_is_the_only_daemon_until_sigterm_and_then_gives_up_its_lease(ns: &Namespace, mut foreground: Child) {
    let (home, system) = (ns.home(), ns.within(SYSTEM));
    let holder = async || Some(system.find("Lease", "capdock").await?.text("/spec/holderIdentity").to_owned());
    ns.wait_for("the lease", async || holder().await == Some(home.id())).await;
    let pid = home.daemon_pid().await.unwrap();
    assert_eq!(Some(pid.unsigned_abs()), foreground.id());
    assert!(home.run(&["run"]).await.failure().contains("already"));

    send_signal(pid, Signal::TERM);

    assert!(foreground.wait().await.unwrap().success());
    assert_eq!(holder().await.as_deref(), Some(""));
}

async fn a_relay_whose_port_was_taken_moves_to_another(ns: &Namespace) {
    let (home, port) = (ns.home(), ns.home().settings()["webhookPort"].take());
    docker(&["stop", &container(home, "relay")]).await;
    let _squatter = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();

    home.start_daemon().await;

    assert_ne!(home.settings()["webhookPort"], port);
    assert_webhooks_answer(ns).await;
}

async fn the_daemon_brings_back_a_relay_that_is_removed(ns: &Namespace) {
    let (home, pid) = (ns.home(), ns.home().daemon_pid().await);

    docker(&["rm", "--force", &container(home, "relay")]).await;

    let is_reached = async || home.run(&["doctor"]).await.stdout.contains("The management API reaches the daemon");
    ns.wait_for("the webhooks", is_reached).await;
    assert_eq!(home.daemon_pid().await, pid);
}

async fn init_names_the_route_when_the_daemon_is_silent(home: &Home) {
    let pid = home.daemon_pid().await.unwrap();
    send_signal(pid, Signal::STOP);
    let complaint = home.run(&["init"]).await.failure();
    send_signal(pid, Signal::CONT);

    let port = home.settings()["webhookPort"].to_string();
    assert!(complaint.contains("cannot reach the daemon's webhooks") && complaint.contains(&port), "{complaint}");
}

async fn reads_finalizer_edits_and_garbage_collection_need_no_daemon(ns: &Namespace) {
    let owner = ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": "owner"}})).await;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid()});
    let metadata = json!({"finalizers": ["example.com/hold"], "ownerReferences": [reference]});
    ns.apply(&Cluster::in_memory("owned").with("Cluster", json!({"metadata": metadata})).objects()[0]).await;

    ns.home().kill_daemon().await;

    assert!(ns.home().capdock(&["get", "clusters", "-n", ns.name()]).await.contains("owned"));
    ns.delete("ConfigMap", "owner").await;
    ns.wait_until("Cluster", "owned", "the collector deletes it", Value::is_deleting).await;
    ns.patch("Cluster", "owned", json!({"metadata": {"finalizers": null}})).await;
    ns.wait_until_gone("Cluster", "owned").await;
    assert_eq!(ns.home().daemon_pid().await, None);
}

async fn the_successor_of_a_killed_daemon_leads_at_once(ns: &Namespace) {
    let leaders = || ns.home().daemon_log().matches("leading").count();
    let before = leaders();

    ns.home().start_daemon().await;

    ns.wait_for("a new leader", async || leaders() > before).await;
    assert!(!ns.home().daemon_log().contains("give up the lease"));
}

async fn uninstall_spares_clusters_unless_forced_and_then_needs_neither_daemon_nor_api(ns: &Namespace) {
    let (home, cluster) = (ns.home(), Cluster::docker("forced"));
    // The Cluster and its DockerCluster, which are enough for a load balancer.
    ns.apply_all(&cluster.objects()[..2]).await;
    ns.wait_for_condition("DockerCluster", cluster.name(), "Ready").await;
    assert!(home.run(&["uninstall"]).await.failure().contains(cluster.name()));

    // Without this file no command could find the daemon, so it must end by itself.
    std::fs::remove_file(home.path().join("daemon.lock")).unwrap();
    ns.wait_for("the daemon to exit", async || home.daemon_log().contains("has been removed")).await;
    docker(&["rm", "--force", &container(home, "apiserver")]).await;
    assert!(home.run(&["uninstall"]).await.failure().contains(cluster.name()));
    assert_ne!(in_docker(cluster.name()).await, [""; 0]);

    assert_uninstall_leaves_nothing(home, &["--force"]).await;

    assert_eq!(in_docker(cluster.name()).await, [""; 0]);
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
    uninstall_spares_what_others_keep_in_a_cluster_that_the_user_brings(&ns, &tenant).await;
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
