//! A user of kind brings their configuration.

use crate::support::*;
use crate::{containers, workload};

const GATE: &str = "ContainerCheckpoint";
const CONFIG: &str = r#"
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: NAME
featureGates:
  ContainerCheckpoint: false
containerdConfigPatches:
- |
  [plugins."io.containerd.grpc.v1.cri"]
    max_concurrent_downloads = 7
nodes:
- role: control-plane
  labels:
    tier: web
  kubeadmConfigPatches:
  - |
    kind: InitConfiguration
    nodeRegistration:
      kubeletExtraArgs:
        node-labels: "ingress-ready=true"
  - |
    kind: KubeletConfiguration
    maxPods: 77
  extraPortMappings:
  - containerPort: 80
    hostPort: PORT
"#;

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_configuration_of_one_node_runs_an_ordinary_pod_behind_its_mapped_port() {
    let home = Home::shared().await;
    let (ns, cluster) = (containers::namespace(&home).await, Cluster::docker("one"));
    let (name, port) = (cluster.name(), free_address("127.0.0.1").port());
    let file = home.scratch(&format!("{name}.yaml"));
    std::fs::write(&file, CONFIG.replace("NAME", name).replace("PORT", &port.to_string())).unwrap();
    let up = ["up", "-f", file.to_str().unwrap(), "-n", ns.name()];

    home.capdock(&up).await;

    let workload = ns.workload(&cluster).await;
    let node = workload::wait_for_nodes(&ns, &workload, 1).await.remove(0);
    assert_eq!(node["status"]["capacity"]["pods"], "77");
    let in_node = async |script: &str| docker(&["exec", node.name(), "sh", "-c", script]).await;
    assert_says(&in_node("containerd config dump 2>/dev/null").await, &["max_concurrent_downloads = 7"]);
    for metrics in ["/metrics".to_owned(), format!("/api/v1/nodes/{}/proxy/metrics", node.name())] {
        let gate = in_node(&format!("kubectl get --raw {metrics} | grep 'feature_enabled.*\"{GATE}\"'")).await;
        assert!(gate.ends_with(" 0"), "{metrics}: {gate}");
    }
    assert_says(
        &in_node("kubectl -n kube-system get configmap kube-proxy -o yaml").await,
        &[&format!("{GATE}: false")],
    );

    // As an ingress controller's: the scheduler places it by the node's labels, and it tolerates no taint.
    let mut pod = workload::server("web", "", &workload::pause_image(node.name()).await, "/etc/hostname");
    pod["spec"]["nodeSelector"] = json!({"tier": "web", "ingress-ready": "true"});
    pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    ns.wait_for("the default service account", async || workload.find("ServiceAccount", "default").await).await;
    workload.create(&pod).await;
    let page = async || home.sh(&workload::fetch(&format!("http://127.0.0.1:{port}"))).await.stdout;
    ns.wait_for("the pod's page", async || (page().await.trim() == "web").then_some(())).await;

    let machine = ns.machines(&cluster).await.remove(0);
    home.capdock(&up).await;
    assert_eq!(ns.machines(&cluster).await.iter().map(|it| it.name()).collect::<Vec<_>>(), [machine.name()]);

    home.capdock(&["down", name, "-n", ns.name()]).await;
}
