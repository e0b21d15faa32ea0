//! A MachineHealthCheck has broken Machines replaced, and no others.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

use crate::support::*;

const CHECK: &str = "MachineHealthCheck";
const REMEDIATE: &str = "cluster.x-k8s.io/remediate-machine";
const REMEDIATION_GROUP: &str = "remediation.example.com";

/// A running cluster whose workers are under a check named `workers`, and those workers.
async fn watched_cluster(ns: &Namespace, workers: usize, spec: Value) -> (Cluster, Vec<Value>) {
    let cluster = Cluster::in_memory("watched").workers(workers);
    ns.create_running(&cluster).await;
    let mut check = json!({
        "kind": CHECK,
        "metadata": {"name": "workers"},
        "spec": {
            "clusterName": cluster.name(),
            "selector": {"matchLabels": {"cluster.x-k8s.io/deployment-name": cluster.deployment()}},
        },
    });
    json_patch::merge(&mut check["spec"], &spec);
    ns.apply(&check).await;
    wait_for_healthy(ns, workers).await;
    let machines = ns.worker_machines(&cluster).await;
    (cluster, machines)
}

async fn wait_for_healthy(ns: &Namespace, count: usize) -> Value {
    let what = format!("{count} healthy Machines");
    ns.wait_until(CHECK, "workers", &what, |check| check["status"]["currentHealthy"] == count).await
}

fn unhealthy_if(type_: &str, status: &str, seconds: u32) -> Value {
    json!({"checks": {"unhealthyNodeConditions": [{"type": type_, "status": status, "timeoutSeconds": seconds}]}})
}

/// Makes it look as if the Machine's Node had been in this state for years.
async fn set_ready(workload: &Objects, machine: &Value, status: &str) {
    let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    workload
        .patch_status("Node", machine.text("/status/nodeRef/name"), json!({"status": {"conditions": [ready]}}))
        .await;
}

/// Waits for the only worker to be replaced, and returns the new one.
async fn replacement_of(ns: &Namespace, cluster: &Cluster, victim: &Value) -> Value {
    ns.wait_until_gone("Machine", victim.name()).await;
    ns.wait_for_machines(cluster, cluster.size()).await;
    let worker = ns.worker_machines(cluster).await.remove(0);
    ns.wait_until("Machine", worker.name(), "is healthy", |machine| machine.is("HealthCheckSucceeded")).await
}

#[tokio::test]
async fn a_broken_worker_is_replaced_unless_too_many_are() {
    let ns = Namespace::shared().await;
    let limit = |most: u32| json!({"remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": most}}});
    let (cluster, workers) = watched_cluster(&ns, 1, limit(0)).await;
    let workload = ns.workload(&cluster).await;

    // Its Node is deleted, and the limit holds remediation back until it is raised.
    workload.delete("Node", workers[0].text("/status/nodeRef/name")).await;
    let marked =
        ns.wait_until("Machine", workers[0].name(), "is marked", |it| it.is_false("HealthCheckSucceeded")).await;
    assert_eq!(marked.reason("HealthCheckSucceeded"), "NodeDeleted");
    assert!(marked.condition("OwnerRemediated").is_null());
    assert_eq!(wait_for_healthy(&ns, 0).await.reason("RemediationAllowed"), "TooManyUnhealthy");
    ns.patch(CHECK, "workers", json!({"spec": limit(1)})).await;
    let second = replacement_of(&ns, &cluster, &marked).await;

    // Its host is lost.
    ns.patch(CHECK, "workers", json!({"spec": unhealthy_if("Ready", "Unknown", 1)})).await;
    ns.annotate("DevMachine", second.name(), FAULT, Some("lost")).await;
    let third = replacement_of(&ns, &cluster, &second).await;

    // A condition of its Node lasts, so that only the check's own timer can wake it.
    ns.patch(CHECK, "workers", json!({"spec": unhealthy_if("Sound", "False", 2)})).await;
    let node = third.text("/status/nodeRef/name");
    let mut conditions = workload.get("Node", node).await.items("/status/conditions").to_vec();
    conditions.push(json!({"type": "Sound", "status": "False", "lastTransitionTime": jiff::Timestamp::now()}));
    workload.patch_status("Node", node, json!({"status": {"conditions": conditions}})).await;
    replacement_of(&ns, &cluster, &third).await;

    ns.goes_quiet().await;
    assert_eq!(ns.history(&cluster).of("machine-created").len(), cluster.size() + 3);
}

#[tokio::test]
async fn describe_tells_of_a_countdown_for_as_long_as_it_runs() {
    let ns = Namespace::shared().await;
    let (cluster, workers) = watched_cluster(&ns, 1, unhealthy_if("Ready", "Unknown", 3600)).await;
    let (workload, name) = (ns.workload(&cluster).await, workers[0].name());
    let describe = async || ns.home().capdock(&["describe", "-n", ns.name()]).await;

    set_ready(&workload, &workers[0], "Unknown").await;
    ns.wait_for_condition(CHECK, "workers", "CountingDown").await;
    ns.wait_until("Machine", name, "is silent", |it| it.reason("NodeReady") == "NodeReadyUnknown").await;
    let verdict = format!("Machine {name} will count as unhealthy");
    assert_says(
        &describe().await,
        &["is not ready", "workers is counting down", "In 5", &verdict, "Unknown for more than"],
    );

    set_ready(&workload, &workers[0], "True").await;
    wait_for_healthy(&ns, 1).await;
    assert!(!describe().await.contains("counting down"));
}

#[tokio::test]
async fn an_outdated_worker_is_remediated_when_no_rollout_would_replace_it() {
    let ns = Namespace::shared().await;
    let (cluster, mut workers) = watched_cluster(&ns, 1, json!({})).await;
    let deployment = cluster.deployment();
    let on_delete = json!({"strategy": {"type": "OnDelete", "rollingUpdate": null}});
    let outdating = json!({"rollout": on_delete, "template": {"spec": {"failureDomain": "b"}}});
    ns.patch("MachineDeployment", &deployment, json!({"spec": outdating})).await;
    ns.wait_for("a second MachineSet", async || ns.list("MachineSet").await.len() == 2).await;

    // A paused rollout replaces like for like, and one that goes on takes the new template.
    for (paused, domain) in [(true, Value::Null), (false, json!("b"))] {
        ns.patch("MachineDeployment", &deployment, json!({"spec": {"paused": paused}})).await;
        let victim = workers.remove(0);
        let set = victim.label("cluster.x-k8s.io/set-name").unwrap();
        ns.wait_until("MachineSet", set, "knows whether it may create", |set| {
            set.annotation("cluster.x-k8s.io/disable-machine-create") == Some(&(!paused).to_string())
        })
        .await;
        ns.annotate("Machine", victim.name(), REMEDIATE, Some("")).await;

        workers.push(replacement_of(&ns, &cluster, &victim).await);

        assert_eq!(workers[0]["spec"]["failureDomain"], domain);
    }
}

#[tokio::test]
async fn an_outage_of_the_load_balancer_replaces_no_machine() {
    let ns = Namespace::shared().await;
    let (cluster, workers) = watched_cluster(&ns, 1, unhealthy_if("Ready", "Unknown", 600)).await;

    ns.annotate("DevCluster", cluster.name(), FAULT, Some("drop-api")).await;
    ns.wait_until(CHECK, "workers", "is blind", |check| check.reason("RemediationAllowed") == "ConnectionDown").await;
    ns.annotate("DevCluster", cluster.name(), FAULT, None).await;
    ns.wait_for_condition(CHECK, "workers", "RemediationAllowed").await;

    // A real outage leaves the Nodes so, until their kubelets have reported again.
    let workload = ns.workload(&cluster).await;
    for (status, healthy) in [("Unknown", 0), ("True", 1)] {
        for worker in &workers {
            set_ready(&workload, worker, status).await;
        }
        wait_for_healthy(&ns, healthy).await;
    }

    ns.goes_quiet().await;
    assert_eq!(ns.history(&cluster).of("machine-created").len(), cluster.size());
    assert!(ns.worker_machines(&cluster).await.iter().all(|it| it.is("HealthCheckSucceeded") && !it.is_deleting()));
}

async fn install_kind(ns: &Namespace, kind: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(REMEDIATION_GROUP, "v1", kind));
    let name = format!("{}.{REMEDIATION_GROUP}", resource.plural);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": REMEDIATION_GROUP,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": resource.plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    ns.apply(&json!({"kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec})).await;
    ns.wait_for_condition("CustomResourceDefinition", &name, "Established").await;
    Api::namespaced_with(ns.client(), ns.name(), &resource)
}

#[tokio::test]
async fn an_external_remediator_gets_a_request_for_as_long_as_the_machine_is_unhealthy() {
    let ns = Namespace::shared().await;
    let reboots = install_kind(&ns, "Reboot").await;
    install_kind(&ns, "RebootTemplate").await;
    let api_version = format!("{REMEDIATION_GROUP}/v1");
    let reference = json!({"apiVersion": api_version, "kind": "RebootTemplate", "name": "hard"});
    let (_, workers) = watched_cluster(&ns, 1, json!({"remediation": {"templateRef": reference}})).await;
    let name = workers[0].name();
    let wait_for_reason = async |reason: &str| {
        ns.wait_until("Machine", name, reason, |machine| machine.reason("ExternallyRemediated") == reason).await
    };

    ns.annotate("Machine", name, REMEDIATE, Some("")).await;
    wait_for_reason("RemediationTemplateNotFound").await;

    let spec = json!({"template": {"spec": {"force": true}}});
    ns.apply(&json!({"apiVersion": api_version, "kind": "RebootTemplate", "metadata": {"name": "hard"}, "spec": spec}))
        .await;
    let request = ns.wait_for("the request", async || reboots.get_opt(name).await.unwrap()).await;
    let machine = wait_for_reason("WaitingForRemediation").await;
    assert_eq!(request.data["spec"], json!({"force": true}));
    assert_eq!(request.metadata.owner_references.unwrap()[0].uid, machine.uid());
    assert!(machine.condition("OwnerRemediated").is_null());

    ns.annotate("Machine", name, REMEDIATE, None).await;
    let healed = wait_for_reason("").await;
    assert!(healed.is("HealthCheckSucceeded") && reboots.get_opt(name).await.unwrap().is_none());
}
