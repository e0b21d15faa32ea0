//! Machines that a MachineHealthCheck marks.

use super::*;

#[tokio::test]
#[ignore = "make soak"]
async fn marking_each_machine_of_a_growing_control_plane_replaces_just_that_one_while_retries_last() {
    let plane = Plane::apply(cluster(3).with_control_plane_machines(with_fault("hold-bootstrap"))).await;
    plane.add_health_check().await;

    // The first and the second replica are marked while they are held, the third once it has a Node.
    for replica in 1..=3 {
        let marked = plane.wait_for_event("machine-created", 2 * replica - 1).await;
        if replica == 3 {
            plane.inject(&marked, None).await;
            plane.settles().await;
        }
        plane.condemn(&marked).await;
        let replacement = plane.wait_for_event("machine-created", 2 * replica).await;

        let names = plane.names().await;
        assert!(names.len() == replica && !names.contains(&marked), "{names:?}");
        plane.inject(&replacement, None).await;
    }

    plane.settles().await;
    assert_eq!(plane.history("machine-created").len(), 6);
    plane.assert_unharmed().await;

    let replacement = plane.wait_for_event("machine-created", 6).await;
    plane.edit(json!({"remediation": {"maxRetry": 0}})).await;
    plane.settles().await;
    plane.condemn(&replacement).await;
    let refused = |machine: &Value| machine.message("OwnerRemediated").contains("maxRetry");
    assert!(!plane.ns.wait_until("Machine", &replacement, "a refusal", refused).await.is_deleting());
}

#[tokio::test]
async fn losing_the_leaders_host_is_healed() {
    lose_a_minority(3).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn losing_two_hosts_of_five_at_once_is_healed() {
    lose_a_minority(5).await;
}

/// Loses as many hosts as the quorum can spare, starting with the first, which leads etcd.
async fn lose_a_minority(replicas: usize) {
    let plane = Plane::running(cluster(replicas)).await;
    let lost = plane.history("machine-created")[..replicas / 2].to_vec();
    for machine in &lost {
        plane.inject(machine, Some("lost")).await;
        plane.check(machine).await;
    }

    plane.add_health_check().await;

    for machine in &lost {
        plane.replaces(machine).await;
    }
    plane.assert_unharmed().await;
    assert!(lost.contains(&plane.get().await.text("/status/lastRemediation/machine").to_owned()));
    plane.ns.goes_quiet().await;
}
