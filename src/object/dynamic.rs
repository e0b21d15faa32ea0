//! Objects whose kind is known only at run time, and objects that must keep the fields that capdock does not know.

use std::fmt;

use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::Result;
use super::model::malformed;
use super::{Kind, Object};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dynamic {
    pub(crate) resource: ApiResource,
    pub(crate) metadata: ObjectMeta,
    /// A JSON object of everything but `apiVersion`, `kind` and `metadata`.
    pub(crate) body: Value,
}

impl Dynamic {
    pub(crate) fn new(resource: ApiResource, object: DynamicObject) -> Self {
        Self { resource, metadata: object.metadata, body: object.data }
    }

    pub(crate) fn erase(object: &impl Object) -> Result<Self> {
        Self::decode(&object.resource(), &object.encode()?.to_string())
    }

    pub(crate) fn kind(&self) -> &str {
        &self.resource.kind
    }

    /// Whether it is of that kind, in any version.
    pub(crate) fn is_a<K: Kind>(&self) -> bool {
        self.kind() == K::kind(&()) && self.resource.group == K::group(&())
    }

    /// The whole object, with its type and metadata.
    pub(crate) fn to_json(&self) -> Value {
        let mut whole = self.body.as_object().cloned().unwrap_or_default();
        whole.insert("apiVersion".into(), self.resource.api_version.as_str().into());
        whole.insert("kind".into(), self.kind().into());
        whole.insert("metadata".into(), json!(self.metadata));
        whole.into()
    }

    /// The value at a dotted path such as `status.ready`. Absent if it has another type.
    pub(crate) fn field<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        T::deserialize(self.at(path)?).ok()
    }

    /// The string at a dotted path, unless it is empty.
    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        self.at(path)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn at(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.body, |value, step| value.get(step))
    }
}

impl fmt::Display for Dynamic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

impl Object for Dynamic {
    fn resource(&self) -> ApiResource {
        self.resource.clone()
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }

    fn encode(&self) -> Result<Value> {
        Ok(self.to_json())
    }

    fn decode(resource: &ApiResource, json: &str) -> Result<Self> {
        let mut body: serde_json::Map<_, _> = serde_json::from_str(json).map_err(malformed(&resource.kind))?;
        let metadata = serde_json::from_value(body.remove("metadata").unwrap_or_default());
        body.retain(|key, _| key != "apiVersion" && key != "kind");
        Ok(Self {
            resource: resource.clone(),
            metadata: metadata.map_err(malformed(&resource.kind))?,
            body: body.into(),
        })
    }
}
