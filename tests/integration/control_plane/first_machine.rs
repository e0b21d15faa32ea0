//! A control plane that never came up is tried again. One that did is never initialised again.

use super::*;

async fn assert_stays_lost(plane: &Plane) {
    let lost = plane
        .wait_until("it says that it is lost", |plane| {
            plane.message("Available").starts_with("Every control-plane Machine is gone")
        })
        .await;
    plane.ns.goes_quiet().await;

    assert_eq!(lost.reason("Available"), "ControlPlaneLost");
    assert!(lost.message("Available").contains("etcd's data is lost"), "{lost}");
    assert_eq!((plane.history("init-started").len(), plane.machines().await.len()), (1, 0));
}

#[tokio::test]
async fn deleting_or_losing_the_first_machine_brings_another_but_only_until_the_cluster_is_up() {
    let plane = Plane::apply(cluster(1).with_control_plane_machines(with_fault("hold-bootstrap"))).await;

    plane.ns.delete("Machine", &plane.wait_for_event("machine-created", 1).await).await;
    let second = plane.wait_for_event("machine-created", 2).await;
    let retrying = plane.wait_until("it retries", |plane| plane.reason("Available") == "InitializationRetrying").await;
    assert!(retrying.message("Available").starts_with("Attempt 1 of 4 failed"), "{retrying}");
    plane.inject_into_new_machines(None).await;
    plane.inject(&second, Some("lost")).await;
    let third = plane.replaces(&second).await.remove(0);
    plane.assert_unharmed().await;

    plane.ns.delete("Machine", third.name()).await;

    assert_stays_lost(&plane).await;
    assert_eq!(plane.history("machine-created").len(), 3);
}

#[tokio::test]
async fn a_spec_that_always_fails_keeps_its_last_machine_until_that_is_deleted_or_the_spec_corrected() {
    let failing = cluster(1).with(KCP, json!({"spec": commands(&["exit 7"])}));
    let plane = Plane::apply(failing.with(KCP, json!({"spec": {"remediation": {"maxRetry": 1}}}))).await;
    let gives_up = |count: &'static str| {
        move |plane: &Value| {
            plane.reason("Available") == "InitializationFailed" && plane.message("Available").contains(count)
        }
    };

    let given_up = plane.wait_until("it gives up", gives_up("Attempt 2 of 2")).await;
    plane.ns.goes_quiet().await;
    let failed = plane.history("bootstrap-failed");
    assert_eq!((failed.len(), plane.names().await), (2, failed[1..].to_vec()));
    assert!(["exit 7", &failed[1]].iter().all(|text| given_up.message("Initialized").contains(text)), "{given_up}");

    plane.ns.delete("Machine", &failed[1]).await;
    plane.wait_until("it tries once more", gives_up("Attempt 3 of 3")).await;

    plane.edit(commands(&["sleep infinity"])).await;
    let hanging = plane.wait_for_event("machine-created", 4).await;
    assert_eq!(plane.get().await.reason("Initialized"), "NotInitialized");
    plane.edit(commands(&[])).await;
    plane.replaces(&hanging).await;
    plane.assert_unharmed().await;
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
