use serde_json::{Value, json};

use crate::api::admission::{FieldError, Related, judge};
use crate::api::core::{Cluster, ClusterClass};

fn refusals(class: &ClusterClass, old: Option<&ClusterClass>, clusters: &[Cluster]) -> Vec<FieldError> {
    judge(class, old, &Related { clusters: clusters.to_vec(), ..Related::default() }, false)
}

fn template(kind: &str) -> Value {
    json!({"templateRef": {"apiVersion": "example.com/v1", "kind": kind, "name": "demo"}})
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// A spec patch that leaves one sort of deployment, `small`, with `patch` merged into it.
pub(in crate::api::admission) fn with_deployment(patch: Value) -> Value {
    let small =
        json!({"class": "small", "bootstrap": template("BootTemplate"), "infrastructure": template("HostTemplate")});
    json!({"workers": {"machineDeployments": [merged(small, &patch)]}})
}

/// A valid class, with `patch` merged into its spec.
pub(in crate::api::admission) fn class(name: &str, patch: &Value) -> ClusterClass {
    let plane = merged(template("PlaneTemplate"), &json!({"machineInfrastructure": template("HostTemplate")}));
    let spec =
        merged(with_deployment(json!({})), &json!({"infrastructure": template("SiteTemplate"), "controlPlane": plane}));
    let metadata = json!({"namespace": "team", "name": name});
    serde_json::from_value(json!({"metadata": metadata, "spec": merged(spec, patch)})).unwrap()
}

/// A Cluster of the class `standard`, with `patch` merged into its topology.
pub(in crate::api::admission) fn cluster(patch: &Value) -> Cluster {
    let workers = json!({"machineDeployments": [{"class": "small", "name": "md-0", "replicas": 1}]});
    let topology = json!({"classRef": {"name": "standard"}, "version": "v1.33.4", "workers": workers});
    let metadata = json!({"namespace": "team", "name": "dev"});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"topology": merged(topology, patch)}})).unwrap()
}

fn refused(patch: &Value, old: Option<&ClusterClass>) -> Vec<String> {
    refusals(&class("standard", patch), old, &[]).into_iter().map(|refusal| refusal.field).collect()
}

/// Each spec patch is refused for the one field, which is given by its end, or accepted if that is empty.
#[track_caller]
fn expect(old: Option<&ClusterClass>, cases: &[(Value, &str)]) {
    for (patch, field) in cases {
        let refused = refused(patch, old);
        let as_expected =
            refused.len() == usize::from(!field.is_empty()) && refused.iter().all(|it| it.ends_with(field));
        assert!(as_expected, "{patch} is refused for {refused:?}");
    }
}

fn with_definition(kind: &str, uses: Value, operation: Value) -> Value {
    let selector = json!({"apiVersion": "example.com/v1", "kind": kind, "matchResources": uses});
    let definition = json!({"selector": selector, "jsonPatches": [operation]});
    let zone = json!({"name": "zone", "schema": {"openAPIV3Schema": {"type": "string"}}});
    json!({"variables": [zone], "patches": [{"name": "tune", "definitions": [definition]}]})
}

#[test]
fn a_class_needs_templates_and_names_that_work() {
    let named = |template| with_deployment(json!({"naming": {"template": template}}));
    let variable = json!({"name": "zone", "schema": {"openAPIV3Schema": {"type": "string"}}});
    let health = json!({"checks": {"nodeStartupTimeoutSeconds": 60}});
    expect(
        None,
        &[
            (json!({}), ""),
            (json!({"infrastructure": template("Template")}), "infrastructure.templateRef.kind"),
            (json!({"controlPlane": {"machineInfrastructure": null, "healthCheck": health}}), "healthCheck"),
            (json!({"variables": [variable, variable]}), "variables[zone].name"),
            (named("{{ .machineDeployment.topologyName }}-{{ .random }}"), ""),
            (named("{{ .machinePool.topologyName }}"), "[small].naming.template"),
            (named("{{ .cluster.name }}_"), "[small].naming.template"),
        ],
    );
}

#[test]
fn listed_versions_ascend_and_skip_no_minor() {
    let listed = |versions: &[&str]| json!({"kubernetesVersions": versions});
    expect(
        None,
        &[
            (listed(&["1.32", "v1.33.9", "v1.33.10", "v1.34.0-rc.1", "v1.34.0"]), ""),
            (listed(&["latest"]), "[0]"),
            (listed(&["v1.33.4", "v1.33.4"]), "[1]"),
            (listed(&["v1.33.4", "v1.33.2"]), "[1]"),
            (listed(&["v1.31.0", "v1.33.0"]), "[1]"),
            (listed(&["v1.35.0", "v2.0.0"]), "[1]"),
        ],
    );
}

#[test]
fn every_use_in_a_selector_must_find_a_template() {
    let selecting = |kind, uses| with_definition(kind, uses, json!({"op": "remove", "path": "/spec/a"}));
    let workers = |name| selecting("BootTemplate", json!({"machineDeploymentClass": {"names": [name]}}));
    expect(
        None,
        &[
            (selecting("HostTemplate", json!({"controlPlane": true})), ""),
            (selecting("HostTemplate", json!({"controlPlane": true, "infrastructureCluster": true})), "Cluster"),
            (selecting("HostTemplate", json!({"controlPlane": false})), "matchResources"),
            (selecting("BootTemplate", json!({"machinePoolClass": {"names": ["*"]}})), "names[0]"),
            (workers("*"), ""),
            (workers("sm*"), ""),
            (workers("*all"), ""),
            (workers("*mal*"), "names[0]"),
            (workers("large"), "names[0]"),
        ],
    );
}

#[test]
fn an_operation_has_a_stable_path_and_one_known_source() {
    let doing = |operation| with_definition("SiteTemplate", json!({"infrastructureCluster": true}), operation);
    let at = |op, path| doing(json!({"op": op, "path": path, "value": 1}));
    let from = |source| doing(json!({"op": "add", "path": "/spec/a", "valueFrom": source}));
    expect(
        None,
        &[
            (at("add", "/spec/list/0"), ""),
            (at("add", "/spec/list/1"), "path"),
            (at("replace", "/spec/list/0/name"), "path"),
            (at("add", "/metadata/name"), "path"),
            (doing(json!({"op": "add", "path": "/spec/a"})), "jsonPatches[0]"),
            (from(json!({})), "valueFrom"),
            (from(json!({"variable": "zone[0].name"})), ""),
            (from(json!({"variable": "zones"})), "variable"),
            (from(json!({"variable": "builtin.cluster.topology"})), ""),
            (from(json!({"variable": "builtin.machinePool.bootstrap.configRef.name"})), ""),
            (from(json!({"variable": "builtin.cluster.network.ipFamily"})), "variable"),
            (from(json!({"template": "{{ .zone | upper }}"})), ""),
            (from(json!({"template": "{{ now }}"})), "template"),
            (json!({"patches": [{"name": "tune"}]}), "patches[tune]"),
            (json!({"patches": [{"name": "tune", "external": {"discoverVariablesExtension": "a.b"}}]}), "external"),
        ],
    );
}

#[test]
fn an_edit_keeps_the_kinds_of_all_but_bootstrap_templates() {
    let version = |api_version| json!({"infrastructure": {"templateRef": {"apiVersion": api_version, "name": "next"}}});
    expect(
        Some(&class("standard", &json!({}))),
        &[
            (version("example.com/v2"), ""),
            (version("example.org/v1"), "apiVersion"),
            (json!({"controlPlane": {"machineInfrastructure": null}}), "machineInfrastructure.templateRef"),
            (with_deployment(json!({"bootstrap": template("OtherTemplate")})), ""),
            (with_deployment(json!({"infrastructure": template("OtherTemplate")})), "kind"),
            (with_deployment(json!({"class": "large", "infrastructure": template("OtherTemplate")})), ""),
        ],
    );
}

#[test]
fn an_edit_cannot_take_away_what_a_cluster_of_the_class_uses() {
    let old =
        class("standard", &json!({"controlPlane": {"healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 60}}}}));
    let user = cluster(&json!({"controlPlane": {"healthCheck": {"enabled": true}}}));
    let stranger = cluster(&json!({"classRef": {"namespace": "other"}}));
    let autoscaled = json!({"annotations": {"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "3"}});
    let cases = [
        (json!({"workers": null}), "[md-0].class"),
        (json!({"controlPlane": {"healthCheck": null}}), "healthCheck.enabled"),
        (json!({"kubernetesVersions": ["v1.34.0"]}), "kubernetesVersions"),
        (with_deployment(json!({"metadata": autoscaled})), "[md-0].replicas"),
    ];
    for (patch, lost) in cases {
        let new = serde_json::from_value(merged(json!(old), &json!({"spec": patch}))).unwrap();
        let refused = refusals(&new, Some(&old), &[user.clone(), stranger.clone()]);
        let [refusal] = &refused[..] else { panic!("{patch}: {refused:?}") };
        assert!(refusal.message.contains("Cluster team/dev") && refusal.message.contains(lost), "{refusal}");
    }
}
