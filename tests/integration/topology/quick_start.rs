//! Upstream's quick start: who owns what, and that controllers bring owners and finalizers back.

use crate::support::addons::small_addon;
use crate::support::*;

const PAUSED: &str = "cluster.x-k8s.io/paused";

/// A class with health checks, a variable and a patch, and a Cluster with a deployment and a pool.
fn quick_start() -> Cluster {
    let unready = json!({"type": "Ready", "status": "False", "timeoutSeconds": 300});
    let checked = json!({"healthCheck": {"checks": {"unhealthyNodeConditions": [unready]}}});
    let class = Class::in_memory("quick-start");
    let path = "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration/imageRepository";
    let operation = json!({"op": "add", "path": path, "valueFrom": {"variable": "imageRepository"}});
    let patch = json!({"name": "images", "definitions": [class.definition(Part::ControlPlane, json!([operation]))]});
    let schema = json!({"openAPIV3Schema": {"type": "string", "default": "images.example.org"}});
    let class = class
        .with_spec(json!({"controlPlane": checked}))
        .with_deployment_class(checked)
        .variable(json!({"name": "imageRepository", "required": true, "schema": schema}))
        .patch(patch);
    Cluster::in_memory("demo").of_class(&class).workers(1).pool(1)
}

/// The kinds of an object's owners, in order. A star marks the controller.
fn expected_owners(object: &Value) -> &'static [&'static str] {
    let has = |label| object.label(label).is_some();
    let is_pooled = has("cluster.x-k8s.io/pool-name") || has("topology.cluster.x-k8s.io/pool-name");
    match object.kind() {
        "Cluster" | "ClusterClass" | "ClusterResourceSet" => &[],
        "MachineDeployment" | "MachinePool" | "MachineHealthCheck" => &["Cluster"],
        "KubeadmControlPlane" | "DevCluster" => &["Cluster*"],
        "MachineSet" => &["MachineDeployment*"],
        "Machine" if is_pooled => &["MachinePool*"],
        "Machine" if has("cluster.x-k8s.io/control-plane") => &["KubeadmControlPlane*"],
        "Machine" => &["MachineSet*"],
        "KubeadmConfig" | "DevMachinePool" if is_pooled => &["Cluster", "MachinePool*"],
        "DevMachine" if is_pooled => &["DevMachinePool", "Machine*"],
        "KubeadmConfig" | "DevMachine" => &["Machine*"],
        "Secret" if object["data"]["format"].is_string() => &["KubeadmConfig*"],
        "Secret" => &["KubeadmControlPlane*"],
        "ConfigMap" | "ClusterResourceSetBinding" => &["ClusterResourceSet"],
        template if template.ends_with("Template") && has("topology.cluster.x-k8s.io/owned") => &["Cluster"],
        template if template.ends_with("Template") => &["ClusterClass"],
        other => panic!("the quick start has no {other}"),
    }
}

fn expected_finalizers(object: &Value) -> &'static [&'static str] {
    match object.kind() {
        "Cluster" => &["cluster.cluster.x-k8s.io"],
        "ClusterResourceSet" => &["addons.cluster.x-k8s.io"],
        "KubeadmControlPlane" => &["kubeadm.controlplane.cluster.x-k8s.io"],
        "Machine" => &["machine.cluster.x-k8s.io"],
        "MachineDeployment" => &["cluster.x-k8s.io/machinedeployment", "machinedeployment.topology.cluster.x-k8s.io"],
        "MachinePool" => &["machinepool.cluster.x-k8s.io"],
        "MachineSet" => &["cluster.x-k8s.io/machineset", "machineset.topology.cluster.x-k8s.io"],
        "DevCluster" => &["dockercluster.infrastructure.cluster.x-k8s.io"],
        "DevMachine" => &["dockermachine.infrastructure.cluster.x-k8s.io"],
        "DevMachinePool" => &["dockermachinepool.infrastructure.cluster.x-k8s.io"],
        _ => &[],
    }
}

async fn graph(ns: &Namespace) -> Vec<Value> {
    [ns.everything().await, vec![ns.get("ConfigMap", "addon").await]].concat()
}

/// The objects whose owners or finalizers are not the expected ones, with those that they have.
async fn strays(ns: &Namespace) -> Vec<String> {
    let owner = |owner: &Value| match (owner.text("/apiVersion").ends_with("/v1beta2"), owner["controller"] == true) {
        (false, _) => format!("{} in {}", owner.kind(), owner.text("/apiVersion")),
        (true, true) => format!("{}*", owner.kind()),
        (true, false) => owner.kind().to_owned(),
    };
    let stray = |object: &Value| {
        let mut owners: Vec<_> = object.items("/metadata/ownerReferences").iter().map(owner).collect();
        let mut finalizers: Vec<String> =
            object.items("/metadata/finalizers").iter().map(|it| it.text("").into()).collect();
        owners.sort();
        finalizers.sort();
        (owners != expected_owners(object) || finalizers != expected_finalizers(object))
            .then(|| format!("{} {} has {owners:?} and {finalizers:?}", object.kind(), object.name()))
    };
    graph(ns).await.iter().filter_map(stray).collect()
}

async fn assert_ties(ns: &Namespace, when: &str) {
    ns.wait_for_none(&format!("the usual owners and finalizers {when}"), async || strays(ns).await).await;
}

/// Edits the metadata of every object while nothing can answer, as a restore from backup does.
async fn edit_while_paused(ns: &Namespace, cluster: &Cluster, edit: impl Fn(&Value) -> Value) {
    let pause = async |paused: bool| {
        ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": paused}})).await;
        for (kind, name) in [("ClusterClass", "quick-start"), ("ClusterResourceSet", "addon")] {
            ns.annotate(kind, name, PAUSED, paused.then_some("")).await;
        }
    };
    pause(true).await;
    let has_paused = |object: &Value| object.condition("Paused").is_null() || object.is("Paused");
    ns.wait_for("everything to pause", async || graph(ns).await.iter().all(has_paused)).await;
    for object in graph(ns).await {
        ns.patch(object.kind(), object.name(), json!({"metadata": edit(&object)})).await;
    }
    pause(false).await;
}

#[tokio::test]
async fn a_topology_with_a_pool_and_an_addon_comes_up_and_regains_its_owners_and_finalizers() {
    let (ns, cluster) = (Namespace::shared().await, quick_start());
    ns.apply_all(&small_addon()).await;

    let machines = ns.create_running(&cluster).await;

    ns.wait_until_healthy(&cluster).await;
    ns.wait_for_condition("Cluster", cluster.name(), "TopologyReconciled").await;
    let workload = ns.workload(&cluster).await;
    ns.wait_for("the add-on", async || workload.find("ServiceAccount", "addon").await).await;
    let plane = ns.control_plane_of(&cluster).await;
    assert_eq!(plane.text("/spec/kubeadmConfigSpec/clusterConfiguration/imageRepository"), "images.example.org");
    assert_eq!(ns.list("MachineHealthCheck").await.len(), 2);
    assert_ties(&ns, "after the creation").await;
    let uids = async || graph(&ns).await.iter().map(|object| object.uid().to_owned()).collect::<Vec<_>>();
    let before = uids().await;

    edit_while_paused(&ns, &cluster, |_| json!({"ownerReferences": null, "finalizers": null})).await;
    assert_ties(&ns, "after they were stripped").await;

    edit_while_paused(&ns, &cluster, |object| {
        let mut owners = object.items("/metadata/ownerReferences").to_vec();
        for owner in &mut owners {
            owner["apiVersion"] = owner.text("/apiVersion").replace("v1beta2", "v1alpha1").into();
        }
        json!({"ownerReferences": owners})
    })
    .await;
    assert_ties(&ns, "after they named an old version").await;

    ns.wait_until_healthy(&cluster).await;
    ns.goes_quiet().await;
    assert_eq!(uids().await, before);
    assert_eq!(ns.history(&cluster).of("machine-created").len(), machines.len());
}
