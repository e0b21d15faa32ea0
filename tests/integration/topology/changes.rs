//! Editing a class, and moving a Cluster to another.

use crate::support::*;

const VERBOSITY: &str = "/spec/kubeadmConfigSpec/verbosity";

/// Waits until the control plane has acted on a spec that passes `check`.
async fn wait_for_control_plane(
    ns: &Namespace,
    cluster: &Cluster,
    what: &str,
    check: impl Fn(&Value) -> bool,
) -> Value {
    let has_settled = |plane: &Value| {
        plane["status"]["observedGeneration"] == plane["metadata"]["generation"]
            && ["ScalingUp", "ScalingDown", "RollingOut"].iter().all(|condition| plane.is_false(condition))
    };
    let name = ns.control_plane_of(cluster).await.name().to_owned();
    ns.wait_until("KubeadmControlPlane", &name, what, |plane| check(plane) && has_settled(plane)).await
}

/// Points the class at a new template for the control plane, and then at new ones for the workers.
async fn change_templates(ns: &Namespace, cluster: &Cluster, class: Class) {
    let (planes, workers) = (ns.control_plane_machines(cluster).await, ns.worker_machines(cluster).await);
    let class = class.with_new_template(Part::ControlPlane, json!({"spec": {"kubeadmConfigSpec": {"verbosity": 4}}}));
    ns.apply_all(&class.objects()).await;

    ns.wait_for_replacement(cluster, &planes).await;
    let plane = wait_for_control_plane(ns, cluster, "verbosity 4", |it| it.pointer(VERBOSITY) == Some(&json!(4))).await;
    assert_eq!(plane["spec"]["machineTemplate"]["spec"]["deletion"]["nodeDrainTimeoutSeconds"], 180);
    assert_eq!(plane.label("tier"), Some("control"));
    assert_eq!(ns.worker_machines(cluster).await[0].uid(), workers[0].uid());

    let backend = json!({"inMemory": {"vm": {"provisioning": {"startupDuration": "15ms"}}}});
    let class = class
        .with_new_template(Part::Bootstrap, json!({"spec": {"verbosity": 4}}))
        .with_new_template(Part::WorkerMachines, json!({"spec": {"backend": backend}}));
    ns.apply_all(&class.objects()).await;

    ns.wait_for_replacement(cluster, &workers).await;
    let deployment = ns.deployment_of(cluster, "md-0").await;
    let spec = &deployment["spec"]["template"]["spec"];
    assert_eq!(ns.follow(&spec["bootstrap"]["configRef"]).await["spec"]["template"]["spec"]["verbosity"], 4);
    assert_eq!(ns.follow(&spec["infrastructureRef"]).await["spec"]["template"]["spec"]["backend"], backend);
    assert_eq!((&spec["deletion"]["nodeDrainTimeoutSeconds"], deployment.label("tier")), (&json!(90), Some("work")));
    ns.wait_until_healthy(cluster).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_cluster_follows_its_class_through_edits_and_rebases() {
    let (elsewhere, ns) = (Namespace::shared().await, Namespace::shared().await);
    let tier = |name, seconds| json!({"metadata": {"labels": {"tier": name}}, "deletion": {"nodeDrainTimeoutSeconds": seconds}});
    let cluster = Cluster::in_memory("demo")
        .of_class(&Class::in_memory("first"))
        .workers(1)
        .with_topology(json!({"controlPlane": tier("control", 180)}))
        .with_deployment(tier("work", 90));
    let machines = ns.create_running(&cluster).await;
    let generation = ns.control_plane_of(&cluster).await["metadata"]["generation"].clone();

    // A class that differs only in a label replaces nothing.
    let copy = Class::in_memory("copy").with_deployment_class(json!({"metadata": {"labels": {"rebased": "yes"}}}));
    ns.apply_all(&copy.objects()).await;
    ns.wait_for_condition("ClusterClass", copy.name(), "VariablesReady").await;
    let cluster = cluster.of_class(&copy);
    ns.apply(&cluster.object()).await;
    let has_label = async || ns.worker_machines(&cluster).await.iter().all(|it| it.label("rebased") == Some("yes"));
    ns.wait_for("the new class's label", has_label).await;
    ns.goes_quiet().await;
    assert_eq!(ns.deployment_of(&cluster, "md-0").await["spec"]["template"]["metadata"]["labels"]["rebased"], "yes");
    assert_eq!(ns.control_plane_of(&cluster).await["metadata"]["generation"], generation);
    assert_eq!(ns.history(&cluster).of("machine-created").len(), machines.len());

    change_templates(&ns, &cluster, copy).await;

    let (machines, foreign) = (ns.machines(&cluster).await, Class::in_memory("first").in_namespace(elsewhere.name()));
    ns.apply_all(&foreign.objects()).await;
    elsewhere.wait_for_condition("ClusterClass", foreign.name(), "VariablesReady").await;
    let cluster = cluster.of_class(&foreign);
    ns.apply(&cluster.object()).await;
    ns.wait_for_replacement(&cluster, &machines).await;
    wait_for_control_plane(&ns, &cluster, "no verbosity", |plane| plane.pointer(VERBOSITY).is_none()).await;

    change_templates(&ns, &cluster, foreign).await;

    let deployment = ns.deployment_of(&cluster, "md-0").await;
    ns.patch_topology(&cluster, json!({"workers": null})).await;
    ns.wait_until_gone("MachineDeployment", deployment.name()).await;
    // Of all the templates that were made for the Cluster, only the control plane's is still in use.
    ns.wait_for("the unused templates to go", async || {
        let count = async |kind| ns.select(kind, "topology.cluster.x-k8s.io/owned").await.len();
        (count("DevMachineTemplate").await, count("KubeadmConfigTemplate").await) == (1, 0)
    })
    .await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_class_can_empty_a_part_of_an_object_that_is_changed_in_place() {
    let ns = Namespace::shared().await;
    let image = |image: Value| json!({"spec": {"backend": {"docker": {"customImage": image}}}});
    // No Machine gets far, as none is needed.
    let class = Class::in_memory("class")
        .with_template(Part::ControlPlaneMachines, with_fault("hold-bootstrap"))
        .with_template(Part::Pool, image(json!("example.org/node")));
    let cluster = Cluster::in_memory("demo").of_class(&class).pool(0);
    ns.apply_all(&cluster.objects()).await;
    let pool = ns.follow(&ns.pool_of(&cluster, "mp-0").await["spec"]["template"]["spec"]["infrastructureRef"]).await;
    assert_eq!(pool.text("/spec/backend/docker/customImage"), "example.org/node");

    ns.apply_all(&class.with_new_template(Part::Pool, image(Value::Null)).objects()).await;

    ns.wait_until(pool.kind(), pool.name(), "no image", |pool| pool["spec"]["backend"]["docker"] == json!({})).await;
    ns.wait_for_condition("Cluster", cluster.name(), "TopologyReconciled").await;
}
