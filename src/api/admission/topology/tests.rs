use serde_json::{Value, json};

use crate::api::admission::class::tests::{class, cluster, with_deployment};
use crate::api::admission::{self, Admit, Lookup, Related, Versions, Write};
use crate::api::core::{Cluster, ClusterClass, MachineDeployment};
use crate::api::keys::{annotation, label};

/// The Cluster as it would be stored, or all that is refused. Only what the write asks for is looked up.
fn admit(cluster: &Cluster, old: Option<&Cluster>, mut world: Related) -> Result<Value, String> {
    let (sent, old) = (json!(cluster), old.map(|old| json!(old)));
    let write = Write { object: &sent, old: old.as_ref(), dry_run: false };
    let lookups = Cluster::lookups(&write);
    world.classes.retain(|class| {
        lookups.contains(&Lookup::Class { namespace: "team".into(), name: class.metadata.name.clone().unwrap() })
    });
    let object = admission::defaulted::<Cluster>(&write, &world);
    let refusals = admission::refusals::<Cluster>(&Write { object: &object, ..write }, &world);
    let refusals: Vec<_> = refusals.iter().map(ToString::to_string).collect();
    if refusals.is_empty() { Ok(object) } else { Err(refusals.join("\n")) }
}

/// A world whose control plane has settled at v1.33.4.
fn among(classes: impl Into<Vec<ClusterClass>>) -> Related {
    Related { classes: classes.into(), control_plane: Some(versions("v1.33.4", "v1.33.4")), ..Related::default() }
}

fn versions(wanted: &str, oldest: &str) -> Versions {
    Versions { wanted: wanted.parse().ok(), oldest: oldest.parse().ok() }
}

fn standard(patch: Value) -> Related {
    among([class("standard", &patch)])
}

fn annotated(mut cluster: Cluster, key: &str, value: &str) -> Cluster {
    cluster.metadata.annotations = Some([(key.to_owned(), value.to_owned())].into());
    cluster
}

fn with_variable(required: bool, schema: Value) -> Value {
    json!({"variables": [{"name": "disk", "required": required, "schema": {"openAPIV3Schema": schema}}]})
}

#[track_caller]
fn assert_refused(outcome: Result<Value, String>, why: &str) {
    assert!(outcome.as_ref().is_err_and(|refusals| refusals.contains(why)), "expected {why:?}, got {outcome:?}");
}

#[test]
fn the_version_the_variables_and_the_overrides_get_their_defaults() {
    let disk = json!({"type": "object", "default": {}, "properties": {"size": {"type": "integer", "default": 8}}});
    let overrides = |value| json!({"overrides": [{"name": "disk", "value": value}]});
    let sent = cluster(&json!({"version": "1.33.4", "controlPlane": {"variables": overrides(json!({}))}}));

    let stored = admit(&sent, None, standard(with_variable(true, disk))).unwrap();

    let variables = json!([{"name": "disk", "value": {"size": 8}}]);
    let plane = json!({"variables": overrides(json!({"size": 8}))});
    assert_eq!(stored, json!(cluster(&json!({"variables": variables, "controlPlane": plane}))));
}

#[test]
fn a_topology_must_fit_its_class() {
    let pools = json!({"workers": {"machinePools": [{"class": "small", "name": "mp-0"}]}});
    let cases = [
        (pools, json!({}), "machinePools[mp-0].class"),
        (json!({}), json!({"kubernetesVersions": ["v1.33.5"]}), "spec.topology.version"),
        (json!({"controlPlane": {"healthCheck": {"enabled": true}}}), json!({}), "healthCheck.enabled"),
        (json!({}), with_variable(true, json!({"type": "string"})), "spec.topology.variables"),
    ];
    for (topology, class, why) in cases {
        assert_refused(admit(&cluster(&topology), None, standard(class)), why);
    }
}

#[test]
fn a_cluster_may_come_before_its_class_and_its_topology_then_stays_as_it_is() {
    let early = cluster(&json!({}));
    let warning = Cluster::warning(&Write { object: &json!(early), old: None, dry_run: false }, &among([]));
    assert!(warning.unwrap().contains("team/standard does not exist"));

    admit(&early, None, among([])).unwrap();
    admit(&annotated(early.clone(), annotation::PAUSED, ""), Some(&early), among([])).unwrap();
    let scaled = cluster(&json!({"controlPlane": {"replicas": 3}}));
    assert_refused(admit(&scaled, Some(&early), among([])), "does not exist");
}

#[test]
fn variables_wait_for_a_class_that_has_yet_to_ask_its_extension() {
    let external = json!({"generatePatchesExtension": "a.b", "discoverVariablesExtension": "c.b"});
    let sent = cluster(&json!({"variables": [{"name": "zone", "value": "a"}]}));
    admit(&sent, None, standard(json!({"patches": [{"name": "cloud", "external": external}]}))).unwrap();
    assert_refused(admit(&sent, None, standard(json!({}))), "variables[zone]");
}

#[test]
fn a_variable_that_the_class_has_since_come_to_require_does_not_block_other_edits() {
    let scaled = cluster(&json!({"controlPlane": {"replicas": 3}}));
    admit(&scaled, Some(&cluster(&json!({}))), standard(with_variable(true, json!({"type": "string"})))).unwrap();
}

#[test]
fn a_version_goes_up_and_by_one_minor_unless_the_class_knows_the_way() {
    let (old, at) = (cluster(&json!({})), |version| cluster(&json!({"version": version})));
    let listed = json!({"kubernetesVersions": ["v1.33.4", "v1.34.0", "v1.35.0"]});
    admit(&at("v1.34.0"), Some(&old), standard(json!({}))).unwrap();
    admit(&at("v1.35.0"), Some(&old), standard(listed)).unwrap();
    assert_refused(admit(&at("v1.35.0"), Some(&old), standard(json!({}))), "one minor version at a time");
    assert_refused(admit(&at("v1.33.3"), Some(&old), standard(json!({}))), "downgraded");

    let unchecked = annotated(at("v1.30.0"), "unsafe.topology.cluster.x-k8s.io/disable-update-version-check", "");
    admit(&unchecked, Some(&old), standard(json!({}))).unwrap();
}

#[test]
fn a_version_stays_until_everything_has_reached_it() {
    let (old, new) = (cluster(&json!({})), cluster(&json!({"version": "v1.34.0"})));
    let with_plane = |control_plane| Related { control_plane, ..standard(json!({})) };
    let with_workers = |labels: Value, running: &str| {
        let deployment: MachineDeployment = serde_json::from_value(json!({
            "metadata": {"name": "slow", "labels": labels},
            "spec": {"template": {"spec": {"version": "v1.33.4"}}},
            "status": {"versions": [{"version": running}]},
        }))
        .unwrap();
        Related { deployments: vec![deployment], ..standard(json!({})) }
    };
    let cases = [
        (with_plane(None), "not provisioned"),
        (with_plane(Some(versions("v1.33.4", ""))), "not provisioned"),
        (with_plane(Some(versions("v1.32.0", "v1.32.0"))), "control plane has yet to reach v1.33.4"),
        (with_plane(Some(versions("v1.33.4", "v1.32.0"))), "control plane has yet to reach v1.33.4"),
        (with_workers(json!({label::TOPOLOGY_OWNED: ""}), "v1.32.0"), "MachineDeployment slow has yet"),
    ];
    for (world, why) in cases {
        assert_refused(admit(&new, Some(&old), world), why);
    }
    admit(&new, Some(&old), with_workers(json!({label::TOPOLOGY_OWNED: ""}), "v1.33.4")).unwrap();
    admit(&new, Some(&old), with_workers(json!({}), "v1.32.0")).unwrap();

    let owing = annotated(new, annotation::PENDING_HOOKS, "AfterWorkersUpgrade,AfterClusterUpgrade");
    assert_refused(admit(&owing, Some(&old), standard(json!({}))), r#""AfterClusterUpgrade" hook is still blocking"#);
}

#[test]
fn a_rebase_needs_both_classes_and_the_same_kinds() {
    let (old, new) = (cluster(&json!({})), cluster(&json!({"classRef": {"name": "next"}})));
    let both = |patch| among([class("standard", &json!({})), class("next", &patch)]);
    let other_hosts = with_deployment(json!({"infrastructure": {"templateRef": {"kind": "OtherTemplate"}}}));
    admit(&new, Some(&old), both(json!({}))).unwrap();
    assert_refused(admit(&new, Some(&old), both(other_hosts)), "from HostTemplate to OtherTemplate");
    assert_refused(admit(&new, Some(&old), both(json!({"workers": null}))), "[md-0].class");
    assert_refused(admit(&new, Some(&old), among([class("next", &json!({}))])), "team/standard is missing");
}

#[test]
fn a_topology_is_never_removed_and_added_only_on_purpose() {
    let managed = cluster(&json!({}));
    let mut plain = managed.clone();
    plain.spec.topology = None;
    assert_refused(admit(&plain, Some(&managed), standard(json!({}))), "spec.topology: cannot be removed");
    assert_refused(admit(&managed, Some(&plain), standard(json!({}))), "cannot be added");
    let adopted = annotated(managed, "unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check", "");
    admit(&adopted, Some(&plain), standard(json!({}))).unwrap();
}
