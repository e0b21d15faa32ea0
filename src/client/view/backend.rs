//! What stands behind an infrastructure object, or behind the objects that a template makes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::api::identity::ClusterId;
use crate::api::keys::annotation;
use crate::object::{Dynamic, Object};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Backend<'a> {
    /// With the backend's settings, wherever the kind keeps them.
    Docker(&'a Value),
    InMemory,
    Foreign,
}

impl Dynamic {
    /// The ID of this infrastructure cluster's containers, even if `cluster` was read before the daemon gave it that.
    pub(crate) fn cluster_id(&self, cluster: &ObjectMeta) -> Option<ClusterId> {
        ClusterId::of(cluster, Some(&self.metadata)).or_else(|| self.served_cluster_id())
    }

    /// The ID that this infrastructure cluster itself has, in its status or in the first stored format's annotation.
    pub(crate) fn served_cluster_id(&self) -> Option<ClusterId> {
        ClusterId::parse(self.text("status.clusterID").or_else(|| self.annotation(annotation::CLUSTER_ID))?)
    }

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
