//! An object as a cache keeps it.

use std::any::Any;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock};

use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use parking_lot::Mutex;
use serde::Serialize;

use super::{Facet, Result, Scope};
use crate::object::{Key, Malformed, Object, decode_sound_fields};

/// One object. Its JSON text serves typed and dynamic readers alike.
pub(super) struct Entry {
    pub(super) key: Key,
    pub(super) json: Box<str>,
    pub(super) group: Option<String>,
    pub(super) facets: Vec<Facet>,
    pub(super) version: u64,
    pub(super) is_in_scope: bool,
    /// A hash of the metadata and the spec, if the object has one.
    all_but_status: Option<u64>,
    /// The same digest without the scope's `scale_fields`, if it has any.
    all_but_scale: Option<u64>,
    /// A busy object is read far more often than it changes, and a clone is cheaper than a parse.
    decoded: Mutex<Vec<Box<dyn Any + Send>>>,
    was_read: AtomicBool,
    warned: Once,
    /// In a roster, the object itself, once someone has fetched it.
    pub(super) fetched: OnceLock<Arc<Entry>>,
}

impl Entry {
    pub(super) fn new(mut object: DynamicObject, scope: &Scope) -> Self {
        object.metadata.managed_fields = None;
        let json = serde_json::to_string(&object).unwrap_or_default().into();
        let version = object.metadata.resource_version.take();
        Self {
            key: Key::of(&object.metadata),
            json,
            group: scope.group_by.group_of(&object),
            facets: scope.facets_of(&object.metadata),
            version: version.and_then(|text| text.parse().ok()).unwrap_or(0),
            is_in_scope: scope.covers(&object.metadata),
            all_but_status: hash_all_but_status(&object),
            all_but_scale: hash_all_but_scale(&object, scope.scale_fields),
            decoded: Mutex::default(),
            was_read: AtomicBool::new(false),
            warned: Once::new(),
            fetched: OnceLock::new(),
        }
    }

    pub(super) fn decode<O: Object>(&self, resource: &ApiResource) -> Result<O> {
        self.was_read.store(true, Relaxed);
        let mut decoded = self.decoded.lock();
        if let Some(object) = decoded.iter().find_map(|object| object.downcast_ref::<O>()) {
            return Ok(object.clone());
        }
        let object = O::decode(resource, &self.json).or_else(|Malformed { cause, .. }| {
            let error = Malformed { object: format!("{} {}", resource.kind, self.key), cause };
            // No webhook sees a status, and one bad field would stop every controller that counts this object.
            let whole = serde_json::from_str(&self.json).unwrap_or_default();
            let Some(object) = decode_sound_fields(resource, whole, &["status"]) else { return Err(error) };
            self.warned.call_once(|| tracing::warn!("{error}. That part of its status is ignored"));
            Ok(object)
        })?;
        decoded.push(Box::new(object.clone()));
        Ok(object)
    }

    /// Leaves only the text, which is a fraction of the size, unless the object was read since the last call.
    pub(super) fn drop_decoded(&self) {
        if !self.was_read.swap(false, Relaxed) {
            *self.decoded.lock() = Vec::new();
        }
    }

    pub(super) fn differs_only_in_status(&self, other: &Self) -> bool {
        self.all_but_status.is_some() && self.all_but_status == other.all_but_status
    }

    /// The status may differ too.
    pub(super) fn differs_only_in_scale(&self, other: &Self) -> bool {
        self.all_but_scale.is_some() && self.all_but_scale == other.all_but_scale
    }
}

fn hash_all_but_status(object: &DynamicObject) -> Option<u64> {
    // A generation stands for the spec, but a Node has none.
    let spec = if object.metadata.generation.is_some() { None } else { Some(object.data.get("spec")?) };
    hash(&object.metadata, spec)
}

fn hash_all_but_scale(object: &DynamicObject, scale_fields: &[&str]) -> Option<u64> {
    let spec = object.data.get("spec")?.as_object().filter(|_| !scale_fields.is_empty())?;
    let rest: Vec<_> = spec.iter().filter(|(field, _)| !scale_fields.contains(&field.as_str())).collect();
    hash(&ObjectMeta { generation: None, ..object.metadata.clone() }, rest)
}

fn hash(metadata: &ObjectMeta, spec: impl Serialize) -> Option<u64> {
    let text = serde_json::to_vec(&(metadata, spec)).ok()?;
    Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(text))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use serde_json::{Value, json};

    use super::super::GroupBy;
    use super::*;
    use crate::object::Kind;

    const SCOPE: Scope = Scope::grouped_by(GroupBy::Label("team"));

    #[test]
    fn a_status_field_that_does_not_decode_is_left_out_but_a_spec_must_decode_whole() {
        let decode = |pod| Entry::new(serde_json::from_value(pod).unwrap(), &SCOPE).decode::<Pod>(&Pod::api_resource());
        let (metadata, status) = (json!({"name": "a"}), json!({"phase": "Running", "startTime": "never"}));

        let kept = decode(json!({"metadata": metadata, "status": status})).unwrap().status.unwrap();
        assert_eq!((kept.phase.as_deref(), kept.start_time), (Some("Running"), None));

        let error = decode(json!({"metadata": metadata, "spec": {"priority": "high"}, "status": status})).unwrap_err();
        assert!(error.to_string().contains("Pod a"), "{error}");
    }

    #[test]
    fn without_a_generation_only_a_spec_tells_a_status_from_the_rest() {
        let entry = |object: &Value| Entry::new(serde_json::from_value(object.clone()).unwrap(), &SCOPE);
        let (node, secret) = (json!({"metadata": {}, "spec": {}}), json!({"metadata": {}, "data": {}}));
        let cases = [
            (&node, json!({"metadata": {"resourceVersion": "2"}, "status": {"phase": "Running"}}), true),
            (&node, json!({"spec": {"podCIDR": "10.0.0.0/24"}}), false),
            (&node, json!({"metadata": {"labels": {"a": "b"}}}), false),
            (&secret, json!({"data": {"a": "Yg=="}}), false),
        ];
        for (before, change, only_status) in cases {
            let mut after = before.clone();
            json_patch::merge(&mut after, &change);
            assert_eq!(entry(before).differs_only_in_status(&entry(&after)), only_status, "{change}");
        }
    }
}
