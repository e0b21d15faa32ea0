//! A cluster stays itself whatever clients do to its objects, and a copy of its objects is a new cluster.

use crate::support::*;

const IDENTITY: &str = "capdock/identity";

async fn id_of(ns: &Namespace, cluster: &Cluster) -> Value {
    let record = ns.get("Cluster", cluster.name()).await.annotation(IDENTITY).map(serde_json::from_str::<Value>);
    record.unwrap().unwrap()["id"].take()
}

/// The cluster works, and has had no Machine and no `kubeadm init` but its first.
async fn assert_untouched(ns: &Namespace, cluster: &Cluster) {
    ns.wait_for_condition("Cluster", cluster.name(), "Available").await;
    ns.wait_for_machines(cluster, cluster.size()).await;
    ns.goes_quiet().await;
    let history = ns.history(cluster);
    assert_eq!((history.of("machine-created").len(), history.of("init-started").len()), (cluster.size(), 1));
    assert_eq!(ns.workload(cluster).await.list("Node").await.len(), cluster.size());
}

#[tokio::test]
async fn replacing_a_clusters_objects_or_all_their_annotations_loses_no_record() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    ns.create_running(&cluster).await;
    ns.annotate("Cluster", "a", "capdock/loaded-images", Some(r#"{"version":1,"images":[]}"#)).await;
    let records = async || ns.get("Cluster", "a").await["metadata"]["annotations"].take();
    let (before, while_running) = (records().await, exported(&ns.get("Cluster", "a").await));

    for object in cluster.objects() {
        ns.replace(&object).await;
    }
    for mut machine in ns.list("DevMachine").await {
        json_patch::merge(&mut machine, &json!({"spec": {"providerID": null}}));
        ns.replace(&machine).await;
    }
    for object in ns.everything().await {
        ns.try_replace_annotations(&object, json!({})).await.unwrap();
    }
    assert_eq!(records().await, before);
    assert_untouched(&ns, &cluster).await;

    ns.home().capdock(&["stop", "a", "-n", ns.name()]).await;
    ns.wait_until("Cluster", "a", "says so", |it| it.reason("InfrastructureReady") == "Stopped").await;
    for manifest in [while_running, cluster.object()] {
        assert_eq!(ns.replace(&manifest).await.annotation("capdock/power"), Some("stopped"));
    }
    ns.home().capdock(&["start", "a", "-n", ns.name()]).await;
    assert_untouched(&ns, &cluster).await;
}

#[tokio::test]
async fn a_provider_id_comes_back_while_the_backend_cannot_look_at_the_machine() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(0));
    ns.create_running(&cluster).await;
    let before = ns.list("DevMachine").await.remove(0);

    let damage = json!({"metadata": {"annotations": {"capdock/fault": "unknown"}}, "spec": {"providerID": null}});
    ns.patch("DevMachine", before.name(), damage).await;

    let has_it = |it: &Value| it["spec"]["providerID"] == before["spec"]["providerID"] && it.is_false("Reconciled");
    ns.wait_until("DevMachine", before.name(), "has its provider ID, and tells of the error", has_it).await;
}

#[tokio::test]
async fn a_replaced_docker_cluster_keeps_its_load_balancer_and_takes_it_along_in_the_end() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::docker("replace").with("Cluster", json!({"spec": {"controlPlaneRef": null}}));
    let (name, manifest) = (cluster.name(), &cluster.objects()[..2]);
    let balancer = async || docker(&["ps", "--all", "--quiet", "--filter", &format!("name=^{name}-lb$")]).await;
    ns.apply_all(manifest).await;
    let before = (ns.wait_for_condition("DockerCluster", name, "Ready").await["spec"].take(), balancer().await);

    for object in manifest {
        ns.replace(object).await;
    }

    let has_endpoint = |it: &Value| !it.text("/spec/controlPlaneEndpoint/host").is_empty() && it.is("Ready");
    let after = ns.wait_until("DockerCluster", name, "serves again", has_endpoint).await["spec"].take();
    assert_eq!((after, balancer().await), before);
    ns.goes_quiet().await;
    ns.delete("Cluster", name).await;
    ns.wait_until_gone("Cluster", name).await;
    assert_eq!(balancer().await, "");
}

#[tokio::test]
async fn a_backup_that_is_restored_unpaused_with_the_cluster_first_finds_its_machines() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a").workers(1));
    ns.create_running(&cluster).await;
    let (id, mut backup) = (id_of(&ns, &cluster).await, ns.everything().await);
    ns.pause(&["a"]).await;
    ns.delete_as_clusterctl(backup.iter().rev()).await;

    // With no Machine and no Secret yet, only the backend can tell that this is no copy.
    for kind in ["Cluster", "DevCluster"] {
        ns.create(&exported(&backup.remove(backup.iter().position(|it| it.kind() == kind).unwrap()))).await;
    }
    ns.replace(&cluster.object()).await;
    ns.wait_for_condition("Cluster", "a", "InfrastructureReady").await;
    assert_eq!(id_of(&ns, &cluster).await, id);

    let owners = ["Machine", "MachineSet", "MachineDeployment", "KubeadmControlPlane"];
    backup.sort_by_key(|object| owners.iter().position(|kind| *kind == object.kind()));
    for object in &backup {
        ns.create(&exported(object)).await;
    }
    assert_untouched(&ns, &cluster).await;
}

/// Exports the objects of the manifest from a stopped cluster, deletes it, and applies the export.
async fn assert_an_export_comes_up(cluster: Cluster) {
    let (ns, name) = (Namespace::shared().await, cluster.name());
    ns.create_running(&cluster).await;
    ns.home().capdock(&["stop", name, "-n", ns.name()]).await;
    let (id, mut export) = (id_of(&ns, &cluster).await, Vec::new());
    for object in cluster.objects() {
        export.push(exported(&ns.get(object.kind(), object.name()).await));
    }
    ns.delete("Cluster", name).await;
    ns.wait_until_gone("Cluster", name).await;
    let is_left =
        |it: &Value| it.items("/metadata/ownerReferences").iter().any(|owner| owner["kind"] != "ClusterClass");
    ns.wait_for("the collector", async || !ns.everything().await.iter().any(is_left)).await;

    ns.apply_all(&export).await;

    let up = ns.wait_for_condition("Cluster", name, "Available").await;
    ns.wait_for_machines(&cluster, cluster.size()).await;
    assert_ne!(id_of(&ns, &cluster).await, id);
    let endpoint = &up["spec"]["controlPlaneEndpoint"];
    let endpoint = format!("{}:{}", endpoint.text("/host"), endpoint["port"]);
    assert_eq!(up.annotation("capdock/published-endpoint"), Some(endpoint.as_str()));

    ns.apply_all(&export).await;
    let again = ns.get("Cluster", name).await;
    assert_eq!((&again["metadata"]["annotations"], &again["spec"]), (&up["metadata"]["annotations"], &up["spec"]));
}

#[tokio::test]
async fn an_exported_cluster_that_is_applied_anew_comes_up() {
    assert_an_export_comes_up(Cluster::in_memory("a").workers(1)).await;
}

#[tokio::test]
async fn an_exported_topology_that_is_applied_anew_comes_up() {
    assert_an_export_comes_up(Cluster::in_memory("a").of_class(&Class::in_memory("class")).workers(1)).await;
}

#[tokio::test]
async fn with_the_daemon_down_a_write_that_would_drop_a_clusters_records_is_refused() {
    let (ns, cluster) = (Home::private(&[]).await.namespace().await, Cluster::in_memory("a"));
    ns.create_running(&cluster).await;
    ns.home().capdock(&["daemon", "stop"]).await;

    assert!(ns.try_replace_annotations(&cluster.object(), json!({})).await.is_err());
    ns.annotate("Cluster", "a", "team", Some("a")).await;
    ns.try_replace_annotations(&ns.get("DevCluster", "a").await, json!({})).await.unwrap();

    ns.home().start_daemon().await;
    assert_untouched(&ns, &cluster).await;
}
