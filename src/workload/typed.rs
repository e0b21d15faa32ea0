//! Calls on single objects of Kubernetes' own kinds. Each can hang, so it belongs in `Pass::outside`.

use std::fmt::Debug;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, GetParams, ObjectMeta, PostParams, Preconditions};
use kube::core::Request;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Workload;
use crate::host::digest;
use crate::object::{Kind, Object};
use crate::runtime::{Error, Result};

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Workload {
    /// The object of this name as it is now, and not as the cache has it.
    pub(crate) async fn fetch_one<K: Kind>(&self, object: &K) -> Result<Option<K>> {
        self.call("read", object, &[404], collection_of(object).get(object.name(), &GetParams::default())).await
    }

    /// Creates it, unless there is one of its name. Gives the one that there is.
    pub(crate) async fn ensure<K: Kind>(&self, object: K) -> Result<K> {
        if let Some(found) = self.fetch_one(&object).await? {
            return Ok(found);
        }
        let request = collection_of(&object).create(&PostParams::default(), body(&object));
        Ok(self.call("create", &object, &[409], request).await?.unwrap_or(object))
    }

    /// Does nothing if the object has changed or gone, which the cache is about to report.
    pub(crate) async fn replace_status<K: Kind>(&self, object: &K) -> Result<()> {
        let request =
            collection_of(object).replace_subresource("status", object.name(), &PostParams::default(), body(object));
        self.call::<_, Value>("update", object, &[404, 409], request).await.map(drop)
    }

    /// Likewise.
    pub(crate) async fn delete_unchanged<K: Kind>(&self, object: &K) -> Result<()> {
        let ObjectMeta { uid, resource_version, .. } = object.metadata().clone();
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        let request = collection_of(object).delete(object.name(), &params);
        self.call::<_, Value>("delete", object, &[404, 409], request).await.map(drop)
    }

    /// Records a Warning event, unless the object still has the same one.
    pub(crate) async fn warn_once<K: Kind + Debug>(&self, object: &K, reason: &str, message: &str) -> Result<()> {
        let (name, now) = (format!("capdock-{}", digest(&(object.uid(), message))), Some(Time(Timestamp::now())));
        let event = Event {
            metadata: ObjectMeta {
                name: Some(name),
                namespace: object.metadata().namespace.clone(),
                ..Default::default()
            },
            involved_object: object.object_ref(&()),
            type_: Some("Warning".to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            source: Some(EventSource { component: Some("capdock".to_owned()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Default::default()
        };
        self.ensure(event).await.map(drop)
    }

    /// `None` if the API refuses with one of the `harmless` codes.
    async fn call<K: Kind, T: DeserializeOwned>(
        &self,
        verb: &str,
        object: &K,
        harmless: &[u16],
        request: Built,
    ) -> Result<Option<T>> {
        match async { self.client.request(request.map_err(kube::Error::BuildRequest)?).await }.await {
            Err(kube::Error::Api(status)) if harmless.contains(&status.code) => Ok(None),
            answer => {
                answer.map(Some).map_err(|cause| Error::api(format!("{verb} {} {}", K::kind(&()), object.key()), cause))
            }
        }
    }
}

fn collection_of<K: Kind>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.metadata().namespace.as_deref()))
}

fn body<K: Kind>(object: &K) -> Vec<u8> {
    json!(object).to_string().into_bytes()
}
