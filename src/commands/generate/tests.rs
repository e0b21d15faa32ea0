use std::fs;

use super::*;
use crate::client::Error;
use crate::client::template::{Flavor, Shape};
use crate::host::Progress;

const CLUSTER: &str = "\
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: '${CLUSTER_NAME}'}
spec: {topology: {class: '${T_CLASS:=small}', version: '${KUBERNETES_VERSION}'}}
";
const CLASS: &str =
    "{apiVersion: cluster.x-k8s.io/v1beta2, kind: ClusterClass, metadata: {name: small}, x: '${T_KEY}'}";

struct Silent;

impl Progress for Silent {
    fn step(&self, _: &str) {}
    fn note(&self, _: &str) {}
}

fn request(origin: Origin, configuration: &Configuration) -> Request<'_> {
    Request {
        name: Some("demo"),
        namespace: Some("team"),
        shape: Shape::default(),
        no_cni: false,
        host: &|written| Ok(written.unwrap_or_default()),
        origin,
        configuration,
        api: None,
        home: None,
    }
}

async fn kinds(request: Request<'_>) -> Vec<String> {
    let documents = yaml::read(&request.manifest(&Silent).await.unwrap()).unwrap();
    assert!(documents.iter().all(|document| document["metadata"]["namespace"] == "team"));
    documents.iter().map(|document| document["kind"].as_str().unwrap().to_owned()).collect()
}

/// The provider `mine`, whose newest release has the flavour `tiny`.
fn repository() -> (tempfile::TempDir, Configuration) {
    let folder = tempfile::tempdir().unwrap();
    for release in ["v1.9.0", "v1.10.0", "v2.0.0-rc.1"] {
        fs::create_dir(folder.path().join(release)).unwrap();
    }
    fs::write(folder.path().join("v1.10.0/cluster-template-tiny.yaml"), CLUSTER).unwrap();
    fs::write(folder.path().join("v1.10.0/clusterclass-small.yaml"), CLASS).unwrap();
    let text = format!(
        "T_KEY: secret\nT_ROOT: {}\nproviders: [{{name: mine, type: InfrastructureProvider, url: 'file://${{T_ROOT}}/latest/c.yaml'}}]",
        folder.path().display()
    );
    (folder, Configuration::parse(&Source::new("clusterctl.yaml", &text)).unwrap())
}

#[tokio::test]
async fn a_flavour_brings_its_class_and_a_template_of_the_users_stays_as_it_is() {
    let (folder, configuration) = repository();
    let flavor = Origin::of_flavor(Some("mine"), Some("tiny"), &configuration).unwrap();
    assert_eq!(kinds(request(flavor, &configuration)).await, ["ClusterClass", "Cluster"]);

    let own = Origin::Own(folder.path().join("v1.10.0/cluster-template-tiny.yaml"));
    assert_eq!(kinds(request(own, &configuration)).await, ["Cluster"]);

    let built_in = kinds(request(Origin::BuiltIn(Flavor::Development), &configuration)).await;
    assert!(built_in.contains(&"ClusterClass".to_owned()) && built_in.ends_with(&["Cluster".to_owned()]));
}

#[tokio::test]
async fn the_list_of_variables_covers_the_class_and_shows_no_secret() {
    let (_folder, configuration) = repository();
    let flavor = Origin::of_flavor(Some("mine:v1.10.0"), Some("tiny"), &configuration).unwrap();
    let mut listed = request(flavor, &configuration).variables(&Silent).await.unwrap();

    assert!(listed.remove("KUBERNETES_VERSION").unwrap().is_some());
    let listed: Vec<_> = listed.iter().map(|(name, default)| (name.as_str(), default.as_deref())).collect();
    assert_eq!(listed, [("CLUSTER_NAME", Some("demo")), ("T_CLASS", Some("small")), ("T_KEY", None)]);
}

#[test]
fn only_the_docker_provider_has_built_in_flavours() {
    let origin = |provider, flavor| Origin::of_flavor(provider, flavor, &Configuration::default());
    assert!(matches!(origin(Some("docker:v1.14.0"), Some("development")), Ok(Origin::BuiltIn(Flavor::Development))));
    assert!(matches!(origin(None, Some("tiny")), Err(Error::Template(template::Error::UnknownFlavor(_)))));
    assert!(matches!(origin(Some("aws"), None), Err(Error::Template(template::Error::UnknownProvider(_)))));
}
