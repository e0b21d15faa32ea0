//! Requests to read and write objects.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::presentation::Presentation;
use super::protobuf;
use super::route::Parameters;
use crate::backend::memory::cluster::Cluster;
use crate::backend::memory::store::{DeleteOptions, Json, Key, Object, Part, Selector, StatusError, strategic};
use crate::backend::memory::world::World;
use crate::render::yaml;

type Answer = Result<Response, StatusError>;

pub(super) struct Call {
    pub(super) cluster: Arc<Cluster>,
    pub(super) key: Key,
    pub(super) part: Part,
    pub(super) parameters: Parameters,
    pub(super) media_type: String,
    pub(super) presentation: Presentation,
    pub(super) body: Bytes,
}

impl Call {
    pub(super) fn get(&self) -> Answer {
        let object = self.cluster.read(|world| world.store.find(&self.key))??;
        Ok(self.present(&object))
    }

    pub(super) fn list(&self) -> Answer {
        let (objects, revision) = self.selection()?;
        let objects: Vec<&Value> = objects.iter().map(Arc::as_ref).collect();
        Ok(ok(&self.presentation.of_list(self.key.kind, &objects, &revision.to_string())))
    }

    pub(super) fn selector(&self) -> Result<Selector, StatusError> {
        Selector::parse(&self.parameters.label_selector, &self.parameters.field_selector)
    }

    /// The objects that the request selects, and the revision at which it does.
    pub(super) fn selection(&self) -> Result<(Vec<Object>, u64), StatusError> {
        let selector = self.selector()?;
        Ok(self.cluster.read(|world| {
            let all = world.store.list(self.key.kind, &self.key.namespace).map(|(_, object)| object);
            (all.filter(|object| selector.matches(object)).cloned().collect(), world.store.revision())
        })?)
    }

    pub(super) fn create(&self) -> Answer {
        let Key { kind, namespace, .. } = &self.key;
        let object = self.document()?;
        let created = self.write(false, |world, now| world.store.create(*kind, namespace, object, now))?;
        Ok((StatusCode::CREATED, self.present(&created)).into_response())
    }

    pub(super) fn update(&self) -> Answer {
        let object = self.document()?;
        Ok(self.present(&*self.write(false, |world, _| world.store.update(&self.key, object, self.part))?))
    }

    /// An apply is taken for a strategic merge that may create: no field has an owner here.
    pub(super) fn patch(&self) -> Answer {
        let (patch, key) = (self.document()?, &self.key);
        let is_apply = self.media_type == "application/apply-patch+yaml";
        let patched = self.write(false, |world, now| {
            if is_apply && self.part == Part::Main && world.store.get(key).is_none() {
                if patch["metadata"]["name"] != key.name {
                    return Err(StatusError::bad_request("the object's name must be that of the URL"));
                }
                return world.store.create(key.kind, &key.namespace, patch, now);
            }
            let mut object = Value::clone(&*world.store.find(key)?);
            match self.media_type.as_str() {
                "application/merge-patch+json" => object.merge(patch),
                "application/json-patch+json" => {
                    let operations = json_patch::Patch::deserialize(patch).map_err(StatusError::bad_request)?;
                    json_patch::patch(&mut object, &operations).map_err(|error| StatusError::invalid(key, error))?;
                }
                "application/strategic-merge-patch+json" | "application/apply-patch+yaml" => {
                    strategic::merge(&mut object, &patch);
                }
                _ => return Err(self.unsupported()),
            }
            world.store.update(key, object, self.part)
        })?;
        Ok(self.present(&patched))
    }

    pub(super) fn delete(&self) -> Answer {
        let options = self.delete_options(&self.document()?)?;
        Ok(self.present(&*self.write(is_dry(&options), |world, now| world.store.delete(&self.key, &options, now))?))
    }

    pub(super) fn delete_all(&self) -> Answer {
        let (options, selector) = (self.delete_options(&self.document()?)?, self.selector()?);
        self.write(is_dry(&options), |world, now| {
            let keys = world.store.keys(self.key.kind, &self.key.namespace, |object| selector.matches(object));
            keys.iter().try_for_each(|key| world.store.delete(key, &options, now).map(drop))
        })?;
        Ok(success(StatusCode::OK))
    }

    pub(super) fn evict(&self) -> Answer {
        let options = self.delete_options(&self.document()?["deleteOptions"])?;
        self.write(is_dry(&options), |world, now| world.evict(&self.key, &options, now))?;
        Ok(success(StatusCode::CREATED))
    }

    fn present(&self, object: &Value) -> Response {
        ok(&self.presentation.of_one(self.key.kind, object))
    }

    /// A request that is refused, like a dry run, leaves nothing behind.
    fn write<T>(
        &self,
        dry_run: bool,
        change: impl FnOnce(&mut World, Timestamp) -> Result<T, StatusError>,
    ) -> Result<T, StatusError> {
        self.cluster.write(|world, now| {
            let result = change(world, now);
            if dry_run || self.parameters.dry_run.is_some() || result.is_err() {
                world.store.roll_back();
            }
            result
        })?
    }

    fn delete_options(&self, given: &Value) -> Result<DeleteOptions, StatusError> {
        let options =
            Option::<DeleteOptions>::deserialize(given).map_err(StatusError::bad_request)?.unwrap_or_default();
        let grace_period_seconds = options.grace_period_seconds.or(self.parameters.grace_period_seconds);
        Ok(DeleteOptions { grace_period_seconds, ..options })
    }

    /// The body, or null if there is none.
    fn document(&self) -> Result<Value, StatusError> {
        if self.body.is_empty() {
            Ok(Value::Null)
        } else if self.media_type == protobuf::MEDIA_TYPE {
            protobuf::read(&self.body).map_err(StatusError::bad_request)
        } else if self.media_type.ends_with("yaml") {
            let text = str::from_utf8(&self.body).map_err(StatusError::bad_request)?;
            serde_json::from_str(text).or_else(|_| yaml::read_one(text)).map_err(StatusError::bad_request)
        } else if self.media_type.ends_with("json") || self.media_type.is_empty() {
            serde_json::from_slice(&self.body).map_err(StatusError::bad_request)
        } else {
            Err(self.unsupported())
        }
    }

    fn unsupported(&self) -> StatusError {
        let message = format!("an in-memory cluster cannot read {} in this request", self.media_type);
        StatusError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }
}

fn is_dry(options: &DeleteOptions) -> bool {
    options.dry_run.as_ref().is_some_and(|stages| !stages.is_empty())
}

fn ok(body: &Value) -> Response {
    axum::Json(body).into_response()
}

fn success(code: StatusCode) -> Response {
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "code": code.as_u16()});
    (code, ok(&status)).into_response()
}
