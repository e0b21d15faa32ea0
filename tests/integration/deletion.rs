//! Deletion finishes in any order and at any moment, and leaves nothing.

use std::time::Duration;

use futures::future::join_all;
use kube::api::DeleteParams;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use crate::support::*;

const PRE_TERMINATE_HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";

fn small_cluster() -> Cluster {
    Cluster::in_memory("doomed").workers(1)
}

async fn delete_all(ns: &Namespace, objects: &[Value]) {
    for object in objects {
        ns.delete(object.kind(), object.name()).await;
    }
}

/// Every object of a cluster has a name that starts with the Cluster's.
async fn objects_of(ns: &Namespace, cluster: &Cluster) -> Vec<Value> {
    let mut objects = [ns.everything().await, ns.list("ConfigMap").await].concat();
    objects.retain(|object| object.name().starts_with(cluster.name()));
    objects
}

async fn wait_until_nothing_is_left(ns: &Namespace, cluster: &Cluster) {
    // The cheap checks come first, since many of these run at once.
    ns.wait_for(&format!("the machines of {} to go", cluster.name()), async || !ns.is_simulated(cluster)).await;
    ns.wait_until_gone("Cluster", cluster.name()).await;
    let is_gone = async || objects_of(ns, cluster).await.is_empty() && !ns.is_simulated(cluster);
    ns.wait_for(&format!("every object of {} to go", cluster.name()), is_gone).await;
}

/// Each machine was removed for its own sake before the endpoint was, and the workers before the control plane.
fn assert_removed_in_order(ns: &Namespace, cluster: &Cluster) {
    let history = ns.history(cluster);
    let removed = history.of("machine-removed");
    assert_eq!(removed.len(), history.of("machine-created").len(), "{history:#?}");
    assert!(removed.is_sorted_by_key(|machine| machine.starts_with(&cluster.control_plane())), "{history:#?}");
    assert_endpoint_went_last(&history);
}

fn assert_endpoint_went_last(history: &History) {
    if let [earlier @ .., last] = history.0.as_slice() {
        assert_eq!(last.event, "cluster-removed", "{history:#?}");
        assert!(earlier.iter().all(|record| record.time != last.time), "machines outlived the endpoint: {history:#?}");
    }
}

async fn wait_until_it_says(ns: &Namespace, kind: &str, name: &str, text: &str) {
    let says_it = |object: &Value| object.is("Deleting") && object.message("Deleting").contains(text);
    ns.wait_until(kind, name, &format!("its Deleting condition names {text}"), says_it).await;
}

#[tokio::test]
async fn deleting_the_whole_file_leaves_nothing() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("doomed").control_planes(3).workers(2);
    ns.create_running(&cluster).await;

    delete_all(&ns, &cluster.objects()).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_the_whole_file_during_kubeadm_init_leaves_nothing() {
    let ns = Namespace::shared().await;
    let held = json!({"metadata": {"annotations": {FAULT: "hold-bootstrap"}}});
    let cluster = small_cluster().with_control_plane_machines(held);
    ns.apply_all(&cluster.objects()).await;
    ns.wait_for("the first machine", async || !ns.history(&cluster).of("machine-created").is_empty()).await;

    delete_all(&ns, &cluster.objects()).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_eq!(ns.history(&cluster).of("machine-created").len(), 1);
}

#[tokio::test]
async fn deleting_the_namespace_leaves_nothing() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;

    ns.delete("Namespace", ns.name()).await;

    ns.wait_until_gone("Namespace", ns.name()).await;
    assert!(!ns.is_simulated(&cluster));
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_the_cluster_in_the_foreground_leaves_nothing() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;

    ns.delete_with("Cluster", cluster.name(), &DeleteParams::foreground()).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_from_the_bottom_up_removes_from_the_top_down_and_each_object_says_what_it_waits_for() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;
    let (worker, set) = (ns.worker_machines(&cluster).await.remove(0), ns.list("MachineSet").await.remove(0));
    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, Some("")).await;

    ns.delete("DevCluster", cluster.name()).await;
    ns.delete("KubeadmControlPlane", &cluster.control_plane()).await;
    ns.delete("Cluster", cluster.name()).await;

    for (kind, name, waits_for) in [
        ("Machine", worker.name(), PRE_TERMINATE_HOOK),
        ("MachineSet", set.name(), worker.name()),
        ("MachineDeployment", &cluster.deployment(), set.name()),
        ("KubeadmControlPlane", &cluster.control_plane(), worker.name()),
        ("DevCluster", cluster.name(), worker.name()),
        ("Cluster", cluster.name(), &cluster.deployment()),
    ] {
        wait_until_it_says(&ns, kind, name, waits_for).await;
    }
    assert!(ns.history(&cluster).of("machine-removed").is_empty());

    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, None).await;
    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_a_cluster_needs_no_secret_no_template_and_no_workload_api() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;
    ns.annotate("DevCluster", cluster.name(), FAULT, Some("hang-api")).await;
    for kind in ["Secret", "DevMachineTemplate", "KubeadmConfigTemplate"] {
        delete_all(&ns, &ns.list(kind).await).await;
    }

    ns.delete("Cluster", cluster.name()).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_the_infrastructure_cluster_alone_keeps_it_serving() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    let machines = ns.create_running(&cluster).await;

    ns.delete("DevCluster", cluster.name()).await;

    wait_until_it_says(&ns, "DevCluster", cluster.name(), machines[0].name()).await;
    assert_eq!(ns.workload(&cluster).await.list("Node").await.len(), 2);
    // Its machines are still looked after.
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 0}})).await;
    ns.wait_for_machines(&cluster, 1).await;

    ns.delete("Cluster", cluster.name()).await;
    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_a_paused_cluster_waits_for_the_pause_to_end() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    let machines = ns.create_running(&cluster).await;
    ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": true}})).await;
    for machine in &machines {
        ns.wait_for_condition("DevMachine", machine.name(), "Paused").await;
    }

    delete_all(&ns, &cluster.objects()).await;

    wait_until_it_says(&ns, "Cluster", cluster.name(), "paused").await;
    ns.goes_quiet().await;
    assert_eq!(ns.machines(&cluster).await.len(), 2);
    assert!(ns.history(&cluster).of("machine-removed").is_empty());

    ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": false}})).await;
    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn forcing_a_machine_away_still_removes_its_host() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, Some("")).await;
    ns.delete("Machine", worker.name()).await;
    wait_until_it_says(&ns, "Machine", worker.name(), PRE_TERMINATE_HOOK).await;

    ns.patch("Machine", worker.name(), json!({"metadata": {"finalizers": null}})).await;

    ns.wait_until_gone("DevMachine", worker.name()).await;
    assert_eq!(ns.history(&cluster).of("machine-removed"), [worker.name()]);
}

#[tokio::test]
async fn forcing_the_cluster_object_away_still_removes_the_rest() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;
    // The pause keeps the Cluster's controller from doing any of the work.
    ns.annotate("Cluster", cluster.name(), "cluster.x-k8s.io/paused", Some("")).await;
    ns.wait_for_condition("Cluster", cluster.name(), "Paused").await;
    ns.delete("Cluster", cluster.name()).await;

    ns.patch("Cluster", cluster.name(), json!({"metadata": {"finalizers": null}})).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn scaling_up_a_cluster_that_is_being_deleted_creates_nothing() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    let machines = ns.create_running(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, Some("")).await;
    ns.delete("Cluster", cluster.name()).await;
    wait_until_it_says(&ns, "Machine", worker.name(), PRE_TERMINATE_HOOK).await;

    ns.patch("KubeadmControlPlane", &cluster.control_plane(), json!({"spec": {"replicas": 3}})).await;
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 3}})).await;

    ns.goes_quiet().await;
    for kind in ["Machine", "DevMachine", "KubeadmConfig"] {
        assert_eq!(ns.list(kind).await.len(), machines.len(), "{kind}");
    }
    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, None).await;
    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_eq!(ns.history(&cluster).of("machine-created").len(), machines.len());
}

#[tokio::test]
async fn killing_the_daemon_just_after_or_before_a_delete_creates_nothing_and_leaves_nothing() {
    let ns = Home::private(&[]).await.namespace().await;
    let [early, late] = ["early", "late"].map(|name| Cluster::in_memory(name).workers(2));
    tokio::join!(ns.create_running(&early), ns.create_running(&late));

    ns.delete("Cluster", early.name()).await;
    ns.home().kill_daemon().await;
    // The restarted daemon finds a MachineSet that lacks a Machine, under a Cluster that is going.
    ns.delete("Cluster", late.name()).await;
    let worker = ns.worker_machines(&late).await.remove(0);
    ns.delete("Machine", worker.name()).await;
    ns.patch("Machine", worker.name(), json!({"metadata": {"finalizers": null}})).await;
    ns.home().start_daemon().await;

    for cluster in [&early, &late] {
        wait_until_nothing_is_left(&ns, cluster).await;
        assert_eq!(ns.history(cluster).of("machine-created").len(), cluster.size());
        assert_endpoint_went_last(&ns.history(cluster));
    }
}

/// `CAPDOCK_TEST_SEED` replays the choices of a run. Its timing cannot be replayed.
#[tokio::test]
async fn deleting_at_a_hundred_random_moments_in_random_orders_leaves_nothing() {
    const TRIALS: u64 = 100;
    const AT_ONCE: usize = 10;

    let seed = std::env::var("CAPDOCK_TEST_SEED").map_or_else(|_| rand::random(), |seed| seed.parse().unwrap());
    println!("CAPDOCK_TEST_SEED={seed}");
    let lane = async |first: u64| {
        let mut ns = Namespace::shared().await;
        for trial in (first..TRIALS).step_by(AT_ONCE) {
            let mut rng = StdRng::seed_from_u64(u64::wrapping_add(seed, trial));
            let control_planes = if rng.random_ratio(1, 10) { 3 } else { 1 };
            let cluster = Cluster::in_memory(&format!("t{trial:02}")).control_planes(control_planes).workers(1);
            let applied = create_until_some_moment(&ns, &cluster, &mut rng).await;
            let whole_namespace = rng.random_ratio(1, 10);
            if whole_namespace {
                ns.delete("Namespace", ns.name()).await;
                ns.wait_until_gone("Namespace", ns.name()).await;
            } else {
                delete_in_some_order(&ns, &cluster, applied, &mut rng).await;
            }
            wait_until_nothing_is_left(&ns, &cluster).await;
            assert_endpoint_went_last(&ns.history(&cluster));
            if whole_namespace {
                ns = Namespace::shared().await;
            }
        }
        // A controller that was late may have made something after its trial was checked.
        ns.goes_quiet().await;
        ns.wait_for("the namespace to be empty", async || ns.everything().await.is_empty()).await;
    };
    join_all((0..AT_ONCE as u64).map(lane)).await;
}

/// Stops anywhere from the middle of the file to a running cluster, and returns what it applied.
async fn create_until_some_moment(ns: &Namespace, cluster: &Cluster, rng: &mut StdRng) -> Vec<Value> {
    let mut objects = cluster.objects();
    objects.shuffle(rng);
    if rng.random_ratio(1, 10) {
        objects.truncate(rng.random_range(1..objects.len()));
        ns.apply_all(&objects).await;
        return objects;
    }
    ns.apply_all(&objects).await;
    // Each machine is created, and then bootstrapped.
    let steps = rng.random_range(0..=2 * cluster.size());
    let has_come_so_far = async || {
        let history = ns.history(cluster);
        ["machine-created", "init-succeeded", "join-succeeded"].map(|event| history.of(event)).concat().len() >= steps
    };
    ns.wait_for(&format!("step {steps} of {}", cluster.name()), has_come_so_far).await;
    tokio::time::sleep(Duration::from_millis(rng.random_range(0..500))).await;
    objects
}

/// Deletes the objects of the file, and among them some that the controllers made.
async fn delete_in_some_order(ns: &Namespace, cluster: &Cluster, mut objects: Vec<Value>, rng: &mut StdRng) {
    let (existing, extras) = (objects_of(ns, cluster).await, rng.random_range(0..5));
    objects.extend(existing.choose_multiple(rng, extras).cloned());
    objects.shuffle(rng);
    for object in objects {
        let cascade = if rng.random_ratio(1, 4) { DeleteParams::foreground() } else { DeleteParams::background() };
        ns.delete_with(object.kind(), object.name(), &cascade).await;
        if rng.random_ratio(1, 4) {
            tokio::time::sleep(Duration::from_millis(rng.random_range(0..300))).await;
        }
    }
}
