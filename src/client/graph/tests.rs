use serde_json::{Value, json};

use super::select::{Inventory, select};
use super::*;
use crate::api::keys::group;
use crate::client::view::fixture;

/// `path` is `Kind/namespace/name`, and also the UID.
pub(crate) fn object(path: &str, owners: &[&str], rest: Value) -> Dynamic {
    let [kind, namespace, name] = path.split('/').collect::<Vec<_>>().try_into().unwrap();
    let owner = |uid| json!({"apiVersion": "any/v1", "kind": "Any", "name": "any", "uid": uid});
    let mut body = json!({"metadata": {
        "name": name,
        "namespace": Some(namespace).filter(|namespace| !namespace.is_empty()),
        "uid": path,
        "ownerReferences": owners.iter().map(owner).collect::<Vec<_>>(),
    }});
    json_patch::merge(&mut body, &rest);
    fixture::object(if kind.starts_with("ClusterResourceSet") { group::ADDONS } else { group::CORE }, kind, body)
}

fn plain(path: &str, owners: &[&str]) -> Dynamic {
    object(path, owners, json!({}))
}

fn of_class(path: &str, namespace: &str) -> Dynamic {
    object(path, &[], json!({"spec": {"topology": {"classRef": {"namespace": namespace, "name": "class"}}}}))
}

pub(crate) fn graph(objects: Vec<Dynamic>, chosen: impl Fn(&Dynamic) -> bool) -> Graph {
    select(&Inventory { objects, ..Inventory::default() }, "a", chosen)
}

/// The objects of one role, owners first.
fn paths(graph: &Graph, role: MoveRole) -> Vec<&str> {
    graph.items.iter().filter(|it| it.role == role).map(|it| it.object.metadata.uid.as_deref().unwrap()).collect()
}

#[test]
fn a_cluster_takes_what_it_owns_and_its_own_secrets_and_copies_what_its_specs_name() {
    let files = json!({"spec": {"files": [{"contentFrom": {"secret": {"name": "licence", "key": "text"}}}]}});
    let objects = vec![
        object("KubeadmConfig/a/m", &["Machine/a/m"], files),
        plain("Machine/a/m", &["Cluster/a/one"]),
        plain("Cluster/a/one", &[]),
        plain("Secret/a/one-apiserver-etcd-client", &[]),
        plain("Secret/a/one-password", &[]),
        plain("Secret/a/licence", &[]),
        plain("Secret/b/one-ca", &[]),
    ];
    let graph = graph(objects, |_| true);

    let members = ["Cluster/a/one", "Machine/a/m", "Secret/a/one-apiserver-etcd-client", "KubeadmConfig/a/m"];
    assert_eq!(paths(&graph, MoveRole::Part), members);
    assert_eq!(paths(&graph, MoveRole::Shared), ["Secret/a/licence"]);
    assert_eq!(graph.items.len(), 5);
}

#[test]
fn a_class_leaves_only_if_it_is_in_the_namespace_and_no_cluster_that_stays_uses_it() {
    let with = |class_namespace: &str, others: Vec<Dynamic>| {
        let class = format!("ClusterClass/{class_namespace}/class");
        let template = plain(&format!("Template/{class_namespace}/t"), &[&class]);
        let objects = [of_class("Cluster/a/one", class_namespace), template, plain(&class, &[])];
        let graph = graph(objects.into_iter().chain(others).collect(), |_| true);
        assert_eq!(graph.objects().map(Dynamic::kind).collect::<Vec<_>>(), ["ClusterClass", "Cluster", "Template"]);
        (paths(&graph, MoveRole::Companion).len(), paths(&graph, MoveRole::Shared).len())
    };

    assert_eq!(with("a", vec![]), (2, 0));
    assert_eq!(with("a", vec![of_class("Cluster/b/two", "a")]), (0, 2));
    assert_eq!(with("b", vec![]), (0, 2));
}

#[test]
fn one_cluster_takes_its_binding_and_leaves_what_others_hold_too() {
    let set = "ClusterResourceSet/a/cni";
    let objects = vec![
        plain("Cluster/a/one", &[]),
        plain("Cluster/a/two", &[]),
        plain(set, &[]),
        plain("ConfigMap/a/cni", &[set]),
        plain("ClusterResourceSetBinding/a/one", &[set]),
        plain("ClusterResourceSetBinding/a/two", &[set]),
        plain("Template/a/t", &["Cluster/a/one", "Cluster/a/two"]),
    ];
    let graph = graph(objects, |root| root.name() == "one");

    assert_eq!(paths(&graph, MoveRole::Part), ["Cluster/a/one", "ClusterResourceSetBinding/a/one"]);
    assert_eq!(paths(&graph, MoveRole::Shared), [set, "ConfigMap/a/cni", "Template/a/t"]);
    assert_eq!(graph.items.len(), 5);
}

#[test]
fn what_is_labelled_moves_and_a_global_hierarchy_is_copied() {
    let labelled = |path, label: &str| object(path, &[], json!({"metadata": {"labels": {label: ""}}}));
    let objects = vec![
        labelled("ConfigMap/a/notes", "clusterctl.cluster.x-k8s.io/move"),
        labelled("Identity//account", "clusterctl.cluster.x-k8s.io/move-hierarchy"),
        plain("Secret/system/key", &["Identity//account"]),
        plain("Identity//other", &[]),
    ];
    let graph = graph(objects, |_| true);

    assert_eq!(paths(&graph, MoveRole::Companion), ["ConfigMap/a/notes"]);
    assert_eq!(paths(&graph, MoveRole::Shared), ["Identity//account", "Secret/system/key"]);
}

#[test]
fn objects_that_own_each_other_still_come_in_an_order() {
    let objects = vec![plain("Machine/a/m", &["Cluster/a/one"]), plain("Cluster/a/one", &["Machine/a/m"])];

    assert_eq!(paths(&graph(objects, |_| true), MoveRole::Part), ["Cluster/a/one", "Machine/a/m"]);
}
