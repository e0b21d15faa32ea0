//! `generate`, as a script that was written for clusterctl runs it.

use std::fs;

use axum::Router;
use axum::response::{Html, Redirect};
use axum::routing::get;
use tokio::net::TcpListener;

use crate::support::*;

const TEMPLATE: &str = "\
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: '${CLUSTER_NAME}', labels: {team: '${TEAM,,}', tier: '${TIER:=dev}'}}
spec: {topology: {classRef: {name: small}, version: '${KUBERNETES_VERSION}'}}
";
const CLASS: &str = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: ClusterClass, metadata: {name: small}}";

/// Serves the template with its class beside it, and gives the address.
async fn server() -> String {
    let routes = Router::new()
        .route("/v1/template.yaml", get(TEMPLATE))
        .route("/v1/clusterclass-small.yaml", get(CLASS))
        .route("/v1/clusterctl.yaml", get("TEAM: Remote"))
        .route("/latest.yaml", get(async || Redirect::temporary("v1/template.yaml")))
        .route("/page", get(Html("<!DOCTYPE html>")));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

/// Runs `capdock generate` for a user whose files are in `folder`.
async fn generate(home: &Home, folder: &tempfile::TempDir, line: &str, variables: &[(&str, &str)]) -> Finished {
    let mut command = home.command(&["generate"]);
    command.args(line.split(' ')).current_dir(folder).env("HOME", folder.path()).env_remove("XDG_CONFIG_HOME");
    finish(command.envs(variables.iter().copied())).await
}

#[tokio::test]
async fn a_template_at_a_url_is_filled_in_from_the_environment_and_then_the_configuration() {
    let (home, folder, server) = (Home::empty(), tempfile::tempdir().unwrap(), server().await);
    let run = async |line: &str, variables: &[(&str, &str)]| generate(&home, &folder, line, variables).await;
    let line = format!("cluster demo --from {server}/latest.yaml");

    assert_says(&run(&line, &[]).await.failure(), &["latest.yaml: no value for TEAM"]);
    let listed = run(&format!("{line} --list-variables"), &[]).await.success();
    assert_says(
        &listed,
        &["Required Variables:\n  - TEAM\n\nOptional Variables:\n", "  - TIER  ", "(defaults to dev)"],
    );

    fs::create_dir(folder.path().join(".cluster-api")).unwrap();
    fs::write(folder.path().join(".cluster-api/clusterctl.yaml"), "TEAM: Filed\nKUBERNETES_VERSION: 1.33\n").unwrap();
    assert_says(&run(&line, &[]).await.success(), &["team: filed", "version: v1.33.4"]);
    assert_says(&run(&line, &[("TEAM", "Set")]).await.success(), &["team: set"]);
    run(&format!("{line} --config {server}/v1/clusterctl.yaml --write-to out.yaml"), &[]).await.success();
    assert_says(&fs::read_to_string(folder.path().join("out.yaml")).unwrap(), &["team: remote"]);

    assert_says(&run(&format!("yaml --from {server}/typo.yaml"), &[]).await.failure(), &["404"]);
    assert_says(&run(&format!("yaml --from {server}/page"), &[]).await.failure(), &["web page"]);
    assert_says(&run("cluster demo --config typo.yaml", &[]).await.failure(), &["no configuration file typo.yaml"]);
    assert_eq!(run("cluster demo --flavor tiny", &[]).await.code, Some(2));
}

#[tokio::test]
async fn a_class_is_added_where_the_management_api_lacks_it() {
    let (ns, folder, server) = (Namespace::shared().await, tempfile::tempdir().unwrap(), server().await);
    let run = async |flags: &str| {
        generate(ns.home(), &folder, &format!("cluster demo -n {} {flags}", ns.name()), &[("TEAM", "a")])
            .await
            .success()
    };
    assert_says(&run(&format!("--from {server}/v1/template.yaml")).await, &["kind: ClusterClass"]);

    let flavor = "--infrastructure docker --flavor development";
    let mut objects = serde_saphyr::from_multiple::<Value>(&run(flavor).await).unwrap();
    objects.pop();
    ns.apply_all(&objects).await;
    let alone = run(&format!("{flavor} --kubeconfig {}", ns.home().path().join("kubeconfig").display())).await;
    assert_eq!(alone.matches("---\n").count(), 1, "{alone}");

    ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": "mine"}, "data": {"template": TEMPLATE}})).await;
    assert_says(&run(&format!("--from-config-map mine --from-config-map-namespace {}", ns.name())).await, &["team: a"]);
}

#[tokio::test]
async fn a_cluster_of_the_docker_kinds_keeps_them_when_its_flavour_is_applied_again() {
    let (ns, folder) = (Namespace::shared().await, tempfile::tempdir().unwrap());
    let generated =
        async || generate(ns.home(), &folder, &format!("cluster demo -n {}", ns.name()), &[]).await.success();
    let objects = |manifest: &str| serde_saphyr::from_multiple::<Value>(manifest).unwrap();
    let new = generated().await;
    let earlier = new.replace("kind: Dev", "kind: Docker");
    // With no infrastructure objects, no container is made.
    let owners = |manifest| objects(manifest).into_iter().filter(|it| !it.text("/apiVersion").starts_with("infra"));
    ns.apply_all(&owners(&earlier).collect::<Vec<_>>()).await;

    let again = generated().await;
    assert!(again.contains("kind: DockerMachineTemplate") && !again.contains("kind: Dev"), "{again}");
    for owner in owners(&new).filter(|it| it.kind() != "KubeadmConfigTemplate") {
        let refusal = ns.try_patch(owner.kind(), owner.name(), json!({"spec": owner["spec"]})).await.unwrap_err();
        assert_says(&refusal.to_string(), &["would replace the cluster's machines"]);
    }
}
