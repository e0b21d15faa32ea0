//! A restore from backup brings objects back without their owners, finalizers and status.

use std::collections::BTreeMap;

use crate::support::*;

/// Each object's owners and finalizers, in no particular order.
async fn ties(ns: &Namespace) -> BTreeMap<String, Vec<String>> {
    let of = |object: &Value| {
        let ties =
            ["/metadata/ownerReferences", "/metadata/finalizers"].into_iter().flat_map(|path| object.items(path));
        let mut ties: Vec<_> = ties.map(Value::to_string).collect();
        ties.sort();
        (format!("{}/{}", object.kind(), object.name()), ties)
    };
    ns.everything().await.iter().map(of).collect()
}

#[tokio::test]
async fn stripping_a_paused_cluster_of_owners_finalizers_and_status_replaces_nothing() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    ns.create_running(&cluster).await;
    ns.goes_quiet().await;
    let before = ties(&ns).await;

    ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": true}})).await;
    let has_paused = |object: &Value| object.condition("Paused").is_null() || object.is("Paused");
    ns.wait_for("everything to pause", async || ns.everything().await.iter().all(has_paused)).await;
    for object in ns.everything().await {
        ns.patch(object.kind(), object.name(), json!({"metadata": {"ownerReferences": null, "finalizers": null}}))
            .await;
        if !object["status"].is_null() {
            ns.patch_status(object.kind(), object.name(), json!({"status": null})).await;
        }
    }
    ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": false}})).await;

    ns.wait_for_condition("Cluster", cluster.name(), "Available").await;
    ns.wait_for_machines(&cluster, 2).await;
    ns.goes_quiet().await;
    assert_eq!(ties(&ns).await, before);
    let history = ns.history(&cluster);
    assert_eq!((history.of("machine-created").len(), history.of("init-started").len()), (2, 1));
}
