use super::*;

const EARLIER: Timestamp = Timestamp::constant(1_000, 0);
const NOW: Timestamp = Timestamp::constant(2_000, 0);

fn object(group: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind, "spec": spec})
}

fn core(kind: &str, spec: Value) -> Value {
    object("cluster.x-k8s.io", kind, spec)
}

/// Lays `fields`, and conditions written as `Type=Status/Reason`, over `status`, and derives.
fn update(object: &Value, status: &mut Value, fields: Value, conditions: &str) {
    let condition = |text: &str| {
        let (type_, state) = text.split_once('=').unwrap();
        let (status, reason) = state.split_once('/').unwrap_or((state, ""));
        json!({"type": type_, "status": status, "reason": reason})
    };
    json_patch::merge(status, &fields);
    status["conditions"] = conditions.split_whitespace().map(condition).collect();
    derive(object, status, NOW);
}

/// An old condition as `Status/Severity/Reason`, or `absent`.
fn old(status: &Value, type_: &str) -> String {
    let mut conditions = status["deprecated"]["v1beta1"]["conditions"].as_array().into_iter().flatten();
    let Some(found) = conditions.find(|condition| condition["type"] == type_) else { return "absent".into() };
    ["status", "severity", "reason"].iter().filter_map(|field| found[field].as_str()).collect::<Vec<_>>().join("/")
}

#[test]
fn a_pools_replicas_are_ready_only_with_their_nodes() {
    let (pool, status) = (core("MachinePool", json!({"replicas": 1})), &mut json!({}));
    let reached = json!({"bootstrapDataSecretCreated": true, "infrastructureProvisioned": true});

    update(&pool, status, json!({"initialization": reached, "replicas": 1, "readyReplicas": 1}), "");
    assert_eq!(old(status, "Ready"), "False/Info/WaitingForReplicasReady");
    assert_eq!(status["deprecated"]["v1beta1"]["readyReplicas"], 0);

    update(&pool, status, json!({"nodeRefs": [{"name": "a"}]}), "");
    assert_eq!([old(status, "Ready"), old(status, "BootstrapReady")], ["True", "True/Ready"]);
    assert_eq!(status["deprecated"]["v1beta1"]["readyReplicas"], 1);
}

#[test]
fn a_cluster_is_ready_after_its_first_init_though_nothing_is_available() {
    let (cluster, status) = (core("Cluster", json!({"controlPlaneRef": {}})), &mut json!({}));
    let initialised = json!({"initialization": {"controlPlaneInitialized": true}});

    update(&cluster, status, json!({}), "InfrastructureReady=True/Ready Available=False");
    assert_eq!(old(status, "Ready"), "False/Info/WaitingForControlPlane");

    update(&cluster, status, initialised, "InfrastructureReady=True/Ready Available=False");
    assert_eq!([old(status, "Ready"), old(status, "InfrastructureReady")], ["True", "True/Ready"]);
}

#[test]
fn a_machine_is_ready_whatever_its_node_says_but_not_once_a_health_check_fails() {
    let machine = core("Machine", json!({"bootstrap": {"dataSecretName": "data"}, "providerID": "docker:////a"}));
    let status = &mut json!({"nodeRef": {"name": "a"}});

    update(&machine, status, json!({}), "InfrastructureReady=True NodeHealthy=False");
    assert_eq!([old(status, "Ready"), old(status, "NodeHealthy")], ["True", "False/Warning/NodeConditionsFailed"]);

    update(&machine, status, json!({}), "InfrastructureReady=False HealthCheckSucceeded=False/UnhealthyNode");
    assert_eq!(old(status, "Ready"), "False/Warning/UnhealthyNode");

    update(&machine, status, json!({}), "InfrastructureReady=True");
    assert_eq!([old(status, "Ready"), old(status, "HealthCheckSucceeded")], ["True", "absent"]);
}

#[test]
fn each_step_of_deletion_appears_when_reached_and_turns_true_when_passed() {
    let steps = ["PreDrainDeleteHookSucceeded", "DrainingSucceeded", "VolumeDetachSucceeded"];
    let (machine, status) = (core("Machine", json!({})), &mut json!({}));
    for (deleting, want) in [
        ("False/NotDeleting", ["absent", "absent", "absent"]),
        ("True/WaitingForWorkersDeletion", ["absent", "absent", "absent"]),
        ("True/DrainingNode", ["True", "False/Info/Draining", "absent"]),
        ("True/Paused", ["True", "False/Info/Draining", "absent"]),
        ("True/WaitingForInfrastructureDeletion", ["True", "True", "True"]),
    ] {
        update(&machine, status, json!({}), &format!("Deleting={deleting}"));
        assert_eq!(steps.map(|step| old(status, step)), want, "{deleting}");
    }
}

#[test]
fn a_resize_ends_when_all_machines_are_ready_and_a_later_failure_begins_none() {
    let (set, status) = (core("MachineSet", json!({"replicas": 2})), &mut json!({}));
    for (replicas, ready, want) in [
        (1, 1, "False/Warning/ScalingUp"),
        (2, 1, "False/Warning/ScalingUp"),
        (2, 2, "True"),
        (2, 1, "True"),
        (3, 3, "False/Warning/ScalingDown"),
    ] {
        update(&set, status, json!({"replicas": replicas, "readyReplicas": ready}), "");
        assert_eq!(old(status, "Resized"), want, "{ready} of {replicas}");
    }
}

#[test]
fn a_control_plane_speaks_of_its_machines_spec_only_from_the_first_rollout() {
    let plane = object("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", json!({}));
    let status = &mut json!({});
    for (rolling, want) in [("False", "absent"), ("True", "False/Warning/RollingUpdateInProgress"), ("False", "True")] {
        update(&plane, status, json!({}), &format!("RollingOut={rolling}"));
        assert_eq!(old(status, "MachinesSpecUpToDate"), want);
    }
}

#[test]
fn a_deployment_in_mid_rollout_counts_its_surge_as_unavailable() {
    let status = &mut json!({});
    let counts = json!({"replicas": 3, "readyReplicas": 2, "availableReplicas": 2, "upToDateReplicas": 1});

    update(&core("MachineDeployment", json!({"replicas": 2})), status, counts, "Available=True");

    let counts = &status["deprecated"]["v1beta1"];
    assert_eq!([&counts["updatedReplicas"], &counts["unavailableReplicas"]], [1, 1]);
    assert_eq!([old(status, "Ready"), old(status, "MachineSetReady")], ["True", "False/Warning/ScalingUp"]);
}

#[test]
fn ready_comes_first_and_times_and_what_others_wrote_are_kept() {
    let condition = |type_, time| json!({"type": type_, "status": "True", "lastTransitionTime": time});
    let before = [condition("Theirs", EARLIER), condition("BootstrapReady", EARLIER)];
    let status = &mut json!({"deprecated": {"v1beta1": {"conditions": before, "failureReason": "Theirs"}}});

    update(&core("Machine", json!({"bootstrap": {"dataSecretName": "data"}})), status, json!({}), "");

    let after = [condition("Ready", NOW), condition("BootstrapReady", EARLIER), condition("Theirs", EARLIER)];
    assert_eq!(status["deprecated"]["v1beta1"], json!({"conditions": after, "failureReason": "Theirs"}));
}

#[test]
fn another_providers_kind_is_left_alone() {
    let status = &mut json!({});
    update(&object("postgres.example.com", "Cluster", json!({})), status, json!({}), "Ready=True");
    assert_eq!(status["deprecated"], Value::Null);
}
