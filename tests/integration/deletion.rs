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

/// Cheap enough for many at once.
async fn wait_until_the_cluster_is_gone(ns: &Namespace, cluster: &Cluster) {
    ns.wait_for(&format!("the machines of {} to go", cluster.name()), async || !ns.is_simulated(cluster)).await;
    ns.wait_until_gone("Cluster", cluster.name()).await;
}

async fn wait_until_empty(ns: &Namespace) {
    let is_empty = async || ns.everything().await.is_empty() && ns.list("ConfigMap").await.is_empty();
    ns.wait_for("every object to go", is_empty).await;
}

async fn wait_until_nothing_is_left(ns: &Namespace, cluster: &Cluster) {
    wait_until_the_cluster_is_gone(ns, cluster).await;
    wait_until_empty(ns).await;
    assert!(!ns.is_simulated(cluster));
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
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;

    delete_all(&ns, &cluster.objects()).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn deleting_the_whole_file_during_kubeadm_init_leaves_nothing() {
    let ns = Namespace::shared().await;
    let cluster = small_cluster().with_control_plane_machines(with_fault("hold-bootstrap"));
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
async fn deleting_from_the_bottom_up_keeps_the_order_says_what_waits_and_creates_nothing() {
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

    // Nothing new is made for it, whatever is asked.
    ns.patch("KubeadmControlPlane", &cluster.control_plane(), json!({"spec": {"replicas": 3}})).await;
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 3}})).await;
    ns.goes_quiet().await;
    for kind in ["Machine", "DevMachine", "KubeadmConfig"] {
        assert_eq!(ns.list(kind).await.len(), cluster.size(), "{kind}");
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
async fn forcing_a_machine_and_then_the_cluster_away_still_removes_what_they_owned() {
    let (ns, cluster) = (Namespace::shared().await, small_cluster());
    ns.create_running(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, Some("")).await;
    ns.delete("Machine", worker.name()).await;
    wait_until_it_says(&ns, "Machine", worker.name(), PRE_TERMINATE_HOOK).await;

    ns.patch("Machine", worker.name(), json!({"metadata": {"finalizers": null}})).await;

    ns.wait_until_gone("DevMachine", worker.name()).await;
    assert_eq!(ns.history(&cluster).of("machine-removed"), [worker.name()]);
    ns.wait_for_machines(&cluster, cluster.size()).await;

    // The pause keeps the Cluster's controller from doing any of the work.
    ns.annotate("Cluster", cluster.name(), "cluster.x-k8s.io/paused", Some("")).await;
    ns.wait_for_condition("Cluster", cluster.name(), "Paused").await;
    ns.delete("Cluster", cluster.name()).await;

    ns.patch("Cluster", cluster.name(), json!({"metadata": {"finalizers": null}})).await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    assert_removed_in_order(&ns, &cluster);
}

#[tokio::test]
async fn killing_the_daemon_just_after_a_delete_creates_nothing_and_leaves_nothing() {
    let (ns, cluster) = (Home::private(&[]).await.namespace().await, small_cluster());
    ns.create_running(&cluster).await;
    let worker = ns.worker_machines(&cluster).await.remove(0);
    ns.annotate("Machine", worker.name(), PRE_TERMINATE_HOOK, Some("")).await;

    ns.delete("Cluster", cluster.name()).await;
    ns.home().kill_daemon().await;
    // The restarted daemon finds a MachineSet that lacks a Machine, under a Cluster that is going.
    ns.delete("Machine", worker.name()).await;
    ns.patch("Machine", worker.name(), json!({"metadata": {"finalizers": null}})).await;
    ns.home().start_daemon().await;

    wait_until_nothing_is_left(&ns, &cluster).await;
    let history = ns.history(&cluster);
    assert_eq!(history.of("machine-created").len(), cluster.size());
    assert_endpoint_went_last(&history);
}

#[tokio::test]
async fn deleting_at_a_few_random_moments_in_random_orders_leaves_nothing() {
    delete_at_random(1, 4).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn deleting_at_a_hundred_random_moments_in_random_orders_leaves_nothing() {
    delete_at_random(5, 20).await;
}

/// `CAPDOCK_TEST_SEED` replays the choices of a run. Its timing cannot be replayed.
async fn delete_at_random(namespaces: u64, trials_in_each: usize) {
    let seed: u64 = std::env::var("CAPDOCK_TEST_SEED").map_or_else(|_| rand::random(), |seed| seed.parse().unwrap());
    println!("CAPDOCK_TEST_SEED={seed}");
    let generators = (0..namespaces).map(|lane| StdRng::seed_from_u64(seed.wrapping_add(lane)));
    join_all(generators.map(|rng| run_trials(trials_in_each, rng))).await;
}

/// Creates and deletes one cluster after another in a namespace. The last goes with the namespace.
async fn run_trials(trials: usize, mut rng: StdRng) {
    let ns = Namespace::shared().await;
    let clusters: Vec<_> = (0..trials).map(|trial| some_cluster(&format!("t{trial}"), &mut rng)).collect();
    let (last, others) = clusters.split_last().unwrap();
    for cluster in others {
        let applied = create_until_some_moment(&ns, cluster, &mut rng).await;
        delete_in_some_order(&ns, cluster, applied, &mut rng).await;
        wait_until_the_cluster_is_gone(&ns, cluster).await;
    }
    wait_until_empty(&ns).await;

    create_until_some_moment(&ns, last, &mut rng).await;
    ns.delete("Namespace", ns.name()).await;
    ns.wait_until_gone("Namespace", ns.name()).await;
    for cluster in &clusters {
        assert!(!ns.is_simulated(cluster), "{} is left", cluster.name());
        assert_endpoint_went_last(&ns.history(cluster));
    }
}

fn some_cluster(name: &str, rng: &mut StdRng) -> Cluster {
    let control_planes = if rng.random_ratio(1, 20) { 3 } else { 1 };
    Cluster::in_memory(name).control_planes(control_planes).workers(rng.random_range(0..=1))
}

/// Stops anywhere from the middle of the file to a running cluster, and returns what it applied.
async fn create_until_some_moment(ns: &Namespace, cluster: &Cluster, rng: &mut StdRng) -> Vec<Value> {
    let mut objects = cluster.objects();
    objects.shuffle(rng);
    if rng.random_ratio(1, 5) {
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
    let kind = ["MachineSet", "Machine", "DevMachine", "KubeadmConfig", "Secret"].choose(rng).unwrap();
    let (made, count) = (ns.select(kind, &cluster.selector()).await, rng.random_range(0..3));
    objects.extend(made.choose_multiple(rng, count).cloned());
    objects.shuffle(rng);
    for object in objects {
        let cascade = if rng.random_ratio(1, 4) { DeleteParams::foreground() } else { DeleteParams::background() };
        ns.delete_with(object.kind(), object.name(), &cascade).await;
        if rng.random_ratio(1, 4) {
            tokio::time::sleep(Duration::from_millis(rng.random_range(0..300))).await;
        }
    }
}
