//! `--to-directory` and `--from-directory`.

use crate::support::*;

fn names(objects: &[Value]) -> Vec<String> {
    objects.iter().map(|object| format!("{}/{}", object.kind(), object.name())).collect()
}

#[tokio::test]
async fn a_topology_that_is_saved_deleted_and_restored_keeps_its_machines_and_the_owners_of_its_fields() {
    let (ns, class) = (Namespace::shared().await, Class::in_memory("class"));
    let labelled = json!({"metadata": {"labels": {"team": "a"}}});
    let cluster = Cluster::in_memory("a").of_class(&class).workers(1).pool(1).with_deployment(labelled);
    let directory = ns.home().scratch(ns.name()).display().to_string();
    let run = async |flag| ns.home().run(&["move", "-n", ns.name(), flag, &directory]).await;
    assert!(run("--to-directory").await.failure().contains("there is no Cluster in namespace"));

    ns.apply_all(&addons::small_addon()).await;
    ns.create_running(&cluster).await;
    let before = ns.everything().await;
    // One more for the add-on's ConfigMap.
    assert_eq!(
        run("--to-directory").await.success(),
        format!("Saved cluster {}/a: {} objects.\n", ns.name(), before.len() + 1)
    );
    assert_eq!(ns.get("Cluster", "a").await["spec"]["paused"], Value::Null);
    assert_says(&run("--from-directory").await.failure(), &["already has other objects"]);

    ns.pause(&["a"]).await;
    let add_ons = [ns.get("ClusterResourceSet", "addon").await, ns.get("ConfigMap", "addon").await];
    ns.delete_as_clusterctl(add_ons.iter().chain(before.iter().rev())).await;
    run("--from-directory").await.success();

    ns.wait_for_condition("Cluster", "a", "TopologyReconciled").await;
    ns.wait_for_condition("Cluster", "a", "Available").await;
    ns.apply(&cluster.clone().with_deployment(json!({"metadata": null})).object()).await;
    ns.wait_for("the label to go", async || ns.deployment_of(&cluster, "md-0").await.label("team").is_none()).await;
    ns.goes_quiet().await;
    assert_eq!(names(&ns.everything().await), names(&before));
    let history = ns.history(&cluster);
    assert_eq!((history.of("machine-created").len(), history.of("init-started").len()), (3, 1));
}
