//! The manifest of a ClusterClass and its templates.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cluster::{Backend, object};
use super::kinds;

/// The name of a class's one sort of MachineDeployment, and of its one sort of MachinePool.
pub(super) const WORKER: &str = "worker";

/// One of a class's templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Infrastructure,
    ControlPlane,
    ControlPlaneMachines,
    /// Shared by deployments and pools.
    Bootstrap,
    WorkerMachines,
    Pool,
}

impl Part {
    pub const ALL: [Self; 6] = [
        Self::Infrastructure,
        Self::ControlPlane,
        Self::ControlPlaneMachines,
        Self::Bootstrap,
        Self::WorkerMachines,
        Self::Pool,
    ];
}

/// Builds a class for [`Cluster::of_class`](super::Cluster::of_class). It starts with no variables and no patches.
#[derive(Clone)]
pub struct Class {
    name: String,
    pub(super) namespace: Option<String>,
    backend: Backend,
    /// All of the class's spec but its references to templates.
    spec: Value,
    /// The name and `spec.template` of each template.
    templates: BTreeMap<Part, (String, Value)>,
}

impl Class {
    pub fn in_memory(name: &str) -> Self {
        Self::new(name, Backend::InMemory)
    }

    pub fn docker(name: &str) -> Self {
        Self::new(name, Backend::Docker)
    }

    fn new(name: &str, backend: Backend) -> Self {
        let template = |part| {
            let (suffix, spec) = match (part, backend) {
                (Part::Infrastructure, _) => ("cluster", backend.spec()),
                (Part::ControlPlane, _) => (
                    "cp",
                    json!({"kubeadmConfigSpec": {"clusterConfiguration": {"encryptionAlgorithm": "ECDSA-P256"}}}),
                ),
                (Part::ControlPlaneMachines, _) => ("cp", backend.spec()),
                (Part::Bootstrap, _) => (WORKER, json!({"format": "cloud-config"})),
                (Part::WorkerMachines, _) => (WORKER, backend.spec()),
                // The kind has no other backend. A pool's machines are simulated when its cluster is.
                (Part::Pool, Backend::InMemory) => (WORKER, json!({"backend": {"docker": {}}})),
                (Part::Pool, Backend::Docker) => (WORKER, json!({"template": {}})),
            };
            (part, (format!("{name}-{suffix}"), json!({"spec": spec})))
        };
        let spec = json!({"workers": {"machineDeployments": [{"class": WORKER}], "machinePools": [{"class": WORKER}]}});
        Self { name: name.into(), namespace: None, backend, spec, templates: Part::ALL.map(template).into() }
    }

    /// Puts the class and its templates in another namespace than the Cluster's.
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Adds an entry to `spec.variables`.
    pub fn variable(mut self, variable: Value) -> Self {
        push(&mut self.spec["variables"], variable);
        self
    }

    /// Adds an entry to `spec.patches`.
    pub fn patch(mut self, patch: Value) -> Self {
        push(&mut self.spec["patches"], patch);
        self
    }

    /// Merges `patch` into the class's spec.
    pub fn with_spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.spec, &patch);
        self
    }

    pub fn with_deployment_class(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.spec["workers"]["machineDeployments"][0], &patch);
        self
    }

    /// Merges `patch` into a template's `spec.template`.
    pub fn with_template(mut self, part: Part, patch: Value) -> Self {
        json_patch::merge(&mut self.templates.get_mut(&part).unwrap().1, &patch);
        self
    }

    /// Like [`Self::with_template`], for a class that has been applied. Templates are immutable, so this renames it.
    pub fn with_new_template(mut self, part: Part, patch: Value) -> Self {
        self.templates.get_mut(&part).unwrap().0 += "-next";
        self.with_template(part, patch)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn template_name(&self, part: Part) -> &str {
        &self.templates[&part].0
    }

    pub fn template_kind(&self, part: Part) -> &'static str {
        match (part, self.backend) {
            (Part::Infrastructure, Backend::InMemory) => "DevClusterTemplate",
            (Part::Infrastructure, Backend::Docker) => "DockerClusterTemplate",
            (Part::ControlPlane, _) => "KubeadmControlPlaneTemplate",
            (Part::Bootstrap, _) => "KubeadmConfigTemplate",
            (Part::ControlPlaneMachines | Part::WorkerMachines, Backend::InMemory) => "DevMachineTemplate",
            (Part::ControlPlaneMachines | Part::WorkerMachines, Backend::Docker) => "DockerMachineTemplate",
            (Part::Pool, Backend::InMemory) => "DevMachinePoolTemplate",
            (Part::Pool, Backend::Docker) => "DockerMachinePoolTemplate",
        }
    }

    /// An entry for a patch's `definitions`, which applies these JSON patch operations to one template.
    pub fn definition(&self, part: Part, operations: Value) -> Value {
        let workers = json!({"names": [WORKER]});
        let resources = match part {
            Part::Infrastructure => json!({"infrastructureCluster": true}),
            Part::ControlPlane | Part::ControlPlaneMachines => json!({"controlPlane": true}),
            Part::Bootstrap => json!({"machineDeploymentClass": workers, "machinePoolClass": workers}),
            Part::WorkerMachines => json!({"machineDeploymentClass": workers}),
            Part::Pool => json!({"machinePoolClass": workers}),
        };
        let kind = self.template_kind(part);
        let selector = json!({"apiVersion": kinds::api_version(kind), "kind": kind, "matchResources": resources});
        json!({"selector": selector, "jsonPatches": operations})
    }

    pub fn template(&self, part: Part) -> Value {
        let (name, template) = &self.templates[&part];
        self.placed(object(self.template_kind(part), name, json!({"template": template})))
    }

    /// The ClusterClass alone.
    pub fn object(&self) -> Value {
        let reference = |part| {
            let kind = self.template_kind(part);
            json!({"apiVersion": kinds::api_version(kind), "kind": kind, "name": self.template_name(part)})
        };
        let mut spec = self.spec.clone();
        spec["infrastructure"]["templateRef"] = reference(Part::Infrastructure);
        spec["controlPlane"]["templateRef"] = reference(Part::ControlPlane);
        spec["controlPlane"]["machineInfrastructure"]["templateRef"] = reference(Part::ControlPlaneMachines);
        for (list, machines) in [("machineDeployments", Part::WorkerMachines), ("machinePools", Part::Pool)] {
            let classes = spec.pointer_mut(&format!("/workers/{list}")).and_then(Value::as_array_mut);
            for worker in classes.into_iter().flatten() {
                worker["bootstrap"]["templateRef"] = reference(Part::Bootstrap);
                worker["infrastructure"]["templateRef"] = reference(machines);
            }
        }
        self.placed(object("ClusterClass", &self.name, spec))
    }

    /// The templates, and then the class.
    pub fn objects(&self) -> Vec<Value> {
        Part::ALL.into_iter().map(|part| self.template(part)).chain([self.object()]).collect()
    }

    fn placed(&self, mut object: Value) -> Value {
        if let Some(namespace) = &self.namespace {
            object["metadata"]["namespace"] = json!(namespace);
        }
        object
    }
}

/// Appends to a list that may be absent.
pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}
