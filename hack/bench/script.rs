//! The other peer: two Ready Nodes from the docker command and stock kubeadm, with no capdock but its node image.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::nodes::{Image, PATIENCE, VERSION, succeeds};
use crate::support::{docker, json};

const POLL: Duration = Duration::from_millis(200);
const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

const NODE: &str = "--detach --tty --pull never --cgroupns private --tmpfs /run --tmpfs /tmp --volume /var \
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined";
/// For an engine that refuses `--privileged`.
const NEARLY_PRIVILEGED: &str =
    "--cap-add ALL --cap-drop SYS_RESOURCE --device /dev/kmsg --security-opt systempaths=unconfined";

/// Only what a container cannot do without.
const CONFIGURATION: &str = "
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: VERSION
networking: {podSubnet: 192.168.0.0/16}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupRoot: /kubelet
evictionHard: {imagefs.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%}
failSwapOn: false
imageGCHighThresholdPercent: 100
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
";

/// The name of a network, and the start of its two nodes' names. Dropping it removes them.
struct Cluster(String);

pub async fn measure() -> Duration {
    let Image { name: image, may_be_privileged: is_privileged } = Image::find().await;
    let cluster = Cluster(format!("peer-{:04x}", rand::random::<u16>()));

    let began = Instant::now();
    docker(&["network", "create", &cluster.0]).await;
    tokio::join!(cluster.boot(0, &image, is_privileged), cluster.boot(1, &image, is_privileged));
    let init = "kubeadm init --config /run/init.yaml --ignore-preflight-errors all";
    cluster.run(0, &format!("cat >/run/init.yaml <<END{}END\n{init}", CONFIGURATION.replace("VERSION", VERSION))).await;
    let join = cluster.run(0, "kubeadm token create --print-join-command").await;
    let join = format!("{join} --ignore-preflight-errors all");
    tokio::join!(cluster.connect(0), cluster.connect(1), cluster.run(1, &join));
    let nodes = format!("node/{} node/{}", cluster.node(0), cluster.node(1));
    cluster.repeat(0, &format!("{KUBECTL} wait --for condition=Ready {nodes}")).await;
    began.elapsed()
}

impl Cluster {
    fn node(&self, index: u8) -> String {
        format!("{}-{index}", self.0)
    }

    async fn boot(&self, index: u8, image: &str, is_privileged: bool) {
        let name = self.node(index);
        let mut arguments = vec!["run", "--name", &name, "--hostname", &name, "--network", &self.0];
        arguments.extend(NODE.split_whitespace());
        match is_privileged {
            true => arguments.push("--privileged"),
            false => arguments.extend(NEARLY_PRIVILEGED.split_whitespace().chain(["--device-cgroup-rule=a *:* rwm"])),
        }
        arguments.push(image);
        docker(&arguments).await;
        self.repeat(index, "test -S /run/containerd/containerd.sock").await;
    }

    /// A Node is Ready once it has a network configuration.
    async fn connect(&self, index: u8) {
        let ipam = json!({"type": "host-local", "subnet": format!("192.168.{index}.0/24")});
        let network = json!({"cniVersion": "0.3.1", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]});
        self.run(index, &format!("mkdir -p /etc/cni/net.d; echo '{network}' >/etc/cni/net.d/pods.conflist")).await;
    }

    async fn run(&self, index: u8, script: &str) -> String {
        docker(&["exec", &self.node(index), "sh", "-ec", script]).await
    }

    async fn repeat(&self, index: u8, script: &str) {
        let began = Instant::now();
        while !succeeds(&["exec", &self.node(index), "sh", "-ec", script]).await {
            assert!(began.elapsed() < PATIENCE, "gave up on `{script}`");
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for arguments in [["rm", "-fv", &self.node(0), &self.node(1)].as_slice(), &["network", "rm", &self.0]] {
            let _ = std::process::Command::new("docker").args(arguments).stdout(Stdio::null()).status();
        }
    }
}
