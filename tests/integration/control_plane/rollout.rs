//! Changes that replace Machines, and changes that reach them in place.

use jiff::Timestamp;

use super::*;

const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";

async fn roll_out(max_surge: u8) -> Plane {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": max_surge}});
    let plane = Plane::running(cluster(3).with(KCP, json!({"spec": {"rollout": {"strategy": strategy}}}))).await;
    let before = plane.names().await;

    plane.edit(commands(&["true"])).await;

    assert!(names(&plane.settles().await).iter().all(|name| !before.contains(name)));
    assert_eq!(plane.history("machine-created").len(), 6);
    plane.assert_unharmed().await;
    plane
}

#[tokio::test]
async fn changing_the_config_with_a_surge_adds_each_machine_before_it_removes_one() {
    assert_eq!(roll_out(1).await.host_range(3), (3, 4));
}

#[tokio::test]
async fn changing_the_config_without_a_surge_removes_each_machine_before_it_adds_one() {
    assert_eq!(roll_out(0).await.host_range(3), (2, 3));
}

#[tokio::test]
async fn upgrading_replaces_the_machines_and_updates_kubeadm_config_and_the_add_ons() {
    let plane = Plane::running(cluster(3).version("v1.33.4")).await;
    let system = plane.ns.workload(&plane.cluster).await.within("kube-system");

    let dns = json!({"clusterConfiguration": {"dns": {"imageTag": "v1.14.6"}}});
    plane.edit(json!({"version": "v1.34.3", "kubeadmConfigSpec": dns})).await;

    let machines = plane.settles().await;
    assert!(machines.iter().all(|machine| machine.text("/status/nodeInfo/kubeletVersion") == "v1.34.3"));
    assert_eq!(plane.get().await["status"]["versions"], json!([{"version": "v1.34.3", "replicas": 3}]));
    for (kind, name, image) in [
        ("DaemonSet", "kube-proxy", "registry.k8s.io/kube-proxy:v1.34.3"),
        ("Deployment", "coredns", "registry.k8s.io/coredns/coredns:v1.14.6"),
    ] {
        let has_it = async || system.get(kind, name).await.text("/spec/template/spec/containers/0/image") == image;
        plane.ns.wait_for(image, has_it).await;
    }
    let stored = system.get("ConfigMap", "kubeadm-config").await;
    assert!(
        ["v1.34.3", "v1.14.6"].iter().all(|text| stored.text("/data/ClusterConfiguration").contains(text)),
        "{stored}"
    );
    plane.assert_unharmed().await;
    plane.ns.goes_quiet().await;
}

#[tokio::test]
async fn upgrading_to_1_31_rewrites_kubeadm_config_in_the_newer_kubeadm_api() {
    let arguments = json!({"clusterConfiguration": {"scheduler": {"extraArgs": [{"name": "v", "value": "2"}]}}});
    let old = cluster(1).version("v1.30.8").with(KCP, json!({"spec": {"kubeadmConfigSpec": arguments}}));
    let plane = Plane::running(old).await;
    let system = plane.ns.workload(&plane.cluster).await.within("kube-system");
    let stored = async || system.get("ConfigMap", "kubeadm-config").await.text("/data/ClusterConfiguration").to_owned();
    assert!(stored().await.contains("kubeadm.k8s.io/v1beta3"));

    plane.edit(json!({"version": "v1.31.4"})).await;
    plane.settles().await;

    let stored = stored().await;
    assert!(stored.contains("kubeadm.k8s.io/v1beta4") && stored.contains("- name: v"), "{stored}");
}

#[tokio::test]
async fn reverting_a_change_while_the_new_machine_joins_keeps_the_only_old_one() {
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
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn correcting_a_change_that_cannot_join_finishes_the_rollout() {
    let plane = Plane::running(cluster(1)).await;
    let original = plane.names().await.remove(0);
    plane.edit(commands(&["false"])).await;
    plane.wait_for_event("bootstrap-failed", 1).await;

    plane.edit(commands(&["true"])).await;

    plane.replaces(&original).await;
    assert_eq!(plane.host_range(1), (1, 2));
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn asking_for_a_rollout_at_a_time_replaces_the_machine_once() {
    let plane = Plane::running(cluster(1)).await;
    let original = plane.names().await.remove(0);
    let soon = Timestamp::from_second(Timestamp::now().as_second() + 2).unwrap();

    plane.edit(json!({"rollout": {"after": soon}})).await;

    plane.replaces(&original).await;
    plane.ns.goes_quiet().await;
    assert_eq!(plane.history("machine-created").len(), 2);
}

#[tokio::test]
async fn a_machine_whose_certificates_expire_soon_is_replaced() {
    let renewing = json!({"spec": {"rollout": {"before": {"certificatesExpiryDays": 30}}}});
    let plane = Plane::running(cluster(1).with(KCP, renewing)).await;
    let original = plane.names().await.remove(0);
    let has_expiry = |machine: &Value| !machine.text("/status/certificatesExpiryDate").is_empty();
    plane.ns.wait_until("Machine", &original, "its expiry is known", has_expiry).await;

    let tomorrow = Timestamp::from_second(Timestamp::now().as_second() + 86_400).unwrap().to_string();
    plane.ns.annotate("Machine", &original, "machine.cluster.x-k8s.io/certificates-expiry", Some(&tomorrow)).await;

    plane.replaces(&original).await;
    plane.assert_unharmed().await;
}

#[tokio::test]
async fn pointing_at_another_template_rolls_out_once_that_exists() {
    let plane = Plane::running(cluster(1)).await;
    let original = plane.names().await.remove(0);

    plane.edit(json!({"machineTemplate": {"spec": {"infrastructureRef": {"name": "copy"}}}})).await;
    plane
        .wait_until("it misses the template", |plane| plane.message("RollingOut").contains("copy does not exist"))
        .await;
    let spec = plane.ns.get("DevMachineTemplate", &plane.cluster.control_plane()).await["spec"].take();
    plane.ns.create(&json!({"kind": "DevMachineTemplate", "metadata": {"name": "copy"}, "spec": spec})).await;

    let infra = plane.ns.get("DevMachine", plane.replaces(&original).await[0].name()).await;
    assert_eq!(infra.annotation("cluster.x-k8s.io/cloned-from-name"), Some("copy"));
}

#[tokio::test]
async fn changing_labels_timeouts_and_taints_reaches_the_machine_and_its_node_in_place() {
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
    assert_eq!(plane.history("machine-created"), [machine]);
}

#[tokio::test]
async fn setting_a_drain_timeout_frees_a_machine_that_a_budget_holds() {
    let plane = Plane::running(cluster(3)).await;
    let (machine, workload) = (plane.names().await.remove(0), plane.ns.workload(&plane.cluster).await);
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
    assert_eq!(plane.history("machine-created").len(), 4);
}

#[tokio::test]
async fn setting_a_timeout_on_a_control_plane_that_is_being_deleted_reaches_its_machine() {
    let plane = Plane::running(cluster(1)).await;
    let machine = plane.names().await.remove(0);
    plane.ns.annotate("Machine", &machine, HOOK, Some("")).await;
    plane.ns.delete(KCP, &plane.cluster.control_plane()).await;
    plane.wait_until("it names its Machine", |plane| plane.message("Deleting").contains(&machine)).await;

    plane.edit(json!({"machineTemplate": {"spec": {"deletion": {"nodeDeletionTimeoutSeconds": 42}}}})).await;

    let has_it = |machine: &Value| machine["spec"]["deletion"]["nodeDeletionTimeoutSeconds"] == 42;
    assert!(plane.ns.wait_until("Machine", &machine, "the new timeout", has_it).await.is_deleting());
    plane.ns.annotate("Machine", &machine, HOOK, None).await;
    plane.ns.wait_until_gone(KCP, &plane.cluster.control_plane()).await;
}
