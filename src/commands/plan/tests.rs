use serde_json::{Value, json};

use super::*;
use crate::client::template::Flavor;
use crate::render::yaml;

/// Plans the flavour `development` offline, after an edit of its class and its Cluster.
async fn planned(edit: impl FnOnce(&mut Value, &mut Value)) -> Result<Plan> {
    let mut objects = Flavor::Development.demo();
    let [.., class, cluster] = objects.as_mut_slice() else { panic!() };
    edit(class, cluster);
    offline(Files::parse(vec![Source::new("c.yaml", &yaml::write_all(&objects))], None)?).await
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

/// Adds a patch that sets one field of the control plane's kubeadm config.
fn patch(class: &mut Value, field: &str, template: &str) {
    let selector = class["spec"]["patches"][0]["definitions"][0]["selector"].clone();
    let path = format!("/spec/template/spec/kubeadmConfigSpec/{field}");
    let operation = json!({"op": "add", "path": path, "valueFrom": {"template": template}});
    let definition = json!({"selector": selector, "jsonPatches": [operation]});
    push(&mut class["spec"]["patches"], json!({"name": "mine", "definitions": [definition]}));
}

#[tokio::test]
async fn the_built_in_class_takes_the_variables_of_the_quick_start() {
    let plan = planned(|_, cluster| {
        let values = [("imageRepository", "example.org"), ("etcdImageTag", "3.6"), ("coreDNSImageTag", "v1.12.1")];
        cluster["spec"]["topology"]["variables"] =
            json!(values.map(|(name, value)| json!({"name": name, "value": value})));
    });
    let plane = plan.await.unwrap().changes.into_iter().find(|change| change.kind == "KubeadmControlPlane");
    let config = &plane.unwrap().after.unwrap()["spec"]["kubeadmConfigSpec"];

    let kubeadm = &config["clusterConfiguration"];
    let set = [&kubeadm["imageRepository"], &kubeadm["etcd"]["local"]["imageTag"], &kubeadm["dns"]["imageTag"]];
    assert_eq!(set, ["example.org", "3.6", "v1.12.1"]);
    assert_eq!(config.get("files"), None);
}

#[tokio::test]
async fn what_the_api_or_the_topology_would_refuse_is_refused_offline_with_its_place() {
    type Edit = fn(&mut Value, &mut Value);
    let cases: [(Edit, &[&str]); 8] = [
        (|class, _| class["metadata"]["name"] = json!("Quick Start"), &["metadata.name: must have only"]),
        (
            |class, _| patch(class, "format", "ok\n{{ fail \"no\" }}"),
            &["Cluster demo", "quick-start", "mine", "line 2"],
        ),
        (|class, _| patch(class, "formatt", "ignition"), &["a KubeadmControlPlane: spec.kubeadmConfigSpec.formatt"]),
        (|class, _| patch(class, "format", "xml"), &["spec.kubeadmConfigSpec.format: must be one of"]),
        (
            |class, _| class["spec"]["infrastructure"]["templateRef"]["name"] = json!("typo"),
            &["ClusterClass quick-start refers to DevClusterTemplate typo"],
        ),
        (
            |_, cluster| cluster["spec"]["topology"]["classRef"]["name"] = json!("typo"),
            &["refers to ClusterClass typo"],
        ),
        (
            |_, cluster| cluster["spec"]["topology"]["variables"][0]["value"]["warn"] = json!("loudly"),
            &["c.yaml:", "document 7: Cluster demo: spec.topology.variables[podSecurityStandard].value.warn"],
        ),
        (|_, cluster| cluster["spec"]["topology"]["controlPlane"]["replicas"] = json!(2), &["spec.replicas"]),
    ];
    for (edit, parts) in cases {
        let error = planned(edit).await.unwrap_err().to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "expected {parts:?} in: {error}");
    }
}

#[tokio::test]
async fn an_external_patch_is_flagged_offline() {
    let plan = planned(|class, cluster| {
        let external = json!({"generatePatchesExtension": "make.far", "discoverVariablesExtension": "list.far"});
        push(&mut class["spec"]["patches"], json!({"name": "far", "external": external}));
        push(&mut cluster["spec"]["topology"]["variables"], json!({"name": "theirs", "value": 1}));
    });
    let warnings = plan.await.unwrap().warnings;
    assert!(warnings.len() == 2 && warnings[0].contains("external patch far"), "{warnings:?}");
}
