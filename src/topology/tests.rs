//! From a blueprint to its changes, with kinds that are not capdock's.

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, from_value, json};

use super::upgrade::Standing;
use super::*;
use crate::api::keys::{annotation, label};
use crate::contract::Provided;
use crate::object::{Dynamic, Object};

fn md() -> Unit {
    Unit::Deployment("md".into())
}

/// `topology` and `class` are merged into the specs. All templates are of the API version `version`.
fn blueprint(version: &str, topology: Value, class: Value) -> Blueprint {
    let uses = |kind: &str| {
        let api_version = format!("example.org/{version}");
        json!({"templateRef": {"apiVersion": api_version, "kind": format!("{kind}Template"), "name": "t"}})
    };
    let mut spec = json!({"infrastructure": uses("InfraCluster"), "controlPlane": uses("ControlPlane")});
    spec["controlPlane"]["machineInfrastructure"] = uses("InfraMachine");
    json_patch::merge(&mut spec, &class);
    for (list, machines) in [("machineDeployments", "InfraMachine"), ("machinePools", "InfraPool")] {
        let mut worker = json!({"class": "w", "bootstrap": uses("BootstrapConfig"), "infrastructure": uses(machines)});
        json_patch::merge(&mut worker, class["workers"][list].get(0).unwrap_or(&json!({})));
        spec["workers"][list] = json!([worker]);
    }

    let workers =
        json!({"machineDeployments": [{"class": "w", "name": "md"}], "machinePools": [{"class": "w", "name": "mp"}]});
    let mut own = json!({"classRef": {"name": "class"}, "version": "v1.34.3", "workers": workers});
    json_patch::merge(&mut own, &topology);

    let template = |kind: &str| {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("example.org", version, &format!("{kind}Template")));
        let mut spec = json!({"size": 1});
        if kind == "InfraCluster" {
            spec["controlPlaneEndpoint"] = json!({"host": "", "port": 0});
        }
        let metadata = json!({"name": "t", "namespace": "classes", "uid": "theirs", "labels": {"outer": ""}});
        let inner = json!({"metadata": {"labels": {"inner": ""}}, "spec": spec});
        Dynamic::decode(&resource, &json!({"metadata": metadata, "spec": {"template": inner}}).to_string()).unwrap()
    };
    Blueprint::offline(
        from_value(json!({"metadata": {"name": "dev", "namespace": "ns", "uid": "u"}, "spec": {"topology": own}}))
            .unwrap(),
        from_value(json!({"metadata": {"name": "class", "namespace": "classes"}, "spec": spec})).unwrap(),
        ["InfraCluster", "ControlPlane", "InfraMachine", "BootstrapConfig", "InfraPool"].map(template).into(),
    )
}

fn created(blueprint: &Blueprint) -> Current {
    render(blueprint, "seed").unwrap().changes.into_iter().map(|change| (change.place, change.intent)).collect()
}

fn at(current: &Current, unit: Unit, part: Part, path: &str) -> Value {
    current[&unit.place(part)].field(path).unwrap_or_default()
}

/// As with an API server that has no defaults, and no other client.
fn changes_with(blueprint: &Blueprint, current: &Current, versions: &Versions) -> Vec<Change> {
    let (draft, mut patcher) = Draft::new(blueprint, current, versions, "another seed").unwrap();
    assert!(patcher.advance().unwrap().is_none());
    let desired = draft.finish(patcher.finish()).unwrap();
    let forecasts = desired.intents.iter().map(|intent| (intent.place.clone(), intent.object.clone())).collect();
    changes(desired, forecasts)
}

fn changes_to(blueprint: &Blueprint, current: &Current) -> Vec<Change> {
    changes_with(blueprint, current, &Versions::eventual(blueprint.version().unwrap()))
}

fn told(changes: &[Change]) -> Vec<String> {
    changes.iter().map(|change| format!("{:?} {}", change.action, change.place)).collect()
}

fn resized(mut blueprint: Blueprint) -> Blueprint {
    for template in &mut blueprint.templates {
        desired::put(template, "spec.template.spec.size", json!(2));
    }
    blueprint
}

fn checked() -> Value {
    json!({"healthCheck": {"checks": {"nodeStartupTimeoutSeconds": 60}}})
}

#[test]
fn a_new_cluster_is_made_in_order_and_then_left_alone() {
    let blueprint = blueprint("v1", json!({}), json!({"controlPlane": checked()}));
    let changes = render(&blueprint, "seed").unwrap().changes;

    let stem = |change: &Change| change.intent.name().rsplit_once('-').unwrap().0.to_owned();
    let made: Vec<_> = changes.iter().map(|it| format!("{} {}", it.intent.resource.kind, stem(it))).collect();
    let want = "InfraCluster dev, InfraMachineTemplate dev, ControlPlane dev, MachineHealthCheck dev, \
        BootstrapConfigTemplate dev-md, InfraMachineTemplate dev-md, MachineDeployment dev-md, \
        BootstrapConfig dev-mp, InfraPool dev-mp, MachinePool dev-mp";
    assert_eq!(made.join(", "), want);
    for Change { intent, place, .. } in &changes {
        assert!(intent.is_owned_by(&blueprint.cluster) && intent.uid().is_empty(), "{place}");
        assert_eq!((intent.key().namespace.as_str(), intent.label(label::TOPOLOGY_OWNED)), ("ns", Some("")), "{place}");
        assert_eq!(intent.label("outer").is_some(), place.is_template(), "{place}");
    }
    let current = created(&blueprint);
    assert_eq!(at(&current, Unit::Infrastructure, Part::Itself, "spec"), json!({"size": 1}));
    assert_eq!(told(&changes_to(&blueprint, &current)), [""; 0]);
}

#[test]
fn the_control_plane_is_laid_out_as_its_contract_says() {
    let own = json!({"controlPlane": {
        "replicas": 3, "rollout": {"after": "2030-01-01T00:00:00Z"}, "deletion": {"nodeDrainTimeoutSeconds": 90},
    }});
    let class = json!({"controlPlane": {"deletion": {"nodeDrainTimeoutSeconds": 1, "nodeDeletionTimeoutSeconds": 0}}});
    let metadata = json!({"labels": {label::CLUSTER_NAME: "dev", label::TOPOLOGY_OWNED: ""}});
    let [new, old] = ["v1beta2", "v1beta1"].map(|version| created(&blueprint(version, own.clone(), class.clone())));
    let name = new[&Unit::ControlPlane.place(Part::Machines)].name();

    let machine = json!({
        "infrastructureRef": {"apiGroup": "example.org", "kind": "InfraMachineTemplate", "name": name},
        "deletion": {"nodeDrainTimeoutSeconds": 90, "nodeDeletionTimeoutSeconds": 0},
    });
    let want = json!({
        "size": 1, "version": "v1.34.3", "replicas": 3, "rollout": {"after": "2030-01-01T00:00:00Z"},
        "machineTemplate": {"metadata": metadata, "spec": machine},
    });
    assert_eq!(at(&new, Unit::ControlPlane, Part::Itself, "spec"), want);

    let reference =
        json!({"apiVersion": "example.org/v1beta1", "kind": "InfraMachineTemplate", "namespace": "ns", "name": name});
    let want = json!({
        "size": 1, "version": "v1.34.3", "replicas": 3, "rolloutAfter": "2030-01-01T00:00:00Z",
        "machineTemplate": {
            "metadata": metadata, "infrastructureRef": reference, "nodeDrainTimeout": "1m30s", "nodeDeletionTimeout": "0s",
        },
    });
    assert_eq!(at(&old, Unit::ControlPlane, Part::Itself, "spec"), want);
}

#[test]
fn the_topology_wins_over_the_class() {
    let class = json!({
        "metadata": {"labels": {"a": "class", "b": "class"}}, "failureDomain": "class", "minReadySeconds": 5,
        "rollout": {"strategy": {"type": "OnDelete"}}, "naming": {"template": "{{ .machineDeployment.topologyName }}.x"},
    });
    let own = json!({
        "class": "w", "name": "md", "failureDomain": "own", "rollout": {"after": "2030-01-01T00:00:00Z"},
        "metadata": {"labels": {"b": "own", label::CLUSTER_NAME: "other"}, "annotations": {annotation::DEFER_UPGRADE: ""}},
    });
    let [own, class] = [own, class].map(|entry| json!({"workers": {"machineDeployments": [entry]}}));
    let current = created(&blueprint("v1", own, class));
    let (deployment, spec) = (&current[&md().place(Part::Itself)], at(&current, md(), Part::Itself, "spec"));

    assert_eq!(deployment.name(), "md.x");
    assert_eq!(["a", "b", label::CLUSTER_NAME].map(|key| deployment.label(key).unwrap()), ["class", "own", "dev"]);
    assert_eq!(spec["template"]["metadata"], json!({"labels": deployment.labels()}));
    assert_eq!(spec["template"]["spec"]["failureDomain"], "own");
    assert_eq!(spec["template"]["spec"]["minReadySeconds"], 5);
    assert_eq!(spec["rollout"], json!({"after": "2030-01-01T00:00:00Z"}));
    assert_eq!(spec.get("replicas"), None, "it is an autoscaler's to set");
}

#[test]
fn a_health_check_exists_if_it_is_defined_and_not_disabled() {
    let checks = |seconds: i32| json!({"nodeStartupTimeoutSeconds": seconds});
    let cases = [
        (json!({}), json!({}), None),
        (json!({}), checked(), Some(checks(60))),
        (json!({"enabled": false}), checked(), None),
        (json!({"checks": checks(5)}), checked(), Some(checks(5))),
        (json!({"remediation": {"triggerIf": {"unhealthyInRange": "[1-2]"}}}), checked(), Some(Value::Null)),
        (json!({"remediation": {"maxInFlight": 1}}), checked(), Some(checks(60))),
        (json!({"remediation": {"maxInFlight": 1}}), json!({}), None),
    ];
    for (own, class, want) in cases {
        let entries = [json!({"class": "w", "name": "md", "healthCheck": own}), class];
        let [topology, class] = entries.map(|entry| json!({"workers": {"machineDeployments": [entry]}}));
        let check = created(&blueprint("v1", topology, class)).remove(&md().place(Part::HealthCheck));
        assert_eq!(check.map(|check| check.field::<Value>("spec.checks").unwrap_or_default()), want, "{own}");
    }
}

#[test]
fn a_new_spec_rotates_templates_and_changes_all_else_in_place() {
    for version in ["v1beta2", "v1beta1"] {
        let before = blueprint(version, json!({}), json!({}));
        let (mut current, after) = (created(&before), resized(before));
        let changes = changes_to(&after, &current);

        let want = [
            "Update the infrastructure",
            "Rotate the machine template of the control plane",
            "Update the control plane",
            "Rotate the bootstrap template of MachineDeployment md",
            "Rotate the machine template of MachineDeployment md",
            "Update MachineDeployment md",
            "Update the bootstrap config of MachinePool mp",
            "Update the infra pool of MachinePool mp",
        ];
        assert_eq!(told(&changes), want);
        for (change, again) in changes.into_iter().zip(changes_to(&after, &current)) {
            assert_eq!(change.intent, again.intent, "a repeated pass picks the same names");
            assert_eq!(change.intent.name() != change.before.unwrap().name(), change.action == Action::Rotate);
            current.insert(change.place, change.intent);
        }
        assert_eq!(told(&changes_to(&after, &current)), [""; 0], "the references have moved");
    }
}

#[test]
fn new_metadata_of_a_template_is_applied_in_place() {
    let mut blueprint = blueprint("v1", json!({}), json!({}));
    let current = created(&blueprint);
    blueprint.templates[3].set_label("team", "red");
    assert_eq!(told(&changes_to(&blueprint, &current)), ["Update the bootstrap template of MachineDeployment md"]);
}

#[test]
fn what_leaves_the_topology_is_deleted_and_what_is_being_deleted_is_left_alone() {
    let class = json!({"workers": {"machineDeployments": [checked()]}});
    let mut current = created(&blueprint("v1", json!({}), class.clone()));
    let emptied = blueprint("v1", json!({"workers": null}), class.clone());
    let want =
        ["Delete MachineDeployment md", "Delete the health check of MachineDeployment md", "Delete MachinePool mp"];
    assert_eq!(told(&changes_to(&emptied, &current)), want);

    let deployment = current.get_mut(&md().place(Part::Itself)).unwrap();
    deployment.metadata.deletion_timestamp = from_value(json!("2030-01-01T00:00:00Z")).unwrap();
    assert!(changes_to(&resized(blueprint("v1", json!({}), class)), &current).iter().all(|it| it.place.unit != md()));
}

#[test]
fn a_held_worker_gets_only_its_health_check_and_holds_those_after_it() {
    let workers = |annotations: Value| {
        let entries = ["first", "md", "last"].map(|name| json!({"class": "w", "name": name}));
        let mut topology = json!({"workers": {"machineDeployments": entries, "machinePools": null}});
        topology["workers"]["machineDeployments"][1]["metadata"] = json!({"annotations": annotations});
        topology
    };
    let mut before = blueprint("v1", workers(json!({})), json!({}));
    before.cluster.spec.topology.as_mut().unwrap().version = "v1.33.4".into();
    let current = created(&before);
    let plane = Provided::example(&json!({"spec": {"version": "v1.34.3"}, "status": {"version": "v1.34.3"}}));

    for (key, want) in
        [(annotation::DEFER_UPGRADE, vec!["first", "last"]), (annotation::HOLD_UPGRADE_SEQUENCE, vec!["first"])]
    {
        let class = json!({"workers": {"machineDeployments": [checked()]}});
        let mut after = resized(blueprint("v1", workers(json!({key: ""})), class));
        after.cluster.set_annotation(annotation::UPGRADE_CONCURRENCY, "3");
        let standing = Standing::of(&after, &current, Some(&plane)).unwrap();
        let versions = upgrade::plan(&standing, &Route::through(&[], &standing)).versions;

        let (checks, others): (Vec<_>, Vec<_>) =
            changes_with(&after, &current, &versions).into_iter().partition(|it| it.place.part == Part::HealthCheck);
        let mut changed: Vec<_> = others.iter().filter_map(|change| change.place.unit.worker_name()).collect();
        changed.dedup();
        assert_eq!((changed, checks.len()), (want, 3), "{key}");
    }
}

#[test]
fn a_missing_template_or_an_unusable_name_is_an_error_that_names_the_class() {
    let error = |blueprint: &Blueprint| render(blueprint, "seed").err().unwrap().to_string();
    let mut incomplete = blueprint("v1", json!({}), json!({}));
    incomplete.templates.pop();
    assert_eq!(
        error(&incomplete),
        "ClusterClass class refers to InfraPoolTemplate t of example.org/v1, which does not exist"
    );

    let misnamed = blueprint("v1", json!({}), json!({"controlPlane": {"naming": {"template": "A B"}}}));
    assert!(error(&misnamed).starts_with("ClusterClass class cannot name the control plane: "));
}
