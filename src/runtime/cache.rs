//! One watch for each kind, started when the kind is first read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::core::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::MissedTickBehavior;
use tokio_util::task::AbortOnDropHandle;

use super::entry::Entry;
use super::rest::Rest;
use super::store::{Readiness, Store};
use super::traffic::Traffic;
use super::{Reader, Waker};
use crate::object::explain;

const REWATCH_AFTER: Duration = Duration::from_secs(1);
const DROP_DECODED_EVERY: Duration = Duration::from_secs(2);

/// What [`Reader::members`] looks objects up by.
#[derive(Clone, Copy)]
pub(crate) enum GroupBy {
    Label(&'static str),
    /// A JSON pointer to a string.
    Field(&'static str),
}

impl GroupBy {
    pub(super) fn group_of(self, object: &DynamicObject) -> Option<String> {
        match self {
            Self::Label(key) => object.metadata.labels.as_ref()?.get(key).cloned(),
            Self::Field(pointer) => object.data.pointer(pointer)?.as_str().map(str::to_owned),
        }
    }
}

/// A part of a group that has an index of its own. See [`Reader::only`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Facet {
    /// The objects with an owner of this UID.
    OwnedBy(String),
    /// The objects that have no controller.
    Uncontrolled,
    /// The objects with the scope's `indexed_label`.
    Labelled,
}

/// How much of a kind is worth its memory.
#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub(crate) group_by: GroupBy,
    pub(crate) only_namespace: Option<&'static str>,
    /// Objects without this label are fetched when asked for by name.
    pub(crate) only_labelled: Option<&'static str>,
    pub(crate) only_metadata: bool,
    pub(crate) indexed_label: Option<&'static str>,
    /// The fields of the spec that change as the object gains and loses members. See [`Reader::ignoring_scale`].
    pub(crate) scale_fields: &'static [&'static str],
}

impl Scope {
    pub(crate) const fn grouped_by(group_by: GroupBy) -> Self {
        Self {
            group_by,
            only_namespace: None,
            only_labelled: None,
            only_metadata: false,
            indexed_label: None,
            scale_fields: &[],
        }
    }

    pub(super) fn is_everything(&self) -> bool {
        self.only_namespace.is_none() && self.only_labelled.is_none() && !self.only_metadata
    }

    pub(super) fn covers(&self, metadata: &ObjectMeta) -> bool {
        self.only_labelled.is_none_or(|key| has_label(metadata, key))
            && self.only_namespace.is_none_or(|only| metadata.namespace.as_deref() == Some(only))
    }

    pub(super) fn facets_of(&self, metadata: &ObjectMeta) -> Vec<Facet> {
        let owners = metadata.owner_references.as_deref().unwrap_or_default();
        let mut facets: Vec<_> = owners.iter().map(|owner| Facet::OwnedBy(owner.uid.clone())).collect();
        facets.extend(owners.iter().all(|owner| owner.controller != Some(true)).then_some(Facet::Uncontrolled));
        facets.extend(self.indexed_label.filter(|key| has_label(metadata, key)).map(|_| Facet::Labelled));
        facets
    }
}

fn has_label(metadata: &ObjectMeta, key: &str) -> bool {
    metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(key))
}

/// A view of one API server. Dropping it ends its watches.
pub(crate) struct Cache {
    pub(super) client: Client,
    pub(super) traffic: Traffic,
    scope_of: fn(&ApiResource) -> Scope,
    watches: Mutex<HashMap<ApiResource, Watch>>,
    rosters: Mutex<HashMap<ApiResource, Watch>>,
}

struct Watch {
    store: Arc<Store>,
    _running: AbortOnDropHandle<()>,
}

impl Cache {
    pub(crate) fn new(client: Client, scope_of: fn(&ApiResource) -> Scope) -> Arc<Self> {
        Arc::new(Self {
            client,
            traffic: Traffic::default(),
            scope_of,
            watches: Mutex::default(),
            rosters: Mutex::default(),
        })
    }

    /// A reader of cluster-scoped objects, whose reads wake `waker`.
    pub(crate) fn reader(self: &Arc<Self>, waker: &Waker) -> Reader {
        Reader::new(Rest::new(self.clone(), "reader"), "", waker.clone())
    }

    pub(super) fn store(&self, resource: &ApiResource) -> Arc<Store> {
        let mut watches = self.watches.lock();
        if let Some(watch) = watches.get(resource) {
            return watch.store.clone();
        }
        let store = Arc::new(Store::new(self.scope(resource)));
        let task = tokio::spawn(fill(store.clone(), self.client.clone(), resource.clone()));
        watches.insert(resource.clone(), Watch { store: store.clone(), _running: AbortOnDropHandle::new(task) });
        store
    }

    /// The name and version of every object of a kind, also of those outside its scope, and nothing else.
    pub(super) fn roster(&self, resource: &ApiResource) -> Arc<Store> {
        let start = || {
            let store = Arc::new(Store::new(Scope::grouped_by(self.scope(resource).group_by)));
            let task = tokio::spawn(fill_roster(store.clone(), self.client.clone(), resource.clone()));
            Watch { store, _running: AbortOnDropHandle::new(task) }
        };
        self.rosters.lock().entry(resource.clone()).or_insert_with(start).store.clone()
    }

    /// The store, if someone reads this kind already.
    pub(super) fn existing_store(&self, resource: &ApiResource) -> Option<Arc<Store>> {
        self.watches.lock().get(resource).map(|watch| watch.store.clone())
    }

    pub(super) fn scope(&self, resource: &ApiResource) -> Scope {
        (self.scope_of)(resource)
    }
}

async fn fill(store: Arc<Store>, client: Client, resource: ApiResource) {
    let scope = store.scope;
    let config = watcher::Config { label_selector: scope.only_labelled.map(str::to_owned), ..Default::default() };
    if scope.only_metadata {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &resource);
        let whole = |partial: PartialObjectMeta<_>| DynamicObject {
            types: None,
            metadata: partial.metadata,
            data: serde_json::json!({}),
        };
        follow(&store, &resource, watcher::watcher(api, config), whole).await;
    } else {
        let api = match scope.only_namespace {
            Some(namespace) => Api::<DynamicObject>::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        follow(&store, &resource, watcher::watcher(api, config), |object| object).await;
    }
}

async fn fill_roster(store: Arc<Store>, client: Client, resource: ApiResource) {
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &resource);
    // `kubectl apply` copies an object's whole content into an annotation.
    let bare = |partial: PartialObjectMeta<_>| {
        let ObjectMeta { namespace, name, resource_version, .. } = partial.metadata;
        let metadata = ObjectMeta { namespace, name, resource_version, ..ObjectMeta::default() };
        DynamicObject { types: None, metadata, data: serde_json::json!({}) }
    };
    follow(&store, &resource, watcher::watcher(api, watcher::Config::default()), bare).await;
}

async fn follow<T>(
    store: &Store,
    resource: &ApiResource,
    events: impl Stream<Item = watcher::Result<Event<T>>>,
    whole: impl Fn(T) -> DynamicObject,
) {
    let entry = |object| Entry::new(whole(object), &store.scope);
    let mut events = std::pin::pin!(events);
    let mut list = Vec::new();
    let mut tidying = tokio::time::interval(DROP_DECODED_EVERY);
    tidying.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            _ = tidying.tick() => {
                store.drop_decoded();
                continue;
            }
        };
        let Some(event) = event else { return };
        match event {
            Ok(Event::Init) => list.clear(),
            Ok(Event::InitApply(object)) => list.push(entry(object)),
            Ok(Event::InitDone) => store.listed(std::mem::take(&mut list)),
            Ok(Event::Apply(object)) => store.watched(entry(object)),
            Ok(Event::Delete(object)) => store.watched_deletion(&entry(object)),
            Err(error) => {
                let cause = explain(&error);
                tracing::debug!(kind = resource.kind, cause, "watch interrupted");
                // Once filled, a store keeps serving what it last saw.
                if !matches!(*store.readiness.borrow(), Readiness::Ready) {
                    let before = store.readiness.send_replace(Readiness::Failing(cause.clone()));
                    // A custom kind may not be installed, and its controller would otherwise wait in silence.
                    if matches!(before, Readiness::Listing) && resource.group.contains('.') {
                        tracing::info!("cannot list {}.{} yet: {cause}", resource.plural, resource.group);
                    }
                }
                tokio::time::sleep(REWATCH_AFTER).await;
            }
        }
    }
}
