//! A management cluster that real kind makes, and the steps of a CI job on it. Needs `kind` and `kubectl` on PATH.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::process::Command;

use crate::containers::Footprint;
use crate::support::*;

const UPSTREAM_IMAGE: &str = "kindest/node:v1.34.3";
const OWN_IMAGE: &str = "capdock/node:v1.34.3";

const UNPRIVILEGED_DOCKER: &str = include_str!("../../hack/unprivileged/docker");

/// Cluster API's test framework makes its kind cluster so, and roles need more rights there.
const STRICT_OWNERS: &str = "
kind: ClusterConfiguration
apiServer:
  extraArgs:
    enable-admission-plugins: NodeRestriction,OwnerReferencesPermissionEnforcement
";

/// Waits for its standard input to close, which happens however the test process ends, and then removes the nodes.
const WATCHDOG: &str = r#"read -r _; for node in $(docker ps -aq --filter "label=io.x-k8s.kind.cluster=$0"); do docker rm -fv "$node"; done"#;

/// A kind cluster of one node. It is the current context of its home's user, and is deleted when dropped.
pub struct Kind {
    home: Home,
    name: String,
    image: &'static str,
    watchdog: Child,
}

impl Kind {
    /// `mounts` are paths of this machine that the node gets too, such as the Docker socket.
    pub async fn create(home: &Home, mounts: &[&str]) -> Self {
        let name = Cluster::docker("kind").name().to_owned();
        let has_upstream = !docker(&["images", "--quiet", UPSTREAM_IMAGE]).await.is_empty();
        let image = if has_upstream { UPSTREAM_IMAGE } else { OWN_IMAGE };
        // kind would pull it, and that name is not ours on Docker Hub.
        docker(&["image", "inspect", image]).await;
        install_programs(home, image).await;

        let mounts: Vec<Value> = mounts.iter().map(|path| json!({"hostPath": path, "containerPath": path})).collect();
        let nodes = json!([{"role": "control-plane", "extraMounts": mounts}]);
        let config = json!({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": nodes, "kubeadmConfigPatches": [STRICT_OWNERS]});
        std::fs::write(home.scratch("kind.yaml"), config.to_string()).unwrap();

        let watchdog = std::process::Command::new("sh")
            .args(["-c", WATCHDOG, &name])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            // Out of reach of the Ctrl-C that ends the tests.
            .process_group(0)
            .spawn()
            .expect("the watchdog starts");
        let kind = Self { home: home.clone(), name, image, watchdog };
        kind.start().await;
        kind
    }

    /// Runs `kind create cluster`, which [`Self::delete`] makes possible again, and waits for a Ready node.
    pub async fn start(&self) {
        self.sh(&format!("kind create cluster --name {} --image {} --config kind.yaml", self.name, self.image)).await;
        self.sh("kubectl wait --for=condition=Ready --timeout=10m nodes --all").await;
    }

    pub async fn delete(&self) {
        self.sh(&format!("kind delete cluster --name {}", self.name)).await;
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs a line of a CI job, which must succeed, and returns its output without the last newline.
    pub async fn sh(&self, line: &str) -> String {
        self.try_sh(line).await.success().trim_end().to_owned()
    }

    /// Runs a line in the home's scratch folder, where `capdock`, `kind` and `kubectl` all mean this cluster.
    pub async fn try_sh(&self, line: &str) -> Finished {
        self.home.sh(line).await
    }

    /// A namespace of the kind cluster, which needs no `init`.
    pub async fn objects(&self, namespace: &str) -> Objects {
        let kubeconfig = Kubeconfig::read_from(self.home.user_kubeconfig()).unwrap();
        let options = KubeConfigOptions { context: Some(format!("kind-{}", self.name)), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
        Objects::new(config.try_into().unwrap(), namespace)
    }

    /// Applies a workload cluster of one node to the `default` namespace, and returns its name once it is Available.
    pub async fn create_workload_cluster(&self) -> String {
        let cluster = Cluster::docker("guest").name().to_owned();
        self.sh(&format!("capdock generate cluster {cluster} --worker-machine-count 0 | kubectl apply -f -")).await;
        self.sh(&format!("kubectl wait --for=condition=Available --timeout=10m cluster/{cluster}")).await;
        cluster
    }

    pub async fn delete_workload_cluster(&self, cluster: &str) {
        let footprint = Footprint::of(cluster).await;
        self.sh(&format!("kubectl delete --timeout=10m cluster/{cluster}")).await;
        footprint.assert_gone().await;
    }

    /// As the controllers of add-ons and of other providers do.
    pub async fn assert_a_pod_can_use_the_kubeconfig_of(&self, cluster: &str) {
        let arguments = ["--kubeconfig=/secret/value", "get", "nodes", "--output=name"];
        let nodes = self.kubectl_in_a_pod(cluster, &format!("{cluster}-kubeconfig"), &arguments).await;
        assert!(nodes.contains(&format!("node/{cluster}-")), "{nodes}");
    }

    /// Runs the node's own kubectl in a pod, with `secret` at /secret if it exists, and returns what it printed.
    ///
    /// Without a kubeconfig, that kubectl finds the management API through the cluster's DNS.
    pub async fn kubectl_in_a_pod(&self, pod: &str, secret: &str, arguments: &[&str]) -> String {
        // Either node image holds this one, so nothing is pulled.
        let proxy = self.objects("kube-system").await.get("DaemonSet", "kube-proxy").await;
        let container = json!({
            "name": "kubectl",
            "image": proxy.text("/spec/template/spec/containers/0/image"),
            "command": ["/kubectl"],
            "args": arguments,
            "env": [{"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc.cluster.local"}],
            "volumeMounts": [{"name": "kubectl", "mountPath": "/kubectl"}, {"name": "secret", "mountPath": "/secret"}],
        });
        let volumes = json!([
            {"name": "kubectl", "hostPath": {"path": "/usr/bin/kubectl", "type": "File"}},
            {"name": "secret", "secret": {"secretName": secret, "optional": true}},
        ]);
        // Routes, rules and records each follow a pod by a moment.
        let spec = json!({"containers": [container], "volumes": volumes, "restartPolicy": "OnFailure"});
        self.objects("default").await.create(&json!({"kind": "Pod", "metadata": {"name": pod}, "spec": spec})).await;

        let wait = format!("kubectl wait --for=jsonpath={{.status.phase}}=Succeeded --timeout=3m pod/{pod} >&2");
        self.sh(&format!("{wait}; status=$?; kubectl logs {pod}; exit $status")).await
    }
}

impl Drop for Kind {
    fn drop(&mut self) {
        let _ = self.watchdog.wait();
    }
}

/// Fills the folder that comes first on a job's PATH.
async fn install_programs(home: &Home, image: &str) {
    let folder = home.programs();

    let privileged = ["run", "--rm", "--pull=never", "--privileged", "--network=none", "--entrypoint=true", image];
    if finish(Command::new("docker").args(privileged)).await.code != Some(0) {
        std::fs::write(folder.join("docker"), UNPRIVILEGED_DOCKER).unwrap();
        std::fs::set_permissions(folder.join("docker"), PermissionsExt::from_mode(0o755)).unwrap();
    }
}
