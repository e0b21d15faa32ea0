//! Reads that remember who asked.

use std::sync::Arc;
use std::time::Duration;

use kube::core::ApiResource;

use super::entry::Entry;
use super::rest::Rest;
use super::store::{Interest, Readiness, Selection, Store};
use super::{Error, Facet, GroupBy, Result, Waker};
use crate::object::{Dynamic, Key, Kind, Object};

const FIRST_LIST_DEADLINE: Duration = Duration::from_secs(10);
/// No watch tells of an object outside the cache's scope.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// To list even one group, an API server with no watch cache decodes every object of the kind in the namespace.
const LISTING_TAKES_FOR_EACH: Duration = Duration::from_millis(2);
const CHEAP_TO_LIST: usize = 20;

/// Reads one namespace. A change to anything that it has read, or found missing, wakes its pass.
#[derive(Clone)]
pub(crate) struct Reader {
    pub(super) rest: Rest,
    namespace: String,
    waker: Waker,
    interest: Interest,
    source: Source,
    /// `None` for whole groups.
    facets: Option<Arc<[Facet]>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Cache,
    CacheThenApi,
    Api,
}

impl Reader {
    pub(super) fn new(rest: Rest, namespace: &str, waker: Waker) -> Self {
        let namespace = namespace.to_owned();
        Self { rest, namespace, waker, interest: Interest::Everything, source: Source::Cache, facets: None }
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    /// For what is neither a read nor a write of an object, such as a port-forward.
    pub(crate) fn client(&self) -> kube::Client {
        self.rest.cache.client.clone()
    }

    /// For subscribing to news from outside the API.
    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    /// Asks the API server instead of the cache. Use it before a step that a stale read would make wrong.
    pub(crate) fn live(&self) -> Self {
        Self { source: Source::Api, ..self.clone() }
    }

    /// Asks the API server for an object that the cache lacks, since it may have been created a moment ago.
    pub(crate) fn confirming_absence(&self) -> Self {
        let source = if self.source == Source::Api { Source::Api } else { Source::CacheThenApi };
        Self { source, ..self.clone() }
    }

    /// Is not woken by a change of status alone, which matters where many objects read one.
    pub(crate) fn ignoring_status(&self) -> Self {
        Self { interest: Interest::NotStatus, ..self.clone() }
    }

    /// Is woken neither by a status nor by how many members an object has or wants, which matters where they read it.
    pub(crate) fn ignoring_scale(&self) -> Self {
        Self { interest: Interest::NotStatusOrScale, ..self.clone() }
    }

    /// Of a group's members, reads only those that have any of these facets, and is not woken by the others.
    pub(crate) fn only(&self, facets: impl IntoIterator<Item = Facet>) -> Self {
        Self { facets: Some(facets.into_iter().collect()), ..self.clone() }
    }

    /// With an empty namespace, `get` reads cluster-scoped objects and `list` reads every namespace.
    pub(crate) fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub(crate) async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        Ok(self.read(&K::api_resource(), Selection::One(self.key(name))).await?.pop())
    }

    /// For an object that may lie outside the cache's scope, and whose every change should still wake the pass.
    ///
    /// The first call for a kind starts a watch of all its names. The object is fetched once for each version.
    pub(crate) async fn get_unlabelled<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        let (resource, selection) = (K::api_resource(), Selection::One(self.key(name)));
        let roster = self.rest.cache.roster(&resource);
        roster.wakers.subscribe((selection.clone(), Interest::Everything), &self.waker);
        first_list(&roster, &resource).await?;

        let Some(listed) = roster.select(&selection).pop() else { return Ok(None) };
        if listed.fetched.get().is_none()
            && let Some(whole) = self.fetch(&resource, &selection).await?.pop()
        {
            listed.fetched.get_or_init(|| whole);
        }
        listed.fetched.get().map(|whole| whole.decode(&resource)).transpose()
    }

    pub(crate) async fn get_dynamic(&self, resource: &ApiResource, name: &str) -> Result<Option<Dynamic>> {
        Ok(self.read(resource, Selection::One(self.key(name))).await?.pop())
    }

    /// The objects of one group, by name. In the management API a group is a Cluster's name.
    pub(crate) async fn members<K: Kind>(&self, group: &str) -> Result<Vec<K>> {
        self.read(&K::api_resource(), Selection::Group(self.key(group))).await
    }

    pub(crate) async fn members_dynamic(&self, resource: &ApiResource, group: &str) -> Result<Vec<Dynamic>> {
        self.read(resource, Selection::Group(self.key(group))).await
    }

    pub(crate) async fn list<K: Kind>(&self) -> Result<Vec<K>> {
        self.read(&K::api_resource(), Selection::Namespace(self.namespace.clone())).await
    }

    fn key(&self, name: &str) -> Key {
        Key::new(&self.namespace, name)
    }

    async fn read<O: Object>(&self, resource: &ApiResource, selection: Selection) -> Result<Vec<O>> {
        let entries = self.entries(resource, selection).await?;
        self.waker.count_read(entries.len());
        entries.iter().map(|entry| entry.decode(resource)).collect()
    }

    async fn entries(&self, resource: &ApiResource, selection: Selection) -> Result<Vec<Arc<Entry>>> {
        // The API would read an empty name as the whole collection.
        if matches!(&selection, Selection::One(key) if key.name.is_empty()) {
            return Ok(Vec::new());
        }
        let store = self.rest.cache.store(resource);
        let parts = match (&selection, &self.facets) {
            (Selection::Group(group), Some(facets)) => {
                facets.iter().map(|facet| Selection::Facet(group.clone(), facet.clone())).collect()
            }
            _ => vec![selection.clone()],
        };
        parts.iter().for_each(|part| store.wakers.subscribe((part.clone(), self.interest), &self.waker));
        if self.source == Source::Api && !self.catch_up(&store, resource, &selection).await? {
            return self.fetch(resource, &selection).await;
        }
        first_list(&store, resource).await?;

        let mut entries = store.select_any(&parts);
        let may_be_unwatched = store.scope.only_labelled.is_some();
        let is_missing = entries.is_empty() && matches!(selection, Selection::One(_));
        if is_missing && (may_be_unwatched || self.source == Source::CacheThenApi) {
            entries = self.fetch(resource, &selection).await?;
            if entries.is_empty() && may_be_unwatched {
                self.waker.wake_after(LOOK_AGAIN_AFTER);
            }
        }
        Ok(entries)
    }

    /// Spares the API server a long list, if the watch gets to the present about as soon as that list would end.
    /// Tells whether it has.
    async fn catch_up(&self, store: &Store, resource: &ApiResource, selection: &Selection) -> Result<bool> {
        let Selection::Group(Key { namespace, .. }) = selection else { return Ok(false) };
        let count = store.count_in(namespace);
        if count <= CHEAP_TO_LIST || !store.scope.is_everything() {
            return Ok(false);
        }
        let Some(present) = self.rest.latest_version(resource, namespace).await? else { return Ok(false) };
        Ok(store.reaches(present, LISTING_TAKES_FOR_EACH.saturating_mul(count.try_into().unwrap_or(u32::MAX))).await)
    }

    async fn fetch(&self, resource: &ApiResource, selection: &Selection) -> Result<Vec<Arc<Entry>>> {
        Ok(match selection {
            Selection::One(key) => self.rest.get(resource, key).await?.map(Arc::new).into_iter().collect(),
            Selection::Namespace(namespace) => self.rest.list(resource, namespace, None).await?,
            Selection::Group(group) | Selection::Facet(group, _) => {
                let labels = match self.rest.cache.scope(resource).group_by {
                    GroupBy::Label(key) => Some(format!("{key}={}", group.name)),
                    GroupBy::Field(_) => None,
                };
                let mut entries = self.rest.list(resource, &group.namespace, labels).await?;
                entries.retain(|entry| entry.group.as_ref() == Some(&group.name) && self.wants(entry));
                entries
            }
        })
    }

    fn wants(&self, member: &Entry) -> bool {
        self.facets.as_ref().is_none_or(|wanted| member.facets.iter().any(|facet| wanted.contains(facet)))
    }
}

async fn first_list(store: &Store, resource: &ApiResource) -> Result<()> {
    let mut readiness = store.readiness.subscribe();
    let listed = readiness.wait_for(|readiness| !matches!(readiness, Readiness::Listing));
    let outcome = tokio::time::timeout(FIRST_LIST_DEADLINE, listed).await;
    match outcome.ok().and_then(|readiness| Some(readiness.ok()?.clone())) {
        Some(Readiness::Ready) => Ok(()),
        Some(Readiness::Failing(cause)) => Err(Error::Watch { kind: resource.plural.clone(), cause }),
        Some(Readiness::Listing) | None => {
            Err(Error::Timeout { action: format!("list {}", resource.plural), after: FIRST_LIST_DEADLINE })
        }
    }
}
