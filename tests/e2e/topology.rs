//! Clusters of a class, on real nodes.

use kube::config::Kubeconfig;

use crate::{
    containers::{self, Footprint},
    support::*,
};

/// The Makefile provides both images.
const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";

/// One cluster of the shared home, which is handled through the command line alone.
struct Journey {
    ns: Namespace,
    name: String,
}

impl Journey {
    async fn new(prefix: &str) -> Self {
        Self { ns: containers::namespace(&Home::shared().await).await, name: Cluster::docker(prefix).name().to_owned() }
    }

    async fn capdock(&self, args: &[&str]) -> String {
        self.ns.home().capdock(&[args, &["-n", self.ns.name()]].concat()).await
    }

    /// Saves a manifest, and returns its path.
    fn save(&self, manifest: &str) -> String {
        let path = self.ns.home().scratch(&format!("{}.yaml", self.name));
        std::fs::write(&path, manifest).unwrap();
        path.to_str().unwrap().to_owned()
    }

    async fn workload(&self) -> Objects {
        let kubeconfig = Kubeconfig::from_yaml(&self.capdock(&["get", "kubeconfig", &self.name]).await).unwrap();
        Objects::connect(kubeconfig).await
    }

    /// With no waiting: `up` has done that.
    async fn assert_two_ready_nodes_at(&self, version: &str) {
        let nodes = self.workload().await.list("Node").await;
        let states: Vec<_> =
            nodes.iter().map(|it| (it.is("Ready"), it.text("/status/nodeInfo/kubeletVersion"))).collect();
        assert_eq!(states, [(true, version); 2]);
        let cluster = self.ns.get("Cluster", &self.name).await;
        assert!(cluster.is("Available") && cluster.is("TopologyReconciled"), "{}", self.ns.report().await);
    }

    async fn down(self) {
        let footprint = Footprint::of(&self.name).await;
        self.capdock(&["down", &self.name]).await;
        footprint.assert_gone().await;
        self.ns.get("ClusterClass", "quick-start").await;
    }
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_class_gives_a_pool_pod_security_and_an_add_on() {
    let journey = Journey::new("pool").await;
    let greeting =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeting", "namespace": "default"}});
    let content = json!({"kind": "ConfigMap", "metadata": {"name": "hello"}, "data": {"all": greeting.to_string()}});
    let set = json!({
        "clusterSelector": {"matchLabels": {"capdock/cni": "builtin"}},
        "resources": [{"kind": "ConfigMap", "name": "hello"}],
    });
    journey
        .ns
        .apply_all(&[content, json!({"kind": "ClusterResourceSet", "metadata": {"name": "hello"}, "spec": set})])
        .await;

    journey.capdock(&["up", &journey.name, "--flavor", "development-mp"]).await;

    journey.assert_two_ready_nodes_at(NEW).await;
    let workload = journey.workload().await;
    workload.get("ConfigMap", "greeting").await;
    journey.ns.wait_for("the default service account", async || workload.find("ServiceAccount", "default").await).await;
    let spec = json!({"hostPID": true, "containers": [{"name": "main", "image": "none", "imagePullPolicy": "Never"}]});
    let refusal = workload.try_create(&json!({"kind": "Pod", "metadata": {"name": "nosy"}, "spec": spec})).await;
    assert!(refusal.unwrap_err().to_string().contains("violates PodSecurity"));
    journey.down().await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn one_edit_of_its_version_upgrades_a_topology() {
    let journey = Journey::new("classy").await;
    let generate = ["generate", "cluster", &journey.name, "--flavor", "development", "--kubernetes-version", OLD];
    let manifest = journey.capdock(&generate).await;
    journey.capdock(&["up", "-f", &journey.save(&manifest)]).await;
    journey.assert_two_ready_nodes_at(OLD).await;

    assert_eq!(manifest.matches(OLD).count(), 1);
    let edited = journey.save(&manifest.replace(OLD, NEW));
    let plan = journey.capdock(&["plan", "-f", &edited]).await;
    assert!(plan.contains("Machines: 2 to replace."), "{plan}");
    let is_worker = |machine: &Value| machine.label("cluster.x-k8s.io/control-plane").is_none();
    let old_worker = journey.ns.list("Machine").await.into_iter().find(is_worker).unwrap();
    let proxy = format!("/kube-proxy:{NEW}");
    let list = ["exec", containers::of_machine(&old_worker), "ctr", "--namespace=k8s.io", "images", "list", "--quiet"];
    let has_proxy = async || docker(&list).await.contains(&proxy);
    let upgrade = ["up", "-f", &edited];
    tokio::join!(journey.capdock(&upgrade), journey.ns.wait_for("the old worker to get the new kube-proxy", has_proxy));

    journey.assert_two_ready_nodes_at(NEW).await;
    assert_eq!(journey.capdock(&["plan", "-f", &edited]).await, "Nothing would change.\n");
    journey.down().await;
}
