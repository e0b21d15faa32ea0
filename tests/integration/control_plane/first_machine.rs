//! A control plane that never came up is tried again. One that did is never initialised again.

use super::*;

#[tokio::test]
async fn a_first_machine_that_fails_twice_is_replaced_until_it_works() {
    let plane = Plane::apply(cluster(1).with_control_plane_machines(born_with("fail-first-inits=2"))).await;

    let retrying =
        plane.wait_until("it retries", |plane| plane.reason("Initialized") == "InitializationRetrying").await;
    plane.settles().await;

    assert!(retrying.message("Initialized").contains(" of 4 failed"), "{retrying}");
    assert_eq!(plane.history("init-started").len(), 3);
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn losing_or_deleting_the_first_machine_during_its_bootstrap_brings_another() {
    let plane = Plane::apply(cluster(1).with_control_plane_machines(born_with("hold-bootstrap"))).await;

    plane.inject(&plane.wait_for_event("machine-created", 1).await, Some("lost")).await;
    let second = plane.wait_for_event("machine-created", 2).await;
    plane.inject_into_new_machines(None).await;
    plane.ns.delete("Machine", &second).await;

    plane.replaces(&second).await;
    assert_eq!(plane.history("machine-created").len(), 3);
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn a_spec_that_always_fails_keeps_its_last_machine_until_it_is_corrected() {
    let failing = cluster(1).with(KCP, json!({"spec": commands(&["exit 7"])}));
    let plane = Plane::apply(failing.with(KCP, json!({"spec": {"remediation": {"maxRetry": 1}}}))).await;

    let given_up = plane.wait_until("it gives up", |plane| plane.reason("Available") == "InitializationFailed").await;
    plane.ns.goes_quiet().await;

    let failed = plane.history("bootstrap-failed");
    assert_eq!((failed.len(), plane.names().await), (2, failed[1..].to_vec()));
    for expected in ["Attempt 2 of 2", "exit 7", &failed[1]] {
        assert!(given_up.message("Initialized").contains(expected), "{expected} in {given_up}");
    }

    plane.edit(commands(&["exit 8"])).await;
    let says = |text| move |plane: &Value| plane.message("Initialized").contains(text);
    plane.wait_until("the count starts again", says("Attempt 1 of 2")).await;
    plane.edit(commands(&[])).await;
    plane.settles().await;
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn deleting_the_kept_machine_tries_once_more() {
    let flaky = cluster(1).with_control_plane_machines(born_with("fail-first-inits=1"));
    let plane = Plane::apply(flaky.with(KCP, json!({"spec": {"remediation": {"maxRetry": 0}}}))).await;
    plane.wait_until("it gives up", |plane| plane.reason("Initialized") == "InitializationFailed").await;

    let kept = plane.names().await.remove(0);
    plane.ns.delete("Machine", &kept).await;

    plane.replaces(&kept).await;
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn correcting_the_spec_replaces_a_first_machine_that_hangs() {
    let plane = Plane::apply(cluster(1).with(KCP, json!({"spec": commands(&["sleep infinity"])}))).await;
    let hanging = plane.wait_for_event("machine-created", 1).await;

    plane.edit(commands(&[])).await;

    plane.replaces(&hanging).await;
    plane.assert_unharmed().await;
}

async fn assert_stays_lost(plane: &Plane) {
    let lost =
        plane.wait_until("it says that it is lost", |plane| plane.reason("Available") == "ControlPlaneLost").await;
    plane.ns.goes_quiet().await;

    assert!(lost.message("Available").contains("etcd's data is lost"), "{lost}");
    assert_eq!((plane.history("init-started").len(), plane.machines().await.len()), (1, 0));
}

#[tokio::test]
async fn deleting_every_machine_of_a_control_plane_that_was_up_never_initialises_it_again() {
    let plane = Plane::running(cluster(1)).await;

    plane.ns.delete("Machine", &plane.names().await[0]).await;

    assert_stays_lost(&plane).await;
}

#[tokio::test]
async fn restoring_a_backup_without_machines_or_status_never_initialises_again() {
    let plane = Plane::running(cluster(1)).await;
    let (ns, name, machine) = (&plane.ns, plane.cluster.name(), plane.names().await.remove(0));
    plane.inject(&machine, Some("lost")).await;
    plane.wait_for_event("machine-lost", 1).await;
    ns.patch("Cluster", name, json!({"spec": {"paused": true}})).await;
    let owners = [("Cluster", name), (KCP, &plane.cluster.control_plane())];
    for (kind, name) in owners.into_iter().chain([("Machine", machine.as_str())]) {
        ns.wait_for_condition(kind, name, "Paused").await;
    }

    ns.delete("Machine", &machine).await;
    ns.patch("Machine", &machine, json!({"metadata": {"finalizers": null}})).await;
    for (kind, name) in owners {
        ns.patch_status(kind, name, json!({"status": null})).await;
    }
    ns.patch("Cluster", name, json!({"spec": {"paused": false}})).await;

    assert_stays_lost(&plane).await;
}
