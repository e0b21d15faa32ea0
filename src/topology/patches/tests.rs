use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;

const GROUP: &str = "example.test/v1";

fn target(role: TemplateRole, part: Option<Part>) -> Target {
    let template =
        json!({"apiVersion": GROUP, "kind": "ThingTemplate", "spec": {"template": {"spec": {"list": ["a"]}}}});
    Target { role, holder: Holder::default(), part, template, in_use: None }
}

fn worker(class: &str, overrides: Value) -> Target {
    let overrides = serde_json::from_value(overrides).unwrap();
    let part = Part { name: format!("demo-{class}"), topology_name: Some("md-0".into()), overrides, ..Part::default() };
    target(TemplateRole::MachineDeployment { class: class.into() }, Some(part))
}

fn patch(resources: Value, operations: Value) -> Value {
    let selector = json!({"apiVersion": GROUP, "kind": "ThingTemplate", "matchResources": resources});
    json!({"name": "tune", "definitions": [{"selector": selector, "jsonPatches": operations}]})
}

fn for_workers(operations: Value) -> Value {
    patch(json!({"machineDeploymentClass": {"names": ["*"]}}), operations)
}

fn add(field: &str, source: &str, text: &str) -> Value {
    json!({"op": "add", "path": format!("/spec/template/spec/{field}"), "valueFrom": {source: text}})
}

fn patcher(patches: Value, targets: Vec<Target>) -> Patcher {
    let defined = [("disks", "inline"), ("zone", "inline"), ("secret", "outside")]
        .map(|(name, from)| json!({"name": name, "definitions": [{"from": from}]}));
    let class = json!({
        "metadata": {"name": "basic", "namespace": "shared"},
        "spec": {"patches": patches},
        "status": {"variables": defined},
    });
    let cluster = json!({
        "metadata": {"name": "demo", "namespace": "team", "annotations": {"capdock/note": "", "owner": "me"}},
        "spec": {"topology": {"classRef": {"name": "basic", "namespace": "shared"}, "version": "v1.34.3", "variables": [
            {"name": "disks", "value": [{"size": 30_000_000}]},
            {"name": "zone", "value": {"region": "eu", "rack": 1}},
            {"name": "secret", "value": "s"},
        ]}},
    });
    Patcher::new(&serde_json::from_value(class).unwrap(), &serde_json::from_value(cluster).unwrap(), targets)
}

fn specs(mut patcher: Patcher) -> Result<Vec<Value>, String> {
    assert_eq!(patcher.advance().map_err(|error| error.to_string())?, None);
    Ok(patcher.finish().iter().map(|target| target.template["spec"]["template"]["spec"].clone()).collect())
}

#[test]
fn a_selector_needs_the_version_the_kind_and_the_role() {
    let mut older = target(TemplateRole::ControlPlane, None);
    older.template["apiVersion"] = "example.test/v0".into();
    let pool = target(TemplateRole::MachinePool { class: "gpu-large".into() }, None);
    let machines = target(TemplateRole::ControlPlaneMachines, None);
    let targets = vec![machines, worker("gpu-large", json!([])), worker("small", json!([])), pool, older];
    let resources = json!({"controlPlane": true, "machineDeploymentClass": {"names": ["gpu-*"]}});
    let patches = json!([patch(resources, json!([{"op": "remove", "path": "/spec/template/spec/list"}]))]);

    let patched: Vec<_> = specs(patcher(patches, targets)).unwrap().iter().map(|spec| *spec == json!({})).collect();
    assert_eq!(patched, [true, true, false, false, false]);
}

#[test]
fn values_come_from_the_inline_variables_and_an_override_replaces_a_whole_one() {
    let operations = json!([
        add("size", "variable", "disks[0].size"),
        add("bytes", "template", "{{ (first .disks).size }}"),
        add("zone", "variable", "zone"),
        add("list/0", "template", "{{ .builtin.machineDeployment.name }}.{{ .builtin.cluster.namespace }}"),
        add("notes", "variable", "builtin.cluster.metadata.annotations"),
        add("secret", "template", r#"{{ hasKey . "secret" }}"#),
    ]);
    let targets = vec![worker("small", json!([{"name": "zone", "value": {"region": "us"}}]))];
    let want = json!({
        "size": 30_000_000, "bytes": 30_000_000, "zone": {"region": "us"}, "list": ["demo-small.team", "a"],
        "notes": {"owner": "me"}, "secret": false,
    });
    assert_eq!(specs(patcher(json!([for_workers(operations)]), targets)).unwrap(), [want]);
}

#[test]
fn a_patch_is_enabled_only_by_the_boolean_true() {
    for (condition, enabled) in
        [("{{ if .zone }} true {{ end }}", true), ("'true'", false), ("{{ .absent }}", false), ("1", false)]
    {
        let mut patch = for_workers(json!([add("on", "template", "1")]));
        patch["enabledIf"] = condition.into();
        let specs = specs(patcher(json!([patch]), vec![worker("small", json!([]))])).unwrap();
        assert_eq!(specs[0].get("on").is_some(), enabled, "{condition}");
    }
}

#[test]
fn a_null_leaves_its_field_unset() {
    let operations =
        json!([add("list", "template", "{{ if .absent }}[b]{{ end }}"), add("dns", "template", "imageTag:\nport: 53")]);
    let specs = specs(patcher(json!([for_workers(operations)]), vec![worker("small", json!([]))]));
    assert_eq!(specs.unwrap(), [json!({"dns": {"port": 53}})]);
}

#[test]
fn a_patch_cannot_change_what_the_topology_decides() {
    let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let operations = json!([
        set("/spec/template/metadata", json!({"labels": {"tier": "a", "cluster.x-k8s.io/cluster-name": "other"}})),
        set("/spec/template/spec", json!({"replicas": 9, "rollout": {"after": "soon"}, "kept": true})),
        set("/spec/stray", json!(1)),
    ]);
    let mut patcher = patcher(
        json!([patch(json!({"controlPlane": true}), operations)]),
        vec![target(TemplateRole::ControlPlane, None)],
    );
    assert_eq!(patcher.advance().unwrap(), None);
    let want = json!({"template": {"metadata": {"labels": {"tier": "a"}}, "spec": {"kept": true}}});
    assert_eq!(patcher.finish()[0].template["spec"], want);
}

#[test]
fn an_error_names_the_class_the_patch_the_operation_and_the_line() {
    let cases = [
        (add("a", "template", "a: 1\nb: {{ div 1 0 }}"), "the template fails: line 2: div: division by zero"),
        (add("a", "template", "a: 1\nb: c: d"), "line 2"),
        (add("a", "variable", "disks[1]"), "the variable disks[1] has no value"),
        (add("a/b", "template", "1"), "cannot add /spec/template/spec/a/b"),
    ];
    for (operation, cause) in cases {
        let patches = json!([for_workers(json!([add("fine", "template", "1"), operation]))]);
        let message = specs(patcher(patches, vec![worker("small", json!([]))])).unwrap_err();
        let place = "patch tune of ClusterClass shared/basic fails: definitions[0].jsonPatches[1], for the ThingTemplate of md-0: ";
        assert!(message.starts_with(place) && message.contains(cause), "{message}");
    }
}

#[test]
fn an_extension_patches_in_its_turn_and_validates_at_the_end() {
    let external = json!({"generatePatchesExtension": "generate.x", "validateTopologyExtension": "validate.x"});
    let append = |text| for_workers(json!([add("list/-", "template", text)]));
    let patches = json!([append("b"), {"name": "outside", "external": external}, append("d")]);
    let mut patcher = patcher(patches, vec![worker("small", json!([]))]);
    let list = |call: &Call| call.request["items"][0]["object"]["spec"]["template"]["spec"]["list"].clone();

    let call = patcher.advance().unwrap().unwrap();
    assert_eq!((call.hook, list(&call)), (Hook::GeneratePatches, json!(["a", "b"])));
    let names: Vec<_> = call.request["variables"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["secret", "builtin"]);
    let change = BASE64_STANDARD.encode(r#"[{"op": "add", "path": "/spec/template/spec/list/-", "value": "c"}]"#);
    let answer = |uid: &Value| json!({"items": [{"uid": uid, "patchType": "JSONPatch", "patch": change}]});
    assert!(patcher.answer(&call, &answer(&json!("stranger"))).is_err());
    patcher.answer(&call, &answer(&call.request["items"][0]["uid"])).unwrap();

    let call = patcher.advance().unwrap().unwrap();
    assert_eq!((call.extension.as_str(), list(&call)), ("validate.x", json!(["a", "b", "c", "d"])));
    assert_eq!(patcher.advance().unwrap(), None);
}

/// Two patches, the second of which appends twice.
fn drawing(targets: Vec<Target>) -> Vec<Value> {
    let draw = |field| add(field, "template", "{{ randInt 0 1000000000 }}");
    let mut second = for_workers(json!([draw("list/-"), draw("list/-")]));
    second["name"] = "other".into();
    specs(patcher(json!([for_workers(json!([draw("list/-")])), second]), targets)).unwrap()
}

#[test]
fn each_operation_draws_its_own_numbers_for_each_template_and_keeps_them() {
    let mut other = worker("b", json!([]));
    other.part.as_mut().unwrap().topology_name = Some("md-1".into());
    let mut targets = vec![worker("a", json!([])), other];

    let first = drawing(targets.clone());

    let drawn = first.iter().flat_map(|spec| &spec["list"].as_array().unwrap()[1..]);
    assert_eq!(drawn.collect::<std::collections::HashSet<_>>().len(), 6, "{first:?}");
    targets.iter_mut().zip(&first).for_each(|(target, spec)| target.in_use = Some(spec.clone()));
    assert_eq!(drawing(targets), first);
}

#[test]
fn a_template_whose_operations_all_drew_one_number_keeps_it() {
    // What 0.1.0 gives for the Cluster team/demo.
    let in_use = json!({"list": ["a", 350655730, 350655730, 350655730]});
    assert_eq!(drawing(vec![Target { in_use: Some(in_use.clone()), ..worker("a", json!([])) }]), [in_use]);
}

#[test]
fn an_old_template_takes_a_field_below_an_object_that_was_stored_as_nothing() {
    let cases = [
        ("v1beta1", "clusterConfiguration/scheduler/extraArgs", true),
        ("v1beta1", "clusterConfiguration/imageRepository", true),
        ("v1beta1", "joinConfiguration/nodeRegistration/kubeletExtraArgs", true),
        ("v1beta1", "ntp/servers", false),
        ("v1beta1", "clusterConfiguration/scheduler/extraArgs/v", false),
        ("v1beta2", "clusterConfiguration/scheduler/extraArgs", false),
    ];
    for (version, field, is_taken) in cases {
        let kind =
            json!({"apiVersion": format!("bootstrap.cluster.x-k8s.io/{version}"), "kind": "KubeadmConfigTemplate"});
        let (mut patch, mut target) = (for_workers(json!([add(field, "template", "1")])), worker("a", json!([])));
        json_patch::merge(&mut patch["definitions"][0]["selector"], &kind);
        json_patch::merge(&mut target.template, &kind);

        let patched = specs(patcher(json!([patch]), vec![target])).ok();

        let added = patched.and_then(|specs| specs[0].pointer(&format!("/{field}")).cloned());
        assert_eq!(added, is_taken.then(|| json!(1)), "{version} {field}");
    }
}
