//! Changes that replace Machines, and changes that reach them in place.

use jiff::Timestamp;

use super::*;

const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";

#[tokio::test]
#[ignore = "make soak"]
async fn changing_the_config_adds_each_machine_before_it_removes_one() {
    let plane = Plane::running(cluster(3)).await;

    plane.edit(commands(&["true"])).await;

    plane.settles().await;
    assert_eq!((plane.host_range(3), plane.history("machine-created").len()), ((3, 4), 6));
    plane.assert_unharmed().await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn reverting_a_change_while_its_machine_joins_or_after_it_failed_keeps_the_only_old_one() {
    let plane = Plane::running(cluster(1)).await;
    let original = plane.names().await;
    plane.inject_into_new_machines(Some("hold-join")).await;
    plane.edit(commands(&["true"])).await;
    let joining = plane.wait_for_event("member-added", 1).await;

    plane.edit(commands(&[])).await;
    plane
        .wait_until("it lets the join finish", |plane| plane.message("RollingOut").contains("to finish joining"))
        .await;
    plane.inject(&joining, None).await;
    assert_eq!(names(&plane.replaces(&joining).await), original);

    plane.edit(commands(&["false"])).await;
    plane.wait_until("it says so", |plane| plane.message("RollingOut").contains("failed to join")).await;
    plane.edit(commands(&[])).await;
    assert_eq!(names(&plane.settles().await), original);
    plane.assert_unharmed().await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_requested_time_expiring_certificates_and_another_template_each_replace_the_machine_once() {
    let renewing = json!({"spec": {"rollout": {"before": {"certificatesExpiryDays": 30}}}});
    let plane = Plane::running(cluster(1).with(KCP, renewing)).await;
    let in_seconds = |seconds| Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap().to_string();

    let first = plane.names().await.remove(0);
    plane.edit(json!({"rollout": {"after": in_seconds(2)}})).await;
    let second = names(&plane.replaces(&first).await).remove(0);

    let has_expiry = |machine: &Value| !machine.text("/status/certificatesExpiryDate").is_empty();
    plane.ns.wait_until("Machine", &second, "its expiry is known", has_expiry).await;
    plane
        .ns
        .annotate("Machine", &second, "machine.cluster.x-k8s.io/certificates-expiry", Some(&in_seconds(86_400)))
        .await;
    let third = names(&plane.replaces(&second).await).remove(0);

    plane.edit(json!({"machineTemplate": {"spec": {"infrastructureRef": {"name": "copy"}}}})).await;
    plane
        .wait_until("it misses the template", |plane| plane.message("RollingOut").contains("copy does not exist"))
        .await;
    let spec = plane.ns.get("DevMachineTemplate", &plane.cluster.control_plane()).await["spec"].take();
    plane.ns.create(&json!({"kind": "DevMachineTemplate", "metadata": {"name": "copy"}, "spec": spec})).await;
    plane.replaces(&third).await;

    assert_eq!((plane.host_range(1), plane.history("machine-created").len()), ((1, 2), 4));
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn upgrading_without_a_surge_removes_each_machine_first_and_updates_kubeadm_config_and_the_add_ons() {
    let spec = json!({
        "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}},
        "kubeadmConfigSpec": {"clusterConfiguration": {"scheduler": {"extraArgs": [{"name": "v", "value": "2"}]}}},
    });
    // Between these two releases kubeadm's own API changes.
    let plane = Plane::running(cluster(3).version("v1.30.8").with(KCP, json!({"spec": spec}))).await;
    let system = plane.ns.workload(&plane.cluster).await.within("kube-system");

    let dns = json!({"clusterConfiguration": {"dns": {"imageTag": "v1.14.6"}}});
    plane.edit(json!({"version": "v1.31.4", "kubeadmConfigSpec": dns})).await;

    let machines = plane.settles().await;
    assert!(machines.iter().all(|machine| machine.text("/status/nodeInfo/kubeletVersion") == "v1.31.4"));
    assert_eq!(plane.get().await["status"]["versions"], json!([{"version": "v1.31.4", "replicas": 3}]));
    for (kind, name, image) in [
        ("DaemonSet", "kube-proxy", "registry.k8s.io/kube-proxy:v1.31.4"),
        ("Deployment", "coredns", "registry.k8s.io/coredns/coredns:v1.14.6"),
    ] {
        let has_it = async || system.get(kind, name).await.text("/spec/template/spec/containers/0/image") == image;
        plane.ns.wait_for(image, has_it).await;
    }
    let stored = system.get("ConfigMap", "kubeadm-config").await;
    assert!(
        ["v1.31.4", "v1.14.6", "v1beta4", "- name: v"]
            .iter()
            .all(|text| stored.text("/data/ClusterConfiguration").contains(text)),
        "{stored}"
    );
    assert_eq!((plane.host_range(3), plane.history("machine-created").len()), ((2, 3), 6));
    plane.assert_unharmed().await;
    plane.ns.goes_quiet().await;
}

#[tokio::test]
async fn changing_labels_timeouts_and_taints_reaches_the_machine_in_place_even_from_a_deleted_control_plane() {
    let labelled = json!({"spec": {"machineTemplate": {"metadata": {"labels": {"old": "x"}}}}});
    let plane = Plane::running(cluster(1).with(KCP, labelled)).await;
    let (machine, workload) = (plane.names().await.remove(0), plane.ns.workload(&plane.cluster).await);
    let taint = |key, propagation| json!({"key": key, "effect": "PreferNoSchedule", "propagation": propagation});
    let deletion =
        json!({"nodeDrainTimeoutSeconds": 1, "nodeVolumeDetachTimeoutSeconds": 2, "nodeDeletionTimeoutSeconds": 3});
    let spec = json!({"deletion": deletion, "taints": [taint("always", "Always"), taint("once", "OnInitialization")]});

    plane.edit(json!({"machineTemplate": {"metadata": {"labels": {"old": null, "new": "x"}}, "spec": spec}})).await;

    for kind in ["Machine", "DevMachine", "KubeadmConfig"] {
        plane
            .ns
            .wait_until(kind, &machine, "new labels", |it| it.label("new").is_some() && it.label("old").is_none())
            .await;
    }
    let node_taints = async || {
        let node = workload.get("Node", &machine).await;
        let mut keys: Vec<_> = node.items("/spec/taints").iter().map(|taint| taint.text("/key").to_owned()).collect();
        keys.sort();
        keys
    };
    plane
        .ns
        .wait_for("the taint", async || node_taints().await == ["always", "node-role.kubernetes.io/control-plane"])
        .await;
    assert_eq!(plane.settles().await[0]["spec"]["deletion"], deletion);

    plane.ns.annotate("Machine", &machine, HOOK, Some("")).await;
    plane.ns.delete(KCP, &plane.cluster.control_plane()).await;
    plane.wait_until("it names its Machine", |plane| plane.message("Deleting").contains(&machine)).await;
    plane.edit(json!({"machineTemplate": {"spec": {"deletion": {"nodeDeletionTimeoutSeconds": 42}}}})).await;

    let has_it = |machine: &Value| machine["spec"]["deletion"]["nodeDeletionTimeoutSeconds"] == 42;
    assert!(plane.ns.wait_until("Machine", &machine, "the new timeout", has_it).await.is_deleting());
    plane.ns.annotate("Machine", &machine, HOOK, None).await;
    plane.ns.wait_until_gone(KCP, &plane.cluster.control_plane()).await;
    assert_eq!(plane.history("machine-created"), [machine]);
}

#[tokio::test]
#[ignore = "make soak"]
async fn setting_a_drain_timeout_frees_the_leaders_machine_that_a_budget_holds() {
    let plane = Plane::running(cluster(3)).await;
    let (machine, workload) = (plane.history("init-succeeded").remove(0), plane.ns.workload(&plane.cluster).await);
    let metadata = json!({"name": "held", "labels": {"app": "held"}});
    let pod = json!({"nodeName": machine, "containers": [{"name": "held", "image": "held"}]});
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "held"}}});
    workload.create(&json!({"kind": "Pod", "metadata": metadata, "spec": pod})).await;
    workload.create(&json!({"kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget})).await;
    plane.ns.delete("Machine", &machine).await;
    plane
        .ns
        .wait_until("Machine", &machine, "its drain is blocked", |it| it.message("Deleting").contains("held"))
        .await;

    plane.edit(json!({"machineTemplate": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 1}}}})).await;

    plane.replaces(&machine).await;
    assert_eq!(plane.history("leader-moved").last().map(|leader| *leader == machine), Some(false));
    plane.assert_unharmed().await;
}
