//! References to objects in the same namespace.

use super::Kind;
use crate::api::addons::ResourceRef;
pub(crate) use crate::api::core::ContractVersionedObjectReference as Reference;
use crate::api::core::{ClassTemplateReference, ClusterClass};
use crate::api::provider::Provider;

impl Reference {
    pub(crate) fn to<K: Kind>(name: &str) -> Self {
        Self { api_group: K::group(&()).into(), kind: K::kind(&()).into(), name: name.into() }
    }

    pub(crate) fn class(name: &str) -> Self {
        Self::to::<ClusterClass>(name)
    }

    /// Whether it names a kind of capdock's own infrastructure provider.
    pub(crate) fn is_of_docker_provider(&self) -> bool {
        let plural = format!("{}s", self.kind.to_lowercase());
        Provider::Docker.kinds().any(|ours| ours.group == self.api_group && ours.plural == plural)
    }
}

impl From<&ClassTemplateReference> for Reference {
    fn from(template: &ClassTemplateReference) -> Self {
        Self { api_group: template.group().into(), kind: template.kind.clone(), name: template.name.clone() }
    }
}

impl From<&ResourceRef> for Reference {
    fn from(resource: &ResourceRef) -> Self {
        Self { api_group: String::new(), kind: resource.kind.to_string(), name: resource.name.clone() }
    }
}
