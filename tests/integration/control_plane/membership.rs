//! Scaling, and what becomes of etcd's members.

use super::*;

#[tokio::test]
async fn scaling_to_three_five_and_back_to_one_keeps_the_quorum() {
    let plane = Plane::running(cluster(1)).await;

    for replicas in [3, 5, 1] {
        plane.edit(json!({"replicas": replicas})).await;
        plane.settles().await;
        plane.assert_unharmed().await;
    }

    assert_eq!((plane.history("machine-created").len(), plane.history("machine-removed").len()), (5, 4));
    plane.ns.goes_quiet().await;
}

#[tokio::test]
async fn machines_spread_over_the_failure_domains_that_take_a_control_plane() {
    let domain = |name: &str, takes: bool| json!({"name": name, "controlPlane": takes});
    let domains = json!([domain("a", true), domain("b", true), domain("c", true), domain("workers", false)]);
    let plane = Plane::apply(cluster(3).with("DevCluster", json!({"spec": {"failureDomains": domains}}))).await;
    let placement = async || {
        let mut domains: Vec<_> =
            plane.settles().await.iter().map(|it| it.text("/spec/failureDomain").to_owned()).collect();
        domains.sort();
        domains
    };

    assert_eq!(placement().await, ["a", "b", "c"]);
    plane.edit(commands(&["true"])).await;
    assert_eq!(placement().await, ["a", "b", "c"]);
}

#[tokio::test]
async fn deleting_the_leaders_machine_moves_the_leadership_before_the_member_and_the_host_go() {
    let plane = Plane::running(cluster(3)).await;
    let leader = plane.history("init-succeeded").remove(0);

    plane.ns.delete("Machine", &leader).await;
    plane.replaces(&leader).await;

    let history = plane.ns.history(&plane.cluster);
    let events = history.0.iter().map(|record| record.event.as_str());
    let departure: Vec<_> =
        events.skip_while(|&event| event != "member-promoted").filter(|event| event.ends_with("moved")).collect();
    assert_eq!(departure, ["leader-moved", "member-removed", "machine-removed"]);
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn deleting_a_healthy_machine_beside_a_dead_one_waits_until_that_is_deleted_too() {
    let plane = Plane::running(cluster(3)).await;
    let [healthy, dead, _] = <[String; 3]>::try_from(plane.names().await).unwrap();
    plane.inject(&dead, Some("lost")).await;
    plane.ns.wait_until("Machine", &dead, "its member is unhealthy", |it| it.is_false("EtcdMemberHealthy")).await;

    plane.ns.delete("Machine", &healthy).await;
    plane.wait_until("it says why it holds on", |plane| plane.message("EtcdClusterHealthy").contains("quorum")).await;
    assert!(plane.history("member-removed").is_empty());
    plane.ns.delete("Machine", &dead).await;

    plane.replaces(&healthy).await;
    assert_eq!(plane.history("member-removed"), [dead, healthy]);
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn a_learner_whose_etcd_is_slow_to_start_stays_and_joins() {
    let plane = Plane::running(cluster(1)).await;
    plane.inject_into_new_machines(Some("hold-join")).await;
    plane.edit(json!({"replicas": 3})).await;
    let joining = plane.wait_for_event("member-added", 1).await;

    let is_learner = |machine: &Value| machine.message("EtcdMemberHealthy").contains("learner");
    plane.ns.wait_until("Machine", &joining, "it has a Node and a learner", is_learner).await;
    plane.ns.goes_quiet().await;
    assert_eq!(plane.machines().await.len(), 2);
    plane.inject_into_new_machines(None).await;
    plane.inject(&joining, None).await;

    plane.settles().await;
    assert!(plane.history("member-removed").is_empty());
}

#[tokio::test]
async fn the_learner_of_a_failed_join_is_removed_and_the_replacement_joins() {
    let plane = Plane::running(cluster(1)).await;
    plane.inject_into_new_machines(Some("fail-join")).await;

    plane.edit(json!({"replicas": 3})).await;

    let failed = plane.wait_for_event("bootstrap-failed", 1).await;
    plane.wait_for_event("member-removed", 1).await;
    plane.wait_until("it says so", |plane| plane.message("ScalingUp").contains("failed to join")).await;
    plane.inject_into_new_machines(None).await;
    plane.ns.delete("Machine", &failed).await;
    plane.replaces(&failed).await;
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn forcing_a_machine_past_its_hook_still_removes_its_member() {
    let plane = Plane::running(cluster(3)).await;
    let machine = plane.names().await.remove(0);
    plane.ns.annotate(KCP, &plane.cluster.control_plane(), "cluster.x-k8s.io/paused", Some("")).await;
    plane.wait_until("it is paused", |plane| plane.is("Paused")).await;

    plane.ns.delete("Machine", &machine).await;
    plane
        .ns
        .annotate("Machine", &machine, "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup", None)
        .await;
    plane.ns.wait_until_gone("Machine", &machine).await;
    plane.ns.annotate(KCP, &plane.cluster.control_plane(), "cluster.x-k8s.io/paused", None).await;

    plane.settles().await;
    assert_eq!(plane.history("member-removed"), [machine]);
    plane.assert_unharmed().await;
}
