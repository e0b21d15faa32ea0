//! An object in another version of its kind, or as a Rust type.

use kube::core::{ApiResource, DynamicObject};
use serde::Deserialize;
use serde::de::Error as _;
use serde_json::{Map, Value, json};

use super::error::Result;
use super::{Dynamic, Kind, Malformed, Object};
use crate::api::{self, KINDS, Served, conversion};

impl Dynamic {
    /// Its kind, if capdock defines that.
    pub(crate) fn served(&self) -> Option<&'static Served> {
        KINDS.iter().find(|kind| kind.group == self.resource.group && kind.plural == self.resource.plural)
    }

    /// An object of the same kind, in the version that `whole` names. It undoes [`Self::to_json`].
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
        let converted = conversion::convert(self.to_json(), api_version, &|_, _| api::VERSION.to_owned());
        self.rewritten(&converted.map_err(|cause| self.malformed(serde_json::Error::custom(cause)))?)
    }

    /// The object in the version that the API server stores and the controllers read.
    pub(crate) fn stored(&self) -> Result<Self> {
        match self.served() {
            Some(kind) => self.in_version(&format!("{}/{}", kind.group, kind.version)),
            None => Ok(self.clone()),
        }
    }

    pub(crate) fn typed<K: Kind>(&self) -> Result<K> {
        K::deserialize(&self.stored()?.to_json()).map_err(|cause| self.malformed(cause))
    }

    /// As much of it as fits the type, for those who only look. `None` if it is of another kind.
    pub(crate) fn read<K: Kind>(&self) -> Option<K> {
        if !self.is_a::<K>() {
            return None;
        }
        self.typed().ok().or_else(|| decode_sound_fields(&self.resource, self.to_json(), &["spec", "status"]))
    }

    fn malformed(&self, cause: serde_json::Error) -> Malformed {
        Malformed { object: self.to_string(), cause }
    }
}

/// Leaves out the fields of these sections that do not decode. The rest of the object must decode whole.
pub(crate) fn decode_sound_fields<O: Object>(resource: &ApiResource, whole: Value, sections: &[&str]) -> Option<O> {
    let Value::Object(whole) = whole else { return None };
    let (mut doubtful, rest): (Map<_, _>, Map<_, _>) =
        whole.into_iter().partition(|(key, _)| sections.contains(&&**key));
    let decode_with = |part: Value| {
        let mut object = Value::Object(rest.clone());
        json_patch::merge(&mut object, &part);
        O::decode(resource, &object.to_string()).ok()
    };
    doubtful.retain(|section, fields| {
        let Value::Object(fields) = fields else { return false };
        fields.retain(|key, value| decode_with(json!({section: {key: value}})).is_some());
        true
    });
    decode_with(doubtful.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::core::{Cluster, Machine};

    #[test]
    fn a_reader_gets_the_sound_fields_of_an_object_that_does_not_fit_its_type() {
        let whole = json!({
            "metadata": {"name": "m"},
            "spec": {"version": "v1.34.3", "taints": [{"effect": "Unheard"}]},
            "status": {"phase": "Unheard", "nodeRef": {"name": "node"}},
        });
        let object = Dynamic::decode(&Machine::api_resource(), &whole.to_string()).unwrap();

        let machine: Machine = object.read().unwrap();

        assert_eq!((machine.spec.version.as_deref(), machine.node_name()), (Some("v1.34.3"), Some("node")));
        assert!(object.typed::<Machine>().is_err() && object.read::<Cluster>().is_none());
    }
}
