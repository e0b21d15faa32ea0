//! Reading a cluster's objects, once or as they change. References say which provider kinds to read.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};

use super::request::resource_of;
use super::{ADD_ON_KIND, BINDING_KIND, Object, Reference, View};
use crate::api::keys::{group, label};
use crate::api::naming;
use crate::management::clusters::{ClusterName, Error, Result};

/// One list or watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Query {
    group: String,
    kind: String,
    which: Which,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Which {
    Named(String),
    /// Those that carry the cluster's label.
    Members,
    All,
}

impl Query {
    fn new(group: &str, kind: &str, which: Which) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned(), which }
    }

    fn one(Reference { group, kind, name }: Reference) -> Self {
        Self { group, kind, which: Which::Named(name) }
    }

    fn selector(&self, cluster: &ClusterName) -> ListParams {
        match &self.which {
            Which::Named(name) => ListParams::default().fields(&format!("metadata.name={name}")),
            Which::Members => ListParams::default().labels(&format!("{}={}", label::CLUSTER_NAME, cluster.name)),
            Which::All => ListParams::default(),
        }
    }
}

/// The answers so far. A query has an entry once its first listing is complete.
#[derive(Default)]
struct Answers(BTreeMap<Query, BTreeMap<String, Object>>);

impl Answers {
    fn view(&self) -> Option<View> {
        View::assemble(&self.0.values().flat_map(BTreeMap::values).collect::<Vec<_>>())
    }

    /// What must still be read before the view is whole.
    fn missing(&self, cluster: &ClusterName) -> BTreeSet<Query> {
        let namesake = || Which::Named(cluster.name.clone());
        let mut wanted = BTreeSet::from([Query::new(group::CORE, "Cluster", namesake())]);
        if let Some(view) = self.view() {
            let members = ["MachineDeployment", "MachinePool", "MachineSet", "Machine"];
            wanted.extend(members.map(|kind| Query::new(group::CORE, kind, Which::Members)));
            let parts = [view.cluster.infrastructure_ref(), view.cluster.control_plane_ref()];
            let pools = view.pools.iter().map(|pool| pool.machine_pool.infrastructure_ref());
            wanted.extend(parts.into_iter().chain(pools).flatten().map(Query::one));
            let machines = view.machines.iter().filter_map(|member| member.machine.infrastructure_ref());
            wanted.extend(machines.map(|reference| Query::new(&reference.group, &reference.kind, Which::Members)));
            wanted.insert(Query::new(group::ADDONS, ADD_ON_KIND, Which::All));
            wanted.extend(view.add_ons.first().map(|_| Query::new(group::ADDONS, BINDING_KIND, namesake())));
        }
        wanted.retain(|query| !self.0.contains_key(query));
        wanted
    }
}

pub(super) async fn read(client: &Client, cluster: &ClusterName) -> Result<Option<View>> {
    // Such a name cannot exist, and would not be safe in a selector.
    if !naming::is_subdomain(&cluster.name) {
        return Ok(None);
    }
    let mut answers = Answers::default();
    loop {
        let missing = answers.missing(cluster);
        if missing.is_empty() {
            return Ok(answers.view());
        }
        answers.0.extend(try_join_all(missing.into_iter().map(|query| list(client, cluster, query))).await?);
    }
}

async fn list(client: &Client, cluster: &ClusterName, query: Query) -> Result<(Query, BTreeMap<String, Object>)> {
    let found = Object::select(client, &cluster.namespace, &query.group, &query.kind, &query.selector(cluster)).await?;
    Ok((query, found.into_iter().map(|object| (object.name().to_owned(), object)).collect()))
}

type Change = (Query, ApiResource, watcher::Result<Event<DynamicObject>>);

/// Follows a cluster through watches.
pub(crate) struct Watch {
    client: Client,
    cluster: ClusterName,
    answers: Answers,
    /// Every query that is watched, with the listing that is on its way.
    listings: BTreeMap<Query, BTreeMap<String, Object>>,
    changes: SelectAll<BoxStream<'static, Change>>,
}

impl Watch {
    pub(crate) fn new(client: &Client, cluster: &ClusterName) -> Self {
        Self {
            client: client.clone(),
            cluster: cluster.clone(),
            answers: Answers::default(),
            listings: BTreeMap::new(),
            changes: SelectAll::new(),
        }
    }

    /// The view at first, and after that whenever it changes. `None` while there is no such cluster.
    ///
    /// After an error the watches recover by themselves, so it is worth asking again.
    pub(crate) async fn next(&mut self) -> Result<Option<View>> {
        let mut changed = false;
        loop {
            let missing = self.answers.missing(&self.cluster);
            if changed && missing.is_empty() {
                return Ok(self.answers.view());
            }
            for query in missing {
                self.start(query).await?;
            }
            let mut change = self.changes.next().await;
            while let Some((query, resource, event)) = change {
                self.absorb(query, resource, event.map_err(|error| Error::Watch(error.to_string()))?);
                change = self.changes.next().now_or_never().flatten();
            }
            changed = true;
        }
    }

    async fn start(&mut self, query: Query) -> Result<()> {
        if self.listings.contains_key(&query) {
            return Ok(());
        }
        let unserved = || Error::UnknownKind { kind: query.kind.clone(), api: query.group.clone() };
        let resource = resource_of(&self.client, &query.group, &query.kind).await?.ok_or_else(unserved)?;
        let api = Api::namespaced_with(self.client.clone(), &self.cluster.namespace, &resource);
        let ListParams { label_selector, field_selector, .. } = query.selector(&self.cluster);
        let events = watcher::watcher(api, watcher::Config { label_selector, field_selector, ..Default::default() });
        self.listings.insert(query.clone(), BTreeMap::new());
        self.changes.push(events.default_backoff().map(move |event| (query.clone(), resource.clone(), event)).boxed());
        Ok(())
    }

    fn absorb(&mut self, query: Query, resource: ApiResource, event: Event<DynamicObject>) {
        let listing = self.listings.entry(query.clone()).or_default();
        match event {
            Event::Init => listing.clear(),
            Event::InitApply(object) => drop(listing.insert(object.name_any(), Object::new(resource, object))),
            Event::InitDone => drop(self.answers.0.insert(query, std::mem::take(listing))),
            Event::Apply(object) => {
                self.answers.0.entry(query).or_default().insert(object.name_any(), Object::new(resource, object));
            }
            Event::Delete(object) => drop(self.answers.0.entry(query).or_default().remove(&object.name_any())),
        }
    }
}
