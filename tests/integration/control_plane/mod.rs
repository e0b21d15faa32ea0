//! The life of a KubeadmControlPlane.

mod first_machine;
mod membership;
mod remediation;
mod rollout;
mod upkeep;

use crate::support::*;

const KCP: &str = "KubeadmControlPlane";
const HEALTH_CHECKED: &str = "health-checked";

/// A cluster and the namespace that it has to itself.
struct Plane {
    ns: Namespace,
    cluster: Cluster,
}

impl Plane {
    async fn apply(cluster: Cluster) -> Self {
        let plane = Self { ns: Namespace::shared().await, cluster };
        plane.ns.apply_all(&plane.objects()).await;
        plane
    }

    /// The manifest, without the workers' objects.
    fn objects(&self) -> Vec<Value> {
        self.cluster.objects().into_iter().filter(|object| object.name() != self.cluster.deployment()).collect()
    }

    async fn running(cluster: Cluster) -> Self {
        let plane = Self::apply(cluster).await;
        plane.settles().await;
        plane
    }

    async fn get(&self) -> Value {
        self.ns.get(KCP, &self.cluster.control_plane()).await
    }

    async fn edit(&self, spec: Value) {
        self.ns.patch(KCP, &self.cluster.control_plane(), json!({"spec": spec})).await;
    }

    async fn wait_until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        self.ns.wait_until(KCP, &self.cluster.control_plane(), what, check).await
    }

    async fn machines(&self) -> Vec<Value> {
        self.ns.control_plane_machines(&self.cluster).await
    }

    async fn names(&self) -> Vec<String> {
        names(&self.machines().await)
    }

    /// Waits until every replica is there, up to date and available, and returns the Machines.
    async fn settles(&self) -> Vec<Value> {
        let settled = async || {
            let (plane, machines) = (self.get().await, self.machines().await);
            let (wanted, status) = (&plane["spec"]["replicas"], &plane["status"]);
            let counts = ["replicas", "upToDateReplicas", "availableReplicas"];
            let current = status["observedGeneration"] == plane["metadata"]["generation"]
                && counts.iter().all(|count| status[count] == *wanted)
                && ["Available", "EtcdClusterHealthy"].iter().all(|condition| plane.is(condition));
            let lasting = machines.iter().all(|machine| machine.is("Ready") && !machine.is_deleting());
            (current && lasting && *wanted == machines.len()).then_some(machines)
        };
        self.ns.wait_for("the control plane to settle", settled).await
    }

    /// Waits until a Machine is gone and the control plane is whole again.
    async fn replaces(&self, machine: &str) -> Vec<Value> {
        self.ns.wait_until_gone("Machine", machine).await;
        self.settles().await
    }

    /// The Machines to which an event of the in-memory backend has happened.
    fn history(&self, event: &str) -> Vec<String> {
        self.ns.history(&self.cluster).of(event).into_iter().map(str::to_owned).collect()
    }

    /// Waits until an event has happened `count` times, and returns the last Machine that it happened to.
    async fn wait_for_event(&self, event: &str, count: usize) -> String {
        self.ns
            .wait_for(&format!("{event} number {count}"), async || self.history(event).into_iter().nth(count - 1))
            .await
    }

    async fn inject(&self, machine: &str, fault: Option<&str>) {
        self.ns.annotate("DevMachine", machine, FAULT, fault).await;
    }

    /// Sets the fault that new machines are born with. This starts no rollout.
    async fn inject_into_new_machines(&self, fault: Option<&str>) {
        let metadata = fault.map(|fault| json!({"annotations": {FAULT: fault}}));
        let patch = json!({"spec": {"template": {"metadata": metadata}}});
        self.ns.patch("DevMachineTemplate", &self.cluster.control_plane(), patch).await;
    }

    /// Adds a MachineHealthCheck for the Machines that [`Self::check`] names.
    async fn add_health_check(&self) {
        let spec = json!({
            "clusterName": self.cluster.name(),
            "selector": {"matchLabels": {HEALTH_CHECKED: "yes"}},
            "checks": {"unhealthyNodeConditions": [{"type": "Ready", "status": "Unknown", "timeoutSeconds": 0}]},
        });
        self.ns.apply(&json!({"kind": "MachineHealthCheck", "metadata": {"name": "plane"}, "spec": spec})).await;
    }

    async fn check(&self, machine: &str) {
        self.ns.patch("Machine", machine, json!({"metadata": {"labels": {HEALTH_CHECKED: "yes"}}})).await;
    }

    /// Makes the health check fail a Machine.
    async fn condemn(&self, machine: &str) {
        self.ns.annotate("Machine", machine, "cluster.x-k8s.io/remediate-machine", Some("")).await;
        self.check(machine).await;
    }

    /// The fewest and the most hosts that existed at one time, once all replicas had been there.
    fn host_range(&self, replicas: usize) -> (usize, usize) {
        let history = self.ns.history(&self.cluster);
        let counts = history.0.iter().scan(0, |count, record| {
            *count += usize::from(record.event == "machine-created");
            *count -= usize::from(record.event == "machine-removed");
            Some(*count)
        });
        let counts: Vec<_> = counts.skip_while(|&count| count < replicas).collect();
        (*counts.iter().min().unwrap(), *counts.iter().max().unwrap())
    }

    /// One cluster was made, it never lost its quorum, and etcd has as many members as there are Machines.
    async fn assert_unharmed(&self) {
        let history = self.ns.history(&self.cluster);
        let count = |event| history.of(event).len();
        assert_eq!(
            (count("init-succeeded"), count("quorum-lost"), count("member-removal-refused")),
            (1, 0, 0),
            "{history:#?}"
        );
        assert_eq!(1 + count("member-added") - count("member-removed"), self.machines().await.len(), "{history:#?}");
    }
}

fn cluster(replicas: usize) -> Cluster {
    Cluster::in_memory("plane").control_planes(replicas)
}

/// A change of the spec that only new Machines can have.
fn commands(commands: &[&str]) -> Value {
    json!({"kubeadmConfigSpec": {"preKubeadmCommands": (!commands.is_empty()).then_some(commands)}})
}

fn names(machines: &[Value]) -> Vec<String> {
    machines.iter().map(|machine| machine.name().to_owned()).collect()
}
