//! What `up` and `down` make of a user's files, and of what else is in the management API.

use tokio::process::Command;

use crate::cli::User;
use crate::support::*;

/// A YAML parser changes or refuses each of these, unless it is escaped.
const TEXT: &str = "a\u{85}b \u{2028} c\u{7f}\u{feff}";

#[tokio::test]
async fn a_file_arrives_as_kubectl_would_send_it_and_cannot_take_its_cluster_back() {
    let user = User::new().await;
    let file = |version: &str| {
        let mut objects = Cluster::in_memory("demo").workers(1).version(version).objects();
        let plane = objects.iter_mut().find(|object| object.kind() == "KubeadmControlPlane").unwrap();
        plane["spec"]["kubeadmConfigSpec"]["preKubeadmCommands"] = Value::Null;
        objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": TEXT}}));
        // As one JSON document, since in YAML the text would need escapes.
        user.save(&[json!({"apiVersion": "v1", "kind": "List", "items": objects})]);
    };
    file("v1.33.99");
    user.run("up -f cluster.yaml").await.success();
    assert_eq!(user.ns.get("ConfigMap", "a").await["data"]["k"], TEXT);

    let machines = user.json("get machines -o json").await;
    file("1.33");
    assert_eq!(user.json("plan -f cluster.yaml -o json").await["changes"], json!([]));
    user.run("up -f cluster.yaml").await.success();
    user.run("up demo --kubernetes-version 1.33").await.success();
    assert_eq!(user.json("get machines -o json").await, machines);

    user.run("up demo --kubernetes-version 1.34").await.success();
    assert_says(&user.run("up -f cluster.yaml").await.failure(), &["cluster.yaml:1", "cannot go back to v1.33.4"]);
    assert_eq!(user.ns.get("KubeadmControlPlane", "demo-cp").await["spec"]["version"], "v1.34.3");
}

#[tokio::test]
async fn a_topology_hands_on_text_as_it_is() {
    let user = User::new().await;
    let annotated = json!({"controlPlane": {"metadata": {"annotations": {"note": TEXT}}}});
    let cluster = Cluster::in_memory("demo").of_class(&Class::in_memory("small")).with_topology(annotated);
    user.save(&[json!({"apiVersion": "v1", "kind": "List", "items": cluster.objects()})]);

    user.run("up -f cluster.yaml").await.success();

    assert_eq!(user.ns.list("KubeadmControlPlane").await[0].annotation("note"), Some(TEXT));
}

#[tokio::test]
async fn up_takes_nothing_of_another_cluster_and_down_all_leaves_other_providers_clusters() {
    let user = User::new().await;
    let mut cloud = Cluster::in_memory("cloud").object();
    cloud["spec"]["infrastructureRef"]["kind"] = "AWSCluster".into();
    user.ns.create(&cloud).await;
    let mut objects = Cluster::in_memory("demo").objects();
    objects[1]["metadata"]["name"] = "flavoured".into();
    user.ns.create(&objects[1]).await;
    let refusal = user.run("up flavoured --flavor in-memory").await.failure();
    assert_says(&refusal, &["DevCluster flavoured exists, and was not made for cluster flavoured"]);

    let mut objects = Cluster::in_memory("demo").objects();
    user.save(&objects);
    user.run("up -f cluster.yaml").await.success();
    objects[0]["metadata"]["name"] = "copy".into();
    user.save(&objects);
    assert_says(&user.run("up -f cluster.yaml").await.failure(), &["belongs to cluster demo"]);

    let report = user.run("down --all").await.success();

    assert_says(&report, &["demo is deleted", "cloud stays: AWSCluster cloud is another provider's"]);
    assert!(!user.ns.get("Cluster", "cloud").await.is_deleting());
    user.ns.get("DevCluster", "flavoured").await;
}

#[tokio::test]
async fn many_objects_need_few_open_files() {
    let user = User::new().await;
    let map = |at| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("map-{at}")}});
    user.save(&[Cluster::in_memory("demo").objects(), (0..120).map(map).collect()].concat());

    for line in ["plan -f cluster.yaml", "up -f cluster.yaml", "down --all"] {
        let capdock = user.command(line).into_std();
        // This lowers the hard limit too.
        let mut limited = Command::new("sh");
        limited.args(["-c", r#"ulimit -n 100 && exec "$@""#, "sh"]).arg(capdock.get_program()).args(capdock.get_args());
        limited.envs(capdock.get_envs().filter_map(|(name, value)| Some((name, value?))));
        finish(limited.current_dir(capdock.get_current_dir().unwrap())).await.success();
    }
    assert!(user.ns.find("ConfigMap", "map-0").await.is_none());
}

#[tokio::test]
async fn an_error_that_blocks_a_controller_is_in_a_condition_until_it_is_over() {
    let user = User::new().await;
    let none = json!({"count/machinesets.cluster.x-k8s.io": "0"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": none}});
    user.ns.create(&quota).await;
    user.ns.patch_status("ResourceQuota", "q", json!({"status": {"hard": none, "used": none}})).await;
    let cluster = Cluster::in_memory("demo").workers(1);
    user.ns.apply_all(&cluster.objects()).await;

    let is_told = |it: &Value| it.reason("Reconciled") == "ReconcileError";
    user.ns.wait_until("MachineDeployment", &cluster.deployment(), "tells of its error", is_told).await;
    assert_says(&user.run("describe cluster demo").await.success(), &["Reconciled=False", "exceeded quota: q"]);

    user.ns.delete("ResourceQuota", "q").await;
    user.run("up demo").await.success();
    assert_eq!(*user.ns.get("MachineDeployment", &cluster.deployment()).await.condition("Reconciled"), Value::Null);
}
