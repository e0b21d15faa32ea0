//! What a user does to a cluster.

use kube::api::{Patch, PatchParams};

use crate::support::{Cluster, Namespace, Object, Value, json, with_fault};
use crate::topology;

const OLD_VERSION: &str = "v1.33.4";
pub const NEW_VERSION: &str = "v1.34.3";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scenario {
    Create,
    Scale,
    RollOut,
    Upgrade,
    Remediate,
    Delete,
    TopologyCreate,
    TopologyUpgrade,
    TopologyDelete,
}

/// A count of control-plane Machines and one of workers.
pub type Size = (usize, usize);

impl Scenario {
    pub const ALL: [Self; 9] = [
        Self::Create,
        Self::Scale,
        Self::RollOut,
        Self::Upgrade,
        Self::Remediate,
        Self::Delete,
        Self::TopologyCreate,
        Self::TopologyUpgrade,
        Self::TopologyDelete,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Scale => "scale",
            Self::RollOut => "roll-out",
            Self::Upgrade => "upgrade",
            Self::Remediate => "remediate",
            Self::Delete => "delete",
            Self::TopologyCreate => "topology-create",
            Self::TopologyUpgrade => "topology-upgrade",
            Self::TopologyDelete => "topology-delete",
        }
    }

    fn first_size(self) -> Size {
        match self {
            Self::Create | Self::Upgrade | Self::Remediate => (3, 1),
            Self::Scale | Self::RollOut | Self::Delete => (1, 1),
            Self::TopologyCreate | Self::TopologyUpgrade | Self::TopologyDelete => topology::SIZE,
        }
    }

    /// The most Machines that may ever exist: replicas plus surge.
    pub fn largest_size(self) -> Size {
        let (planes, workers) = self.first_size();
        match self {
            Self::Create | Self::Remediate | Self::Delete | Self::TopologyCreate | Self::TopologyDelete => {
                (planes, workers)
            }
            Self::RollOut | Self::Upgrade => (planes + 1, workers + 1),
            Self::Scale => (3, 2),
            // The deployment and the pool each add one.
            Self::TopologyUpgrade => (planes + 1, workers + 2),
        }
    }

    pub fn cluster(self) -> Cluster {
        let (planes, workers) = self.first_size();
        let plain = Cluster::in_memory("demo").version(OLD_VERSION).control_planes(planes).workers(workers);
        match self {
            Self::TopologyCreate | Self::TopologyUpgrade | Self::TopologyDelete => topology::cluster(plain),
            _ => plain,
        }
    }

    /// Brings about the state from which the scenario starts. No trouble is aimed at this part.
    pub async fn prepare(self, ns: &Namespace) {
        let user = User { ns, cluster: self.cluster() };
        match self {
            Self::Create | Self::TopologyCreate => {}
            Self::TopologyUpgrade | Self::TopologyDelete => user.create_topology().await,
            _ => user.create(self.first_size()).await,
        }
    }

    /// Makes the change, and waits until it has been carried out.
    pub async fn play(self, ns: &Namespace) {
        let (user, size) = (User { ns, cluster: self.cluster() }, self.first_size());
        let cluster = &user.cluster;
        let (planes, workers) = (ns.control_plane_machines(cluster).await, ns.worker_machines(cluster).await);
        let all = [planes.as_slice(), &workers].concat();
        match self {
            Self::Create => user.create(size).await,
            Self::Scale => {
                for (planes, workers) in [self.largest_size(), size] {
                    user.change_control_plane(json!({"replicas": planes})).await;
                    user.change_workers(json!({"replicas": workers})).await;
                    user.wait_for((planes, workers), &[]).await;
                }
            }
            Self::RollOut => {
                let bootstrap = json!({"preKubeadmCommands": ["true"]});
                user.apply(&object("KubeadmConfigTemplate", "revised", json!({"template": {"spec": bootstrap}}))).await;
                user.change_control_plane(json!({"kubeadmConfigSpec": bootstrap})).await;
                let template = json!({"spec": {"bootstrap": {"configRef": {"name": "revised"}}}});
                user.change_workers(json!({"template": template})).await;
                user.wait_for(size, &all).await;
            }
            Self::Upgrade => {
                user.change_control_plane(json!({"version": NEW_VERSION})).await;
                user.wait_for(size, &planes).await;
                user.change_workers(json!({"template": {"spec": {"version": NEW_VERSION}}})).await;
                user.wait_for(size, &all).await;
            }
            Self::Remediate => {
                user.apply(&health_check(cluster)).await;
                // The machine that ran `kubeadm init` leads etcd.
                let first = ns.get("Machine", ns.history(cluster).of("init-started")[0]).await;
                let lost = [first, workers[0].clone()];
                for machine in &lost {
                    user.change("DevMachine", machine.name(), with_fault("lost")).await;
                }
                user.wait_for(size, &lost).await;
            }
            Self::Delete => {
                ns.delete("Cluster", cluster.name()).await;
                ns.wait_until_gone("Cluster", cluster.name()).await;
                ns.wait_for("the garbage collector", async || ns.everything().await.is_empty()).await;
            }
            Self::TopologyCreate => user.create_topology().await,
            Self::TopologyUpgrade => user.upgrade_topology().await,
            Self::TopologyDelete => user.delete_topology().await,
        }
    }
}

/// The daemon serves the webhooks, and another cluster's fault may have killed it. So each write waits to be admitted.
pub struct User<'a> {
    pub ns: &'a Namespace,
    pub cluster: Cluster,
}

impl User<'_> {
    pub async fn create(&self, size: Size) {
        for object in self.cluster.objects() {
            self.apply(&object).await;
        }
        self.wait_for(size, &[]).await;
    }

    pub async fn apply(&self, object: &Value) {
        self.send(object.kind(), object.name(), PatchParams::apply("test"), Patch::Apply(object)).await;
    }

    pub async fn change(&self, kind: &str, name: &str, patch: Value) {
        self.send(kind, name, PatchParams::default(), Patch::Merge(&patch)).await;
    }

    async fn change_control_plane(&self, spec: Value) {
        self.change("KubeadmControlPlane", &self.cluster.control_plane(), json!({"spec": spec})).await;
    }

    async fn change_workers(&self, spec: Value) {
        self.change("MachineDeployment", &self.cluster.deployment(), json!({"spec": spec})).await;
    }

    async fn send(&self, kind: &str, name: &str, params: PatchParams, patch: Patch<&Value>) {
        self.get_admitted(kind, name, async || self.ns.api(kind).patch(name, &params, &patch).await.map(drop)).await;
    }

    pub async fn delete(&self, kind: &str, name: &str) {
        let delete = async || match self.ns.try_delete(kind, name).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => outcome,
        };
        self.get_admitted(kind, name, delete).await;
    }

    /// The strikes kill the daemon, and a write that needs its webhooks has to wait for the next one.
    async fn get_admitted(&self, kind: &str, name: &str, write: impl AsyncFn() -> kube::Result<()>) {
        let admitted = async || match write().await {
            Ok(()) => true,
            Err(kube::Error::Api(status)) if status.message.contains("failed calling webhook") => false,
            Err(error) => panic!("cannot write {kind} {name}: {error}"),
        };
        self.ns.wait_for(&format!("{kind} {name} to be admitted"), admitted).await;
    }

    /// Waits until the cluster has this size, every Machine is available, and none is among `replaced`.
    pub async fn wait_for(&self, size: Size, replaced: &[Value]) {
        let is_fine =
            |machine: &Value| machine.is("Available") && replaced.iter().all(|old| old.uid() != machine.uid());
        let has_arrived = async || {
            let machines = self.ns.machines(&self.cluster).await;
            let planes = machines.iter().filter(|machine| machine.label(CONTROL_PLANE).is_some()).count();
            (planes, machines.len() - planes) == size && machines.iter().all(is_fine)
        };
        self.ns.wait_for(&format!("{size:?} new, available Machines"), has_arrived).await;
        self.ns.wait_for_condition("Cluster", self.cluster.name(), "Available").await;
    }
}

pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";

fn health_check(cluster: &Cluster) -> Value {
    let spec = json!({
        "clusterName": cluster.name(),
        "selector": {"matchLabels": {"cluster.x-k8s.io/cluster-name": cluster.name()}},
        "checks": {"unhealthyNodeConditions": [{"type": "Ready", "status": "Unknown", "timeoutSeconds": 1}]},
    });
    object("MachineHealthCheck", "all", spec)
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let group = if kind.starts_with("Kubeadm") { "bootstrap.cluster.x-k8s.io" } else { "cluster.x-k8s.io" };
    json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}
