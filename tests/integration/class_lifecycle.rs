//! A ClusterClass from its creation to its deletion, with a Cluster that is paused and so makes nothing.

use crate::support::*;

const PAUSED: &str = "cluster.x-k8s.io/paused";

fn assert_refused(outcome: kube::Result<Value>, why: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(&error, kube::Error::Api(status) if status.message.contains(why)), "{error}");
}

#[tokio::test]
async fn a_class_owns_its_templates_checks_its_clusters_and_outlasts_them() {
    let (library, team) = (Namespace::shared().await, Namespace::shared().await);
    let schema = json!({"openAPIV3Schema": {"type": "integer", "default": 8}});
    let class = Class::in_memory("standard")
        .in_namespace(library.name())
        .variable(json!({"name": "disk", "required": true, "schema": schema}));
    let cluster = |name| Cluster::in_memory(name).of_class(&class);
    let (kind, name) = ("ClusterClass", class.name());

    library.apply(&class.object()).await;
    let early = library.wait_for_condition(kind, name, "VariablesReady").await;
    assert_eq!(early.text("/status/variables/0/definitions/0/from"), "inline");
    assert!(early.message("RefVersionsUpToDate").contains("does not exist"));

    library.apply_all(&class.objects()).await;
    let stored = library.wait_for_condition(kind, name, "RefVersionsUpToDate").await;
    for part in Part::ALL {
        let template = library.get(class.template_kind(part), class.template_name(part)).await;
        assert_eq!(template.text("/metadata/ownerReferences/0/uid"), stored.uid());
    }

    assert_refused(team.try_create(&cluster("wrong").variable("disk", json!("big")).object()).await, "variables[disk]");
    let mut user = cluster("user").object();
    user["metadata"]["annotations"] = json!({PAUSED: ""});
    assert_eq!(team.create(&user).await["spec"]["topology"]["variables"], json!([{"name": "disk", "value": 8}]));
    let upgrade = json!({"spec": {"topology": {"version": "v1.34.99"}}});
    assert_refused(team.try_patch("Cluster", "user", upgrade).await, "not provisioned");
    assert_refused(library.try_patch(kind, name, json!({"spec": {"workers": null}})).await, "would break Cluster");

    let refusal = library.try_delete(kind, name).await.unwrap_err().to_string();
    assert_says(&refusal, &[&format!("is used by Cluster {}/user", team.name())]);

    team.wait_for_condition("Cluster", "user", "Paused").await;
    team.delete("Cluster", "user").await;
    library.delete(kind, name).await;
    team.annotate("Cluster", "user", PAUSED, None).await;
    team.wait_until_gone("Cluster", "user").await;
    library.wait_until_gone(kind, name).await;
    library.wait_until_gone(class.template_kind(Part::Bootstrap), class.template_name(Part::Bootstrap)).await;
}
