//! Requests to the API server. Each is bounded, and each answer to a write refreshes the cache.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ApiResource, DynamicObject, ObjectList, Request, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::entry::Entry;
use super::store::{Selection, Store};
use super::{Cache, Error, Result};
use crate::object::{Key, Malformed, Verbatim};

const DEADLINE: Duration = Duration::from_secs(30);

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone, Copy)]
pub(super) enum Part {
    Main,
    Status,
}

#[derive(Clone)]
pub(super) struct Rest {
    pub(super) cache: Arc<Cache>,
    /// Shows in the user agent, so that an audit log says which controller wrote.
    caller: &'static str,
}

impl Rest {
    pub(super) fn new(cache: Arc<Cache>, caller: &'static str) -> Self {
        Self { cache, caller }
    }

    pub(super) async fn get(&self, resource: &ApiResource, key: &Key) -> Result<Option<Entry>> {
        let request = collection(resource, &key.namespace).get(&key.name, &GetParams::default());
        match self.send(request, resource, format!("read {} {key}", resource.kind)).await {
            Ok(object) => Ok(Some(Entry::new(object, &self.cache.scope(resource)))),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// With its managed fields, which an [`Entry`] drops.
    pub(super) async fn get_whole(&self, resource: &ApiResource, key: &Key) -> Result<Value> {
        let request = collection(resource, &key.namespace).get(&key.name, &GetParams::default());
        self.send(request, resource, format!("read {} {key}", resource.kind)).await
    }

    pub(super) async fn list(
        &self,
        resource: &ApiResource,
        namespace: &str,
        labels: Option<String>,
    ) -> Result<Vec<Arc<Entry>>> {
        let request =
            collection(resource, namespace).list(&ListParams { label_selector: labels, ..Default::default() });
        let list: Listing = self.send(request, resource, format!("list {}", resource.plural)).await?;
        let store = self.cache.store(resource);
        let entries = list.items.iter().flatten().map(|item| entry_for(item.get(), &store));
        entries.collect::<Result<_, _>>().map_err(|cause| malformed(resource, cause))
    }

    /// The version of the API server's storage now. A list by name costs it one lookup, and this name is nobody's.
    pub(super) async fn latest_version(&self, resource: &ApiResource, namespace: &str) -> Result<Option<u64>> {
        let request = collection(resource, namespace).list(&ListParams::default().fields("metadata.name=-"));
        let list: ObjectList<DynamicObject> = self.send(request, resource, format!("list {}", resource.plural)).await?;
        Ok(list.metadata.resource_version.and_then(|version| version.parse().ok()))
    }

    pub(super) async fn create(&self, resource: &ApiResource, key: &Key, object: &Value) -> Result<Box<str>> {
        let request = collection(resource, &key.namespace).create(&PostParams::default(), object.to_string().into());
        self.write(request, resource, format!("create {} {key}", resource.kind)).await
    }

    pub(super) async fn patch(&self, resource: &ApiResource, key: &Key, part: Part, patch: &Value) -> Result<Box<str>> {
        let (collection, params, patch) =
            (collection(resource, &key.namespace), PatchParams::default(), Patch::Merge(patch));
        let (request, verb) = match part {
            Part::Main => (collection.patch(&key.name, &params, &patch), "update"),
            Part::Status => {
                (collection.patch_subresource("status", &key.name, &params, &patch), "update the status of")
            }
        };
        self.write(request, resource, format!("{verb} {} {key}", resource.kind)).await
    }

    pub(super) async fn apply(
        &self,
        resource: &ApiResource,
        key: &Key,
        manager: &str,
        intent: &Value,
    ) -> Result<Box<str>> {
        let params = PatchParams::apply(manager).force();
        let request = collection(resource, &key.namespace).patch(&key.name, &params, &Patch::Apply(Verbatim(intent)));
        self.write(request, resource, format!("apply {} {key}", resource.kind)).await
    }

    /// A dry run, whose answer must stay out of the cache.
    pub(super) async fn try_apply(
        &self,
        resource: &ApiResource,
        key: &Key,
        manager: &str,
        intent: &Value,
    ) -> Result<Box<str>> {
        let params = PatchParams::apply(manager).force().dry_run();
        let request = collection(resource, &key.namespace).patch(&key.name, &params, &Patch::Apply(Verbatim(intent)));
        let outcome = self.send(request, resource, format!("apply {} {key}", resource.kind)).await?;
        Ok(Entry::new(outcome, &self.cache.scope(resource)).json)
    }

    pub(super) async fn delete(&self, resource: &ApiResource, key: &Key, preconditions: Preconditions) -> Result<()> {
        let params = DeleteParams::background().preconditions(preconditions);
        let request = collection(resource, &key.namespace).delete(&key.name, &params);
        self.write(request, resource, format!("delete {} {key}", resource.kind)).await.map(drop)
    }

    async fn write(&self, request: Built, resource: &ApiResource, action: String) -> Result<Box<str>> {
        tracing::debug!("{action}");
        let _writing = self.cache.traffic.writing();
        let store = self.cache.existing_store(resource).map(|store| (store.lists(), store));
        let entry = Entry::new(self.send(request, resource, action).await?, &self.cache.scope(resource));
        let json = entry.json.clone();
        if let Some((lists_before, store)) = store {
            store.wrote(entry, lists_before);
        }
        Ok(json)
    }

    async fn send<T: DeserializeOwned>(&self, request: Built, resource: &ApiResource, action: String) -> Result<T> {
        let mut request = request.map_err(|cause| Error::api(&action, kube::Error::BuildRequest(cause)))?;
        if let Ok(agent) = format!("capdock/{}", self.caller).try_into() {
            request.headers_mut().insert(http::header::USER_AGENT, agent);
        }
        // Not `Client::request`, which logs a body that it cannot parse: that may be a Secret.
        match tokio::time::timeout(DEADLINE, self.cache.client.request_text(request)).await {
            Ok(Ok(text)) => serde_json::from_str(&text).map_err(|cause| malformed(resource, cause)),
            Ok(Err(cause)) => Err(Error::api(action, cause)),
            Err(_) => Err(Error::Timeout { action, after: DEADLINE }),
        }
    }
}

#[derive(Deserialize)]
struct Listing {
    items: Option<Vec<Box<RawValue>>>,
}

/// Most of what a live list brings is in the cache at the same version, and need not be decoded again.
pub(super) fn entry_for(listed: &str, store: &Store) -> serde_json::Result<Arc<Entry>> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Identity,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Identity {
        namespace: String,
        name: String,
        resource_version: String,
    }

    let Identity { namespace, name, resource_version } = serde_json::from_str::<Head>(listed)?.metadata;
    let cached = store.select(&Selection::One(Key { namespace, name })).pop();
    match cached.filter(|entry| !store.scope.only_metadata && resource_version.parse() == Ok(entry.version)) {
        Some(entry) => Ok(entry),
        None => Ok(Arc::new(Entry::new(serde_json::from_str(listed)?, &store.scope))),
    }
}

fn malformed(resource: &ApiResource, cause: serde_json::Error) -> Error {
    Malformed { object: format!("a {}", resource.kind), cause }.into()
}

fn collection(resource: &ApiResource, namespace: &str) -> Request {
    Request::new(DynamicObject::url_path(resource, Some(namespace).filter(|namespace| !namespace.is_empty())))
}
