//! Clusters that are made from a class, and finding the objects that are generated for them.

use serde_json::{Value, json};

use super::class::{WORKER, push};
use super::{Class, Cluster, Namespace, Object};

/// What a [`Cluster`] says of its topology, beside its version and its counts of Machines.
#[derive(Clone)]
pub(super) struct Topology {
    pub(super) class: Class,
    spec: Value,
}

impl Cluster {
    /// Makes it a managed topology, with a MachineDeployment `md-0`. Called again, it changes the class.
    pub fn of_class(mut self, class: &Class) -> Self {
        let first = || json!({"workers": {"machineDeployments": [{"class": WORKER, "name": "md-0"}]}});
        let spec = self.topology.take().map_or_else(first, |topology| topology.spec);
        self.topology = Some(Topology { class: class.clone(), spec });
        self
    }

    /// Gives the topology a MachinePool `mp-0`, or changes its size.
    pub fn pool(self, replicas: usize) -> Self {
        self.with_pool(json!({"replicas": replicas}))
    }

    /// Sets a variable, or changes its value.
    pub fn variable(self, name: &str, value: Value) -> Self {
        self.edit_topology(|spec| {
            if let Some(variables) = spec["variables"].as_array_mut() {
                variables.retain(|variable| variable["name"] != name);
            }
            push(&mut spec["variables"], json!({"name": name, "value": value}));
        })
    }

    /// Merges `patch` into `spec.topology`.
    pub fn with_topology(self, patch: Value) -> Self {
        self.edit_topology(|spec| json_patch::merge(spec, &patch))
    }

    /// Merges `patch` into the topology's entry for `md-0`.
    pub fn with_deployment(self, patch: Value) -> Self {
        self.edit_topology(|spec| json_patch::merge(&mut spec["workers"]["machineDeployments"][0], &patch))
    }

    /// Merges `patch` into the topology's entry for `mp-0`.
    pub fn with_pool(self, patch: Value) -> Self {
        self.edit_topology(|spec| {
            let pools = &mut spec["workers"]["machinePools"];
            if pools.is_null() {
                *pools = json!([{"class": WORKER, "name": "mp-0"}]);
            }
            json_patch::merge(&mut pools[0], &patch);
        })
    }

    fn edit_topology(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.topology.as_mut().expect("`of_class` comes first").spec);
        self
    }
}

impl Topology {
    /// A Cluster's `spec.topology`.
    pub(super) fn spec(&self, version: &str, control_planes: usize, workers: usize) -> Value {
        let mut spec = self.spec.clone();
        let mut class = json!({"name": self.class.name()});
        json_patch::merge(&mut class, &json!({"namespace": self.class.namespace}));
        let basics = json!({"classRef": class, "version": version, "controlPlane": {"replicas": control_planes}});
        json_patch::merge(&mut spec, &basics);
        if let Some(Value::Object(first)) = spec.pointer_mut("/workers/machineDeployments/0") {
            first.entry("replicas").or_insert(workers.into());
        }
        spec
    }
}

/// How many Machines a Cluster's `spec.topology` asks for.
pub(super) fn size(topology: &Value) -> usize {
    let workers = topology.items("/workers/machineDeployments").iter().chain(topology.items("/workers/machinePools"));
    let replicas = workers.chain([&topology["controlPlane"]]).filter_map(|part| part["replicas"].as_u64());
    replicas.sum::<u64>().try_into().unwrap()
}

/// Each of these waits until the object exists.
impl Namespace {
    pub async fn infrastructure_of(&self, cluster: &Cluster) -> Value {
        self.referenced_by(cluster, "infrastructureRef").await
    }

    pub async fn control_plane_of(&self, cluster: &Cluster) -> Value {
        self.referenced_by(cluster, "controlPlaneRef").await
    }

    /// The MachineDeployment that has this name in the topology.
    pub async fn deployment_of(&self, cluster: &Cluster, name: &str) -> Value {
        self.worker_of(cluster, "MachineDeployment", &format!("deployment-name={name}")).await
    }

    /// The MachinePool that has this name in the topology.
    pub async fn pool_of(&self, cluster: &Cluster, name: &str) -> Value {
        self.worker_of(cluster, "MachinePool", &format!("pool-name={name}")).await
    }

    /// The object that a reference with a `kind` and a `name` points at.
    pub async fn follow(&self, reference: &Value) -> Value {
        self.wait_until(reference.kind(), reference.text("/name"), "exists", |_| true).await
    }

    async fn referenced_by(&self, cluster: &Cluster, field: &str) -> Value {
        let cluster = self.wait_until("Cluster", cluster.name(), field, |it| it["spec"][field].is_object()).await;
        self.follow(&cluster["spec"][field]).await
    }

    async fn worker_of(&self, cluster: &Cluster, kind: &str, label: &str) -> Value {
        let labels = format!("{},topology.cluster.x-k8s.io/{label}", cluster.selector());
        self.wait_for(&format!("a {kind} with {labels}"), async || self.select(kind, &labels).await.pop()).await
    }
}

impl Namespace {
    /// Merges `patch` into the Cluster's `spec.topology`.
    pub async fn patch_topology(&self, cluster: &Cluster, patch: Value) -> Value {
        self.patch("Cluster", cluster.name(), json!({"spec": {"topology": patch}})).await
    }

    /// Waits until the cluster has all its Machines, all Running and none among `old`, and returns them.
    pub async fn wait_for_replacement(&self, cluster: &Cluster, old: &[Value]) -> Vec<Value> {
        for machine in old {
            self.wait_until_gone("Machine", machine.name()).await;
        }
        self.wait_for_machines(cluster, cluster.size()).await
    }

    /// Waits until the Cluster is Available and each Machine is Ready, all with nothing to remark.
    pub async fn wait_until_healthy(&self, cluster: &Cluster) {
        let is_plainly = |object: &Value, condition| object.is(condition) && object.message(condition).is_empty();
        self.wait_for(&format!("{} to be healthy", cluster.name()), async || {
            is_plainly(&self.get("Cluster", cluster.name()).await, "Available")
                && self.machines(cluster).await.iter().all(|machine| is_plainly(machine, "Ready"))
        })
        .await;
    }
}
