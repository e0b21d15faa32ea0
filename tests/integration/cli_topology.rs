//! The command line on clusters that have a class, pools or add-ons.

use std::collections::BTreeSet;

use crate::cli::User;
use crate::support::*;

const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";

/// A class whose one patch gives the workers this command.
fn class_running(template: &str) -> Class {
    let class = Class::in_memory("quick");
    let path = "/spec/template/spec/preKubeadmCommands";
    let operations = json!([{"op": "add", "path": path, "valueFrom": {"template": template}}]);
    let patch = json!({"name": "greet", "definitions": [class.definition(Part::Bootstrap, operations)]});
    class.patch(patch)
}

fn add_on() -> Vec<Value> {
    let greeting =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeting", "namespace": "default"}});
    vec![
        json!({
            "apiVersion": "addons.cluster.x-k8s.io/v1beta2", "kind": "ClusterResourceSet", "metadata": {"name": "hello"},
            "spec": {
                "clusterSelector": {"matchLabels": {"capdock/cni": "builtin"}},
                "resources": [{"kind": "ConfigMap", "name": "hello"}],
            },
        }),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hello"}, "data": {"all": greeting.to_string()}}),
    ]
}

/// The Machines that a plan of `cluster.yaml` would replace or delete.
async fn doomed(user: &User) -> BTreeSet<String> {
    let plan = user.json("plan -f cluster.yaml -o json").await;
    plan.items("/machines").iter().map(|machine| machine.text("/name").to_owned()).collect()
}

async fn machines(user: &User) -> BTreeSet<String> {
    user.ns.list("Machine").await.iter().map(|machine| machine.name().to_owned()).collect()
}

/// Runs `up -f`, and expects exactly the Machines to go that the plan has named.
async fn up_as_planned(user: &User, going: usize) {
    let (before, planned) = (machines(user).await, doomed(user).await);
    user.run("up -f cluster.yaml").await.success();
    assert_eq!((&before - &machines(user).await, planned.len()), (planned, going));
    assert_eq!(user.run("plan -f cluster.yaml").await.success(), "Nothing would change.\n");
}

#[tokio::test]
async fn up_explains_a_broken_patch_and_follows_each_edit_as_plan_foretells_it() {
    let user = User::new().await;
    let cluster = |template| Cluster::in_memory("demo").of_class(&class_running(template)).workers(1).pool(1);
    let save = |template| user.save(&[cluster(template).objects(), add_on()].concat());

    user.save(&[cluster("").object()]);
    assert_says(&user.run("up -f cluster.yaml").await.failure(), &["refers to ClusterClass quick"]);
    save("- echo\n- {{ fail \"no luck\" }}");
    assert_says(&user.run("up -f cluster.yaml").await.failure(), &["quick", "greet", "line 2", "no luck"]);
    assert_says(&user.run("describe cluster demo").await.success(), &["Stuck", "no luck"]);

    save("[echo one]");
    user.run("up -f cluster.yaml").await.success();
    let workload = user.run("get kubeconfig demo").await.success();
    let workload = Objects::connect(kube::config::Kubeconfig::from_yaml(&workload).unwrap()).await;
    assert_eq!(workload.list("Node").await.iter().filter(|node| node.is("Ready")).count(), 3);
    workload.get("ConfigMap", "greeting").await;
    let tree = user.run("describe cluster demo").await.success();
    assert_says(&tree, &["ClusterClass/quick", "MachinePool/demo-mp-0-", "ClusterResourceSet/hello", "for nothing"]);
    assert_eq!(user.json("get clusters -o json").await[0]["class"], "quick");

    // The class alone, with no Cluster in the file.
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"a": "hunter2"}});
    user.save(&[class_running("[echo two]").object(), secret]);
    user.ns.goes_quiet().await;
    let before = user.ns.everything().await;
    let plan = user.run("plan -f cluster.yaml").await.success();
    assert_says(&plan, &["# replace KubeadmConfigTemplate", "- echo two", "Machines: 1 to replace."]);
    assert!(!user.run("plan -f cluster.yaml -o json").await.success().contains("aHVudGVyMg"));
    assert_eq!(user.ns.everything().await, before);

    save("[echo two]");
    up_as_planned(&user, 1).await;

    user.run("down demo").await.success();
    let left: BTreeSet<_> = user.ns.everything().await.iter().map(|it| it.name().to_owned()).collect();
    assert_eq!(Vec::from_iter(left), ["hello", "quick", "quick-cluster", "quick-cp", "quick-worker"]);
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_topology_is_upgraded_restarted_scaled_and_shrunk() {
    let user = User::new().await;
    let bare = Cluster::in_memory("demo").of_class(&Class::in_memory("quick")).workers(1);
    user.save(&bare.clone().pool(1).version(OLD).objects());
    user.run("up -f cluster.yaml").await.success();

    user.save(&bare.clone().pool(1).version(NEW).objects());
    up_as_planned(&user, 3).await;
    assert_says(&user.run(&format!("up demo --kubernetes-version {OLD}")).await.failure(), &["spec.topology.version"]);

    let before = machines(&user).await;
    assert_says(&user.run("rollout restart demo").await.stderr, &["is left as it is"]);
    user.run("rollout status demo").await.success();
    assert_eq!((&before - &machines(&user).await).len(), 2);

    user.save(&bare.version(NEW).objects());
    up_as_planned(&user, 1).await;
    user.run("up demo --workers 2").await.success();
    assert_eq!(user.machines("worker").await.len(), 2);
}

#[tokio::test]
async fn plan_offline_needs_neither_a_home_nor_docker_and_repeats_itself() {
    let home = Home::empty();
    let file = home.scratch("cluster.yaml");
    std::fs::write(&file, home.capdock(&["generate", "cluster", "demo", "--flavor", "development"]).await).unwrap();
    let no_docker = format!("unix://{}", home.scratch("docker.sock").display());
    let plan = async |flags: &[&str]| {
        finish(home.command(&["plan", "-f"]).arg(&file).args(flags).env("DOCKER_HOST", &no_docker)).await
    };

    let first = plan(&["--offline"]).await.success();

    assert_says(&first, &["# create MachineDeployment demo-md-0-"]);
    assert_eq!(plan(&["--offline"]).await.success(), first);
    assert_says(&plan(&[]).await.failure(), &["--offline"]);
    assert!(!home.path().exists());
}
