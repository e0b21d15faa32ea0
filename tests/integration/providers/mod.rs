//! Daemons that run only some of the controllers, or attend to only some of the objects.

mod authority;
mod pod;
mod toy;

use std::net::SocketAddr;

use jiff::Timestamp;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use self::toy::Toy;
use crate::support::{Cluster, Home, Namespace, Object, Value, free_address, json, send_signal};

const SYSTEM: &str = "capdock-system";
const LEASES: [&str; 4] = ["capdock", "capdock-kubeadm-bootstrap", "capdock-kubeadm-control-plane", "capdock-docker"];
const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";

/// The body of the answer, if there is one and it is 200.
async fn get(address: SocketAddr, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).await.ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
    stream.read_to_string(&mut answer).await.ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.starts_with("HTTP/1.0 200").then(|| body.to_owned())
}

/// The holder of each of [`LEASES`], or nothing.
async fn holders(ns: &Namespace) -> [String; 4] {
    let leases = ns.within(SYSTEM).list("Lease").await;
    let find = |name| leases.iter().find(|lease| lease.name() == name);
    LEASES.map(|name| find(name).map(|lease| lease.text("/spec/holderIdentity").to_owned()).unwrap_or_default())
}

async fn wait_for_holders(ns: &Namespace, wanted: [&str; 4]) {
    ns.wait_for(&format!("the leases to be held by {wanted:?}"), async || holders(ns).await == wanted).await;
}

/// One home for all of it, since a home costs far more than any of these steps.
#[tokio::test]
async fn core_and_docker_serve_any_bootstrap_and_control_plane_provider() {
    let address = free_address("127.0.0.1");
    let flags = ["--controllers=core,docker", "--log-format=json", &format!("--diagnostics-address={address}")];
    let home = Home::private(&flags).await;
    let ns = home.namespace().await;
    wait_for_holders(&ns, [&home.id(), "", "", &home.id()]).await;
    assert_eq!(ns.find("CustomResourceDefinition", "kubeadmconfigs.bootstrap.cluster.x-k8s.io").await, None);

    let [old, new] = ["v1beta1", "v1beta2"].map(|contract| Toy::new(&ns, contract));
    tokio::join!(old.live_a_clusters_life(), new.live_a_clusters_life());

    a_cluster_goes_down_though_kubeadms_groups_are_missing(&ns).await;
    the_daemon_tells_how_it_fares(&ns, address).await;
    a_second_daemon_runs_the_rest_and_a_filter_leaves_other_clusters_alone(&ns).await;
}

async fn a_cluster_goes_down_though_kubeadms_groups_are_missing(ns: &Namespace) {
    let bare = Cluster::in_memory("bare").with("Cluster", json!({"spec": {"controlPlaneRef": null}}));
    ns.apply_all(&bare.objects()[..2]).await;
    ns.wait_for_condition("DevCluster", "bare", "Ready").await;

    ns.home().capdock(&["down", "bare", "-n", ns.name()]).await;

    assert_eq!(ns.find("DevCluster", "bare").await, None);
}

async fn the_daemon_tells_how_it_fares(ns: &Namespace, address: SocketAddr) {
    for probe in ["/healthz", "/readyz"] {
        ns.wait_for(probe, async || get(address, probe).await.as_deref() == Some("ok")).await;
    }
    let metrics = get(address, "/metrics").await.unwrap();
    for series in [
        r#"capdock_reconcile_seconds_count{controller="machine",result="Success"}"#,
        r#"capdock_queue_depth{controller="machine"}"#,
        r#"capdock_queue_wait_seconds_count{controller="devmachine"}"#,
        r#"capdock_docker_request_seconds_count{operation="GET /info",code="200"}"#,
        r#"capdock_leader{share="docker"} 1"#,
    ] {
        assert!(metrics.contains(series), "no {series} in\n{metrics}");
    }
    assert!(!metrics.contains("kubeadm"), "{metrics}");

    let log = ns.home().daemon_log();
    let (complete, _being_written) = log.rsplit_once('\n').unwrap();
    let events: Vec<Value> = complete.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(events.iter().any(|event| event["message"] == "leading core" && event["level"] == "INFO"));

    let lease = ns.within(SYSTEM).get("Lease", "capdock-docker").await;
    let owner: Value = serde_json::from_str(lease.annotation("capdock/owner").unwrap()).unwrap();
    assert_eq!(owner, json!({"version": 1, "id": ns.home().id(), "network": ns.home().settings()["network"]}));
}

async fn a_second_daemon_runs_the_rest_and_a_filter_leaves_other_clusters_alone(ns: &Namespace) {
    let (first, second) = (ns.home(), Home::empty());
    let kubeconfig = format!("--kubeconfig={}", first.path().join("kubeconfig").display());
    assert!(second.run(&["init", &kubeconfig]).await.failure().contains("another home"));
    second.capdock(&["init", &kubeconfig, "--controllers=kubeadm"]).await;
    first.capdock(&["init", "--namespace", ns.name(), "--watch-filter=blue"]).await;
    wait_for_holders(ns, [&first.id(), &second.id(), &second.id(), &first.id()]).await;
    let labelled = |name, value: Option<&str>| {
        let labels = json!({"metadata": {"labels": {WATCH_FILTER: value}}});
        Cluster::in_memory(name).workers(1).with("Cluster", labels)
    };
    let elsewhere = first.namespace().await;
    let untouched = [
        elsewhere.apply(&labelled("blue", Some("blue")).object()).await,
        ns.apply(&labelled("red", Some("red")).object()).await,
        ns.apply(&labelled("plain", None).object()).await,
    ];

    ns.create_running(&labelled("blue", Some("blue"))).await;

    for cluster in untouched {
        let now = ns.within(cluster.text("/metadata/namespace")).get("Cluster", cluster.name()).await;
        assert_eq!(now["metadata"]["resourceVersion"], cluster["metadata"]["resourceVersion"], "{now}");
    }
    ns.delete("Cluster", "blue").await;
    ns.wait_until_gone("Cluster", "blue").await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_daemon_outlasts_its_own_leases() {
    let home = Home::private(&[]).await;
    let (ns, id) = (home.namespace().await, home.id());
    let system = ns.within(SYSTEM);
    wait_for_holders(&ns, [&id; 4].map(String::as_str)).await;

    // To the daemon, being frozen is just what a laptop's sleep is.
    let pid = home.daemon_pid().await.unwrap();
    send_signal(pid, Signal::STOP);
    let have_lapsed = async || {
        let renewal = |lease: &Value| lease.text("/spec/renewTime").parse::<Timestamp>().unwrap();
        system.list("Lease").await.iter().all(|lease| Timestamp::now().duration_since(renewal(lease)).as_secs() > 30)
    };
    ns.wait_for("the leases to lapse", have_lapsed).await;
    send_signal(pid, Signal::CONT);

    ns.create_running(&Cluster::in_memory("afterwards")).await;
    assert!(home.daemon_log().contains("stand still"));
    assert_eq!(home.daemon_pid().await, Some(pid));
}
