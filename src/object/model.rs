//! API objects, whether their kind is known at compile time or not.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::ApiResource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Malformed, Reference};
use crate::api::keys::annotation;
use crate::object::error::Result;

/// An object's place within its kind. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// A kind that is a Rust type.
pub(crate) trait Kind:
    kube::Resource<DynamicType = ()> + Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    fn api_resource() -> ApiResource {
        ApiResource::erase::<Self>(&())
    }
}

impl<K> Kind for K where
    K: kube::Resource<DynamicType = ()>
        + Clone
        + Default
        + PartialEq
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Any object: a [`Kind`] or a [`Dynamic`](super::Dynamic).
pub(crate) trait Object: Clone + PartialEq + Send + Sync + 'static {
    fn resource(&self) -> ApiResource;
    fn metadata(&self) -> &ObjectMeta;
    fn metadata_mut(&mut self) -> &mut ObjectMeta;
    fn encode(&self) -> Result<Value>;
    fn decode(resource: &ApiResource, json: &str) -> Result<Self>;

    fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// Empty for a cluster-scoped object.
    fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    fn to_reference(&self) -> Reference {
        let ApiResource { group, kind, .. } = self.resource();
        Reference { api_group: group, kind, name: self.name().to_owned() }
    }

    /// Whether the reference names it, seen from its own namespace.
    fn is(&self, reference: &Reference) -> bool {
        self.name() == reference.name && self.to_reference() == *reference
    }

    fn key(&self) -> Key {
        Key::of(self.metadata())
    }

    fn uid(&self) -> &str {
        self.metadata().uid.as_deref().unwrap_or_default()
    }

    fn created_at(&self) -> Timestamp {
        self.metadata().creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    fn deleted_at(&self) -> Option<Timestamp> {
        self.metadata().deletion_timestamp.as_ref().map(|time| time.0)
    }

    fn is_deleting(&self) -> bool {
        self.deleted_at().is_some()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.metadata().finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    fn labels(&self) -> &BTreeMap<String, String> {
        self.metadata().labels.as_ref().unwrap_or(const { &BTreeMap::new() })
    }

    fn annotations(&self) -> &BTreeMap<String, String> {
        self.metadata().annotations.as_ref().unwrap_or(const { &BTreeMap::new() })
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn has_paused_annotation(&self) -> bool {
        self.annotation(annotation::PAUSED).is_some()
    }

    fn set_label(&mut self, key: &str, value: impl Into<String>) {
        self.metadata_mut().labels.get_or_insert_default().insert(key.to_owned(), value.into());
    }

    fn set_annotation(&mut self, key: &str, value: impl Into<String>) {
        self.metadata_mut().annotations.get_or_insert_default().insert(key.to_owned(), value.into());
    }

    fn remove_annotation(&mut self, key: &str) {
        self.take_annotation(key);
    }

    /// Removes an annotation, and gives the value that it had.
    fn take_annotation(&mut self, key: &str) -> Option<String> {
        self.metadata_mut().annotations.as_mut()?.remove(key)
    }

    fn owners(&self) -> &[OwnerReference] {
        self.metadata().owner_references.as_deref().unwrap_or_default()
    }

    /// The first owner of that kind.
    fn owner<K: Kind>(&self) -> Option<&OwnerReference> {
        self.owners().iter().find(|owner| owner.kind == K::kind(&()) && group_of(&owner.api_version) == K::group(&()))
    }

    fn controller(&self) -> Option<&OwnerReference> {
        self.owners().iter().find(|owner| owner.controller == Some(true))
    }

    fn is_owned_by(&self, owner: &impl Object) -> bool {
        self.owners().iter().any(|reference| reference.uid == owner.uid())
    }

    fn is_controlled_by(&self, owner: &impl Object) -> bool {
        self.controller().is_some_and(|reference| reference.uid == owner.uid())
    }

    /// A reference that makes this object a plain owner.
    fn as_owner(&self) -> OwnerReference {
        let ApiResource { api_version, kind, .. } = self.resource();
        OwnerReference { api_version, kind, name: self.name().into(), uid: self.uid().into(), ..Default::default() }
    }

    /// A reference that makes this object the controller.
    fn as_controller(&self) -> OwnerReference {
        OwnerReference { controller: Some(true), block_owner_deletion: Some(true), ..self.as_owner() }
    }

    /// Adds an owner, or renews the reference to one of the same group, kind and name.
    fn set_owner(&mut self, owner: OwnerReference) {
        let owners = self.metadata_mut().owner_references.get_or_insert_default();
        let same = |old: &&mut OwnerReference| {
            (&old.kind, &old.name, group_of(&old.api_version))
                == (&owner.kind, &owner.name, group_of(&owner.api_version))
        };
        match owners.iter_mut().find(same) {
            Some(old) => *old = owner,
            None => owners.push(owner),
        }
    }

    /// Makes the reference to `owner`, if there is one, name its present API version. The garbage collector cannot
    /// follow one whose version is no longer served.
    fn renew_owner(&mut self, owner: &impl Object) {
        let references = self.metadata_mut().owner_references.iter_mut().flatten();
        for reference in references.filter(|reference| reference.uid == owner.uid()) {
            reference.api_version = owner.resource().api_version;
        }
    }

    fn retain_owners(&mut self, keep: impl FnMut(&OwnerReference) -> bool) {
        if let Some(owners) = &mut self.metadata_mut().owner_references {
            owners.retain(keep);
        }
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

pub(super) fn malformed(kind: &str) -> impl FnOnce(serde_json::Error) -> Malformed {
    move |cause| Malformed { object: format!("a {kind}"), cause }
}

impl<K: Kind> Object for K {
    fn resource(&self) -> ApiResource {
        K::api_resource()
    }

    fn metadata(&self) -> &ObjectMeta {
        self.meta()
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        self.meta_mut()
    }

    fn encode(&self) -> Result<Value> {
        serde_json::to_value(self).map_err(malformed(&K::kind(&())))
    }

    fn decode(resource: &ApiResource, json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(malformed(&resource.kind))
    }
}
