//! An object of any kind, read through the fields that Cluster API's kinds and its provider contract share.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::api::condition::Conditions;
use crate::api::keys::{annotation, group, label};
use crate::api::selector::{self, LabelSelector};

/// Points to an object in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reference {
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) name: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) resource: ApiResource,
    pub(crate) metadata: ObjectMeta,
    pub(crate) conditions: Conditions,
    /// All but the type and the metadata.
    pub(crate) fields: Value,
}

impl Object {
    pub(crate) fn new(resource: ApiResource, object: DynamicObject) -> Self {
        let conditions = Conditions::deserialize(&object.data["status"]["conditions"]).unwrap_or_default();
        Self { resource, metadata: object.metadata, conditions, fields: object.data }
    }

    pub(crate) fn kind(&self) -> &str {
        &self.resource.kind
    }

    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// By its annotation or its `spec.paused`.
    pub(crate) fn is_paused(&self) -> bool {
        self.annotation(annotation::PAUSED).is_some() || self.fields["spec"]["paused"] == true
    }

    /// Whether its status describes its present spec.
    pub(crate) fn is_observed(&self) -> bool {
        self.fields["status"]["observedGeneration"].as_i64() >= self.metadata.generation
    }

    pub(crate) fn is_owned_by(&self, owner: &Self) -> bool {
        self.metadata.owner_references.iter().flatten().any(|by| by.kind == owner.kind() && by.name == owner.name())
    }

    pub(crate) fn is(&self, reference: &Reference) -> bool {
        (&self.resource.group, &self.resource.kind) == (&reference.group, &reference.kind)
            && self.name() == reference.name
    }

    /// Whether it is of this kind of Cluster API's own group.
    pub(crate) fn is_core(&self, kind: &str) -> bool {
        self.resource.group == group::CORE && self.kind() == kind
    }

    pub(crate) fn to_reference(&self) -> Reference {
        Reference { group: self.resource.group.clone(), kind: self.kind().into(), name: self.name().into() }
    }

    /// Empty if there is no list.
    pub(crate) fn items(&self, pointer: &str) -> &[Value] {
        self.fields.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.fields.pointer(pointer)?.as_str()
    }

    pub(crate) fn count(&self, pointer: &str) -> Option<u64> {
        self.fields.pointer(pointer)?.as_u64()
    }

    /// Reads both `{apiGroup, kind, name}` and the older `{apiVersion, kind, name}`.
    pub(crate) fn reference(&self, pointer: &str) -> Option<Reference> {
        let reference = self.fields.pointer(pointer)?;
        let group = reference["apiGroup"].as_str().or_else(|| reference["apiVersion"].as_str()?.split('/').next())?;
        let field = |name: &str| reference[name].as_str().map(str::to_owned);
        Some(Reference { group: group.to_owned(), kind: field("kind")?, name: field("name")? })
    }

    /// Of a Cluster or Machine: its infrastructure. Of what makes Machines: the template for theirs.
    pub(crate) fn infrastructure_ref(&self) -> Option<Reference> {
        ["/spec", "/spec/template/spec", "/spec/machineTemplate/spec", "/spec/machineTemplate"]
            .iter()
            .find_map(|parent| self.reference(&format!("{parent}/infrastructureRef")))
    }

    /// Of a Machine: its bootstrap config. Of what makes worker Machines: the template for theirs.
    pub(crate) fn bootstrap_ref(&self) -> Option<Reference> {
        self.reference("/spec/bootstrap/configRef")
            .or_else(|| self.reference("/spec/template/spec/bootstrap/configRef"))
    }

    pub(crate) fn control_plane_ref(&self) -> Option<Reference> {
        self.reference("/spec/controlPlaneRef")
    }

    /// The Kubernetes version that a Machine, or what makes Machines, asks for.
    pub(crate) fn version(&self) -> Option<&str> {
        self.text("/spec/version").or_else(|| self.text("/spec/template/spec/version"))
    }

    /// Whether a Cluster is made from a class.
    pub(crate) fn has_topology(&self) -> bool {
        self.fields["spec"]["topology"].is_object()
    }

    /// Whether a Cluster asks someone for a pod network.
    pub(crate) fn has_network_label(&self) -> bool {
        ["cni", label::CNI].into_iter().any(|key| self.label(key).is_some())
    }

    /// Whether this is an add-on, of any provider, for that Cluster.
    pub(crate) fn selects(&self, cluster: &Self) -> bool {
        let wanted = self.fields["spec"].get("clusterSelector").and_then(|it| LabelSelector::deserialize(it).ok());
        let labels = cluster.metadata.labels.clone().unwrap_or_default();
        self.namespace() == cluster.namespace() && wanted.is_some_and(|wanted| selector::matches(&wanted, &labels))
    }

    /// The ConfigMaps and Secrets of a ClusterResourceSet.
    pub(crate) fn add_on_resources(&self) -> impl Iterator<Item = Reference> {
        let listed = self.items("/spec/resources").iter().filter(|_| self.kind() == super::ADD_ON_KIND);
        listed.filter_map(|it| {
            Some(Reference {
                group: String::new(),
                kind: it["kind"].as_str()?.into(),
                name: it["name"].as_str()?.into(),
            })
        })
    }

    /// The name of a Machine's Node.
    pub(crate) fn node_name(&self) -> Option<&str> {
        self.text("/status/nodeRef/name")
    }

    /// The backend of an infrastructure object, or of its template.
    pub(crate) fn backend(&self) -> Backend<'_> {
        let spec = self.fields.pointer("/spec/template/spec").unwrap_or(&self.fields["spec"]);
        match self.kind().trim_end_matches("Template") {
            "DockerCluster" | "DockerMachine" => Backend::Docker(spec),
            "DockerMachinePool" => Backend::Docker(&spec["template"]),
            "DevCluster" | "DevMachine" if spec["backend"]["inMemory"].is_object() => Backend::InMemory,
            "DevCluster" | "DevMachine" | "DevMachinePool" => Backend::Docker(&spec["backend"]["docker"]),
            _ => Backend::Foreign,
        }
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

/// What stands behind an infrastructure object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Backend<'a> {
    /// With the backend's settings, wherever the kind keeps them.
    Docker(&'a Value),
    InMemory,
    Foreign,
}

pub(crate) fn as_owner(cluster: &Object) -> OwnerReference {
    OwnerReference {
        api_version: cluster.resource.api_version.clone(),
        kind: cluster.kind().to_owned(),
        name: cluster.name().to_owned(),
        uid: cluster.metadata.uid.clone().unwrap_or_default(),
        ..OwnerReference::default()
    }
}
