//! Machine pools: scaling, replacing and deleting their machines.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};

use crate::support::*;

/// The name of the MachinePool, of its infrastructure pool and of its config.
const NAME: &str = "spot";
const POOL: &str = "MachinePool";
const HOSTS: &str = "DevMachinePool";
const CONFIG: &str = "KubeadmConfig";
const SELECTOR: &str = "cluster.x-k8s.io/pool-name=spot";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

fn machine_pool(cluster: &Cluster, replicas: usize, infrastructure: (&str, &str)) -> Value {
    let machine = json!({
        "clusterName": cluster.name(),
        "version": "v1.33.4",
        "bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": CONFIG, "name": NAME}},
        "infrastructureRef": {"apiGroup": infrastructure.0, "kind": infrastructure.1, "name": NAME},
    });
    let template = json!({"metadata": {"labels": {"node-role.kubernetes.io/spot": ""}}, "spec": machine});
    let spec = json!({
        "clusterName": cluster.name(), "replicas": replicas, "failureDomains": ["a", "b", "c"], "template": template,
    });
    json!({"kind": POOL, "metadata": {"name": NAME}, "spec": spec})
}

fn named(kind: &str) -> Value {
    json!({"kind": kind, "metadata": {"name": NAME}})
}

async fn add_pool(ns: &Namespace, cluster: &Cluster, replicas: usize) -> Vec<Value> {
    ns.apply_all(&[machine_pool(cluster, replicas, (INFRASTRUCTURE, HOSTS)), named(HOSTS), named(CONFIG)]).await;
    settled(ns, replicas, &[]).await
}

/// Waits until the pool has `count` available Machines, none of them among `gone`, and returns them.
async fn settled(ns: &Namespace, count: usize, gone: &[Value]) -> Vec<Value> {
    ns.wait_for(&format!("{count} settled machines in the pool"), async || {
        let (pool, machines) = (ns.get(POOL, NAME).await, ns.select("Machine", SELECTOR).await);
        let is_done = pool["status"]["deprecated"]["v1beta1"]["readyReplicas"] == count
            && pool.phase() == "Running"
            && pool.is("InfrastructureReady")
            && [pool.items("/spec/providerIDList"), pool.items("/status/nodeRefs"), &machines]
                .iter()
                .all(|list| list.len() == count)
            && machines.iter().all(|machine| machine.is("Available") && machine.is("UpToDate"))
            && names(&machines).is_disjoint(&names(gone));
        is_done.then_some(machines)
    })
    .await
}

fn names(objects: &[Value]) -> BTreeSet<&str> {
    objects.iter().map(Object::name).collect()
}

async fn scale(ns: &Namespace, replicas: usize) {
    let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
    ns.api(POOL).patch_scale(NAME, &PatchParams::default(), &patch).await.unwrap();
}

/// The kinds of its owners, with `(c)` for the controller, and then its finalizers.
fn ties(object: &Value) -> String {
    let owner = |it: &Value| format!("{}{}", it.kind(), if it["controller"] == true { "(c)" } else { "" });
    let owners: BTreeSet<_> = object.items("/metadata/ownerReferences").iter().map(owner).collect();
    let finalizers = object.items("/metadata/finalizers").iter().map(|it| it.text("").to_owned());
    owners.into_iter().chain(finalizers).collect::<Vec<_>>().join(" ")
}

fn expected_ties(machine: &Value) -> [(&'static str, &str, &'static str); 6] {
    [
        (POOL, NAME, "Cluster machinepool.cluster.x-k8s.io"),
        (HOSTS, NAME, "MachinePool(c) dockermachinepool.infrastructure.cluster.x-k8s.io"),
        (CONFIG, NAME, "MachinePool(c)"),
        ("Secret", NAME, "KubeadmConfig(c)"),
        ("Machine", machine.name(), "MachinePool(c) machine.cluster.x-k8s.io"),
        ("DevMachine", machine.name(), "DevMachinePool Machine(c) dockermachine.infrastructure.cluster.x-k8s.io"),
    ]
}

async fn token_id(ns: &Namespace) -> String {
    ns.get(CONFIG, NAME).await.text("/spec/joinConfiguration/discovery/bootstrapToken/token")[..6].to_owned()
}

async fn wait_until_no_pool(ns: &Namespace) {
    let is_the_pools = |object: &Value| object.name() == NAME || object.name().starts_with("worker-");
    ns.wait_for("all of the pool to go", async || !ns.everything().await.iter().any(is_the_pools)).await;
}

#[tokio::test]
async fn a_pool_scales_heals_upgrades_and_goes_with_its_cluster() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a"));
    ns.apply_all(&cluster.objects()).await;
    let machines = add_pool(&ns, &cluster, 2).await;
    let workload = ns.workload(&cluster).await;
    for (kind, name, want) in expected_ties(&machines[0]) {
        assert_eq!(ties(&ns.get(kind, name).await), want, "{kind}");
    }
    ns.wait_until("Cluster", cluster.name(), "counts the pool", |cluster| {
        let workers = &cluster["status"]["workers"];
        cluster.is("Available") && workers["desiredReplicas"] == 2 && workers["availableReplicas"] == 2
    })
    .await;
    ns.wait_for("labelled Nodes", async || workload.select("Node", "node-role.kubernetes.io/spot").await.len() == 2)
        .await;

    // An old token is replaced when it is next looked at, and a later machine joins with the new one.
    let first = token_id(&ns).await;
    let expired = json!({"data": {"expiration": BASE64_STANDARD.encode("2020-01-01T00:00:00Z")}});
    workload.within("kube-system").patch("Secret", &format!("bootstrap-token-{first}"), expired).await;
    ns.annotate(CONFIG, NAME, "example.com/look-again", Some("")).await;
    ns.wait_for("a new token", async || token_id(&ns).await != first).await;
    scale(&ns, 3).await;
    let machines = settled(&ns, 3, &[]).await;
    let domains: BTreeSet<_> = machines.iter().map(|machine| machine.text("/status/failureDomain")).collect();
    assert_eq!(domains, ["a", "b", "c"].into());
    for machine in &machines {
        let has_none = |host: &Value| !host["metadata"]["annotations"].to_string().contains("capdock/");
        ns.wait_until("DevMachine", machine.name(), "has only upstream's annotations", has_none).await;
    }

    for marked in &machines[1..] {
        ns.annotate("Machine", marked.name(), "cluster.x-k8s.io/delete-machine", Some("")).await;
    }
    scale(&ns, 1).await;
    assert_eq!(names(&settled(&ns, 1, &[]).await), names(&machines[..1]));

    ns.annotate("DevMachine", machines[0].name(), FAULT, Some("lost")).await;
    let machines = settled(&ns, 1, &machines).await;

    let selector = json!({"matchLabels": {"cluster.x-k8s.io/pool-name": NAME}});
    let spec = json!({"clusterName": cluster.name(), "selector": selector});
    ns.apply(&json!({"kind": "MachineHealthCheck", "metadata": {"name": "check"}, "spec": spec})).await;
    ns.annotate("Machine", machines[0].name(), "cluster.x-k8s.io/remediate-machine", Some("")).await;
    let old = settled(&ns, 1, &machines).await;

    // The old machine serves for as long as its replacement cannot.
    ns.annotate(HOSTS, NAME, FAULT, Some("hold-bootstrap")).await;
    let version = |version| json!({"spec": {"template": {"spec": {"version": version}}}});
    ns.patch(POOL, NAME, version("v1.35.0")).await;
    let is_too_new = |pool: &Value| pool.message("InfrastructureReady").contains("the control plane runs v1.34.3");
    ns.wait_until(POOL, NAME, "waits for the control plane", is_too_new).await;
    ns.patch(POOL, NAME, version("v1.34.3")).await;
    let is_held = |host: &Value| host.message("Ready").contains("Held by");
    let held = ns.wait_for("a held machine", async || ns.list("DevMachine").await.into_iter().find(is_held)).await;
    ns.goes_quiet().await;
    assert!(ns.get("Machine", old[0].name()).await.is("Available") && ns.get(POOL, NAME).await.is("Available"));
    ns.annotate("DevMachine", held.name(), FAULT, None).await;
    let new = settled(&ns, 1, &old).await;
    assert_eq!((new[0].name(), new[0].text("/status/nodeInfo/kubeletVersion")), (held.name(), "v1.34.3"));
    ns.annotate(HOSTS, NAME, FAULT, None).await;

    scale(&ns, 0).await;
    settled(&ns, 0, &[]).await;
    assert_eq!(workload.list("Node").await.len(), 1);
    scale(&ns, 1).await;
    settled(&ns, 1, &[]).await;
    ns.goes_quiet().await;
    // The control plane, three, one each for the loss, the remediation and the upgrade, and the last.
    assert_eq!(ns.history(&cluster).of("machine-created").len(), 8);

    ns.delete("Cluster", cluster.name()).await;
    ns.wait_until_gone("Cluster", cluster.name()).await;
    wait_until_no_pool(&ns).await;
    assert!(!ns.history(&cluster).of("machine-removed").last().unwrap().starts_with("worker-"));
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_pool_restores_its_owners_and_can_be_deleted_from_any_end() {
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a"));
    ns.create_running(&cluster).await;
    let machines = add_pool(&ns, &cluster, 1).await;

    ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": true}})).await;
    ns.goes_quiet().await;
    for (kind, name, _) in expected_ties(&machines[0]) {
        ns.patch(kind, name, json!({"metadata": {"ownerReferences": null, "finalizers": null}})).await;
    }
    ns.patch("Cluster", cluster.name(), json!({"spec": {"paused": null}})).await;
    for (kind, name, want) in expected_ties(&machines[0]) {
        ns.wait_until(kind, name, want, |object| ties(object) == want).await;
    }
    assert_eq!(names(&settled(&ns, 1, &[]).await), names(&machines));

    ns.delete("DevMachine", machines[0].name()).await;
    settled(&ns, 1, &machines).await;

    for (first, params) in [(HOSTS, DeleteParams::background()), (POOL, DeleteParams::foreground())] {
        ns.delete_with(first, NAME, &params).await;
        ns.wait_until_gone(first, NAME).await;
        ns.delete(POOL, NAME).await;
        wait_until_no_pool(&ns).await;
        assert_eq!(ns.workload(&cluster).await.list("Node").await.len(), 1, "{first}");
        add_pool(&ns, &cluster, 1).await;
    }

    ns.delete("Namespace", ns.name()).await;
    ns.wait_until_gone("Namespace", ns.name()).await;
    assert!(!ns.is_simulated(&cluster));
}

/// The test plays a provider that has no infra machines.
#[tokio::test]
async fn a_pool_without_machines_tends_the_nodes_that_its_provider_lists() {
    const GROUP: &str = "pools.example.com";
    let (ns, cluster) = (Namespace::shared().await, Cluster::in_memory("a"));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("herds.{GROUP}"), "labels": {"cluster.x-k8s.io/v1beta2": "v1"}},
        "spec": {
            "group": GROUP, "scope": "Namespaced", "names": {"kind": "Herd", "plural": "herds"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    ns.apply(&crd).await;
    ns.wait_for_condition("CustomResourceDefinition", crd.name(), "Established").await;
    ns.create_running(&cluster).await;

    let workload = ns.workload(&cluster).await;
    for name in ["x", "y"] {
        let taints = json!([{"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"}]);
        let spec = json!({"providerID": format!("herd://{name}"), "taints": taints});
        workload.create(&json!({"kind": "Node", "metadata": {"name": name}, "spec": spec})).await;
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", "Herd"));
    let herds = Api::<DynamicObject>::namespaced_with(ns.client(), ns.name(), &resource);
    let listing =
        |ids: &[&str]| json!({"spec": {"providerIDList": ids}, "status": {"ready": true, "replicas": ids.len()}});
    let herd = DynamicObject::new(NAME, &resource).data(listing(&["herd://x", "herd://y"]));
    herds.create(&PostParams::default(), &herd).await.unwrap();
    ns.apply_all(&[machine_pool(&cluster, 2, (GROUP, "Herd")), named(CONFIG)]).await;

    ns.wait_until(POOL, NAME, "two Nodes", |pool| pool.items("/status/nodeRefs").len() == 2).await;
    let node = workload.get("Node", "x").await;
    assert_eq!((node.annotation("cluster.x-k8s.io/owner-name"), node.items("/spec/taints").len()), (Some(NAME), 0));
    ns.wait_until("Cluster", cluster.name(), "two workers", |it| it["status"]["workers"]["replicas"] == 2).await;
    ns.goes_quiet().await;

    herds.patch(NAME, &PatchParams::default(), &Patch::Merge(listing(&["herd://x"]))).await.unwrap();
    ns.wait_until(POOL, NAME, "one Node", |pool| pool.items("/status/nodeRefs").len() == 1).await;
    assert!(workload.find("Node", "y").await.is_none());

    ns.delete(POOL, NAME).await;
    wait_until_no_pool(&ns).await;
    assert!(herds.get_opt(NAME).await.unwrap().is_none() && workload.find("Node", "x").await.is_none());
}
