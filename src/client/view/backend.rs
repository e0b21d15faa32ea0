//! What stands behind an infrastructure object, or behind the objects that a template makes.

use serde_json::Value;

use crate::object::Dynamic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Backend<'a> {
    /// With the backend's settings, wherever the kind keeps them.
    Docker(&'a Value),
    InMemory,
    Foreign,
}

impl Dynamic {
    pub(crate) fn backend(&self) -> Backend<'_> {
        let spec = self.at("spec.template.spec").unwrap_or(&self.body["spec"]);
        match self.kind().trim_end_matches("Template") {
            "DockerCluster" | "DockerMachine" => Backend::Docker(spec),
            "DockerMachinePool" => Backend::Docker(&spec["template"]),
            "DevCluster" | "DevMachine" if spec["backend"]["inMemory"].is_object() => Backend::InMemory,
            "DevCluster" | "DevMachine" | "DevMachinePool" => Backend::Docker(&spec["backend"]["docker"]),
            _ => Backend::Foreign,
        }
    }
}
