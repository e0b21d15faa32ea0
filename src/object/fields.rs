//! The fields that the provider contract defines, read in whichever version an object has them.
//!
//! They serve for providers' objects, and for objects of files that no API server has converted yet.

use super::{Dynamic, Object, Reference};
use crate::api::condition::{Condition, Conditions};
use crate::api::core::{ApiEndpoint, MachineAddress};
use crate::api::selector::{self, LabelSelector};

impl Dynamic {
    pub(crate) fn conditions(&self) -> Conditions {
        self.field("status.conditions").unwrap_or_default()
    }

    pub(crate) fn condition(&self, type_: &str) -> Option<Condition> {
        self.conditions().get(type_).cloned()
    }

    pub(crate) fn observed_generation(&self) -> Option<i64> {
        self.field("status.observedGeneration")
    }

    pub(crate) fn provider_id(&self) -> Option<String> {
        self.text("spec.providerID").map(str::to_owned)
    }

    pub(crate) fn addresses(&self) -> Vec<MachineAddress> {
        self.field("status.addresses").unwrap_or_default()
    }

    pub(crate) fn endpoint(&self) -> Option<ApiEndpoint> {
        self.field::<ApiEndpoint>("spec.controlPlaneEndpoint").filter(|endpoint| {
            endpoint.host.as_ref().is_some_and(|host| !host.is_empty()) && endpoint.port.is_some_and(|port| port > 0)
        })
    }

    /// The kind of the objects that stand for a pool's hosts, if it has such.
    pub(crate) fn machine_kind(&self) -> Option<String> {
        self.text("status.infrastructureMachineKind").map(str::to_owned)
    }

    /// The Kubernetes version that a Machine, or what makes Machines, asks for.
    pub(crate) fn version(&self) -> Option<&str> {
        self.text("spec.version").or_else(|| self.text("spec.template.spec.version"))
    }

    /// The Cluster that a Machine, or what makes workers, names as its own.
    pub(crate) fn cluster_name(&self) -> Option<&str> {
        self.text("spec.clusterName")
    }

    /// The reference at a dotted path. Under the older contract it has an `apiVersion` in place of the group.
    pub(crate) fn reference_at(&self, path: &str) -> Option<Reference> {
        let reference = self.at(path)?;
        let text = |field: &str| reference[field].as_str();
        let api_group = text("apiGroup").or_else(|| Some(text("apiVersion")?.split_once('/')?.0))?;
        Some(Reference { api_group: api_group.into(), kind: text("kind")?.into(), name: text("name")?.into() })
    }

    /// The infrastructure of a Cluster or a Machine, or the template for that of an owner's Machines.
    pub(crate) fn infrastructure_ref(&self) -> Option<Reference> {
        let parents = ["spec", "spec.template.spec", "spec.machineTemplate.spec", "spec.machineTemplate"];
        parents.iter().find_map(|parent| self.reference_at(&format!("{parent}.infrastructureRef")))
    }

    /// The bootstrap config of a Machine, or the template for that of an owner's Machines.
    pub(crate) fn bootstrap_ref(&self) -> Option<Reference> {
        ["spec.bootstrap.configRef", "spec.template.spec.bootstrap.configRef"]
            .iter()
            .find_map(|it| self.reference_at(it))
    }

    pub(crate) fn control_plane_ref(&self) -> Option<Reference> {
        self.reference_at("spec.controlPlaneRef")
    }

    /// Whether this is an add-on, of any provider, for that Cluster.
    pub(crate) fn selects(&self, cluster: &impl Object) -> bool {
        let wanted = self.field::<LabelSelector>("spec.clusterSelector");
        self.namespace() == cluster.namespace() && wanted.is_some_and(|it| selector::matches(&it, cluster.labels()))
    }
}
