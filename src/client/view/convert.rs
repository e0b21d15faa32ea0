//! An object in another version of its kind, or as another Rust type.

use kube::api::{ApiResource, DynamicObject, TypeMeta};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Object, Reference};
use crate::api::core::ClassTemplateReference;
use crate::api::keys::group;
use crate::api::provider::Provider;
use crate::api::{self, KINDS, Served, conversion};
use crate::client::{Error, Result};
use crate::object::Dynamic;

impl Object {
    /// Its kind, if capdock defines that.
    pub(crate) fn served(&self) -> Option<&'static Served> {
        KINDS.iter().find(|kind| kind.group == self.resource.group && kind.plural == self.resource.plural)
    }

    /// With its type and metadata.
    pub(crate) fn whole(&self) -> Value {
        let types = TypeMeta { api_version: self.resource.api_version.clone(), kind: self.kind().to_owned() };
        json!(DynamicObject { types: Some(types), metadata: self.metadata.clone(), data: self.fields.clone() })
    }

    /// Undoes [`Self::whole`].
    pub(crate) fn rewritten(&self, whole: &Value) -> Result<Self> {
        let object = DynamicObject::deserialize(whole).map_err(|cause| self.malformed(cause))?;
        let api_version = whole["apiVersion"].as_str().unwrap_or_default().to_owned();
        let version = api_version.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Self::new(ApiResource { version, api_version, ..self.resource.clone() }, object))
    }

    /// Another provider's kind stays as it is: only that provider can convert it.
    pub(crate) fn in_version(&self, api_version: &str) -> Result<Self> {
        if self.resource.api_version == api_version || self.served().is_none() {
            return Ok(self.clone());
        }
        let converted = conversion::convert(self.whole(), api_version, &|_, _| api::VERSION.to_owned());
        self.rewritten(&converted.map_err(|cause| self.malformed(cause))?)
    }

    /// In the version that the API server stores and the controllers read.
    pub(crate) fn stored(&self) -> Result<Self> {
        match self.served() {
            Some(kind) => self.in_version(&format!("{}/{}", kind.group, kind.version)),
            None => Ok(self.clone()),
        }
    }

    pub(crate) fn typed<K: DeserializeOwned>(&self) -> Result<K> {
        serde_json::from_value(self.stored()?.whole()).map_err(|cause| self.malformed(cause))
    }

    fn malformed(&self, cause: impl ToString) -> Error {
        Error::Malformed { object: self.to_string(), cause: cause.to_string() }
    }
}

impl From<Object> for Dynamic {
    fn from(Object { resource, metadata, fields, .. }: Object) -> Self {
        Self { resource, metadata, body: serde_json::from_value(fields).unwrap_or_default() }
    }
}

impl From<Dynamic> for Object {
    fn from(Dynamic { resource, metadata, body }: Dynamic) -> Self {
        Self::new(resource, DynamicObject { types: None, metadata, data: body.into() })
    }
}

impl Reference {
    pub(crate) fn class(name: &str) -> Self {
        Self { group: group::CORE.into(), kind: "ClusterClass".into(), name: name.into() }
    }

    /// Whether it names a kind of capdock's own infrastructure provider.
    pub(crate) fn is_of_docker_provider(&self) -> bool {
        let plural = format!("{}s", self.kind.to_lowercase());
        Provider::Docker.kinds().any(|ours| ours.group == self.group && ours.plural == plural)
    }
}

impl From<&ClassTemplateReference> for Reference {
    fn from(template: &ClassTemplateReference) -> Self {
        Self { group: template.group().into(), kind: template.kind.clone(), name: template.name.clone() }
    }
}
