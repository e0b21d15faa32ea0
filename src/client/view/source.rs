//! Reading a cluster's objects, once or as they change. References say which provider kinds to read.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::{BoxStream, SelectAll};
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, timeout_at};

use super::View;
use crate::api::addons::{ClusterResourceSet, ClusterResourceSetBinding};
use crate::api::core::{Cluster, Machine, MachineDeployment, MachinePool, MachineSet};
use crate::api::keys::label;
use crate::api::naming;
use crate::client::request::{self, resource_of};
use crate::client::{ClusterName, Error, Result};
use crate::object::{Dynamic, Kind, Object, Reference, explain};
use crate::runtime::cooldown;

/// Nothing in the cluster waits for a command's next view, so its cooldown is this many times a controller's.
const PATIENCE: u32 = 4;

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
    /// The objects that carry the cluster's label.
    Members,
    All,
}

impl Query {
    fn new(group: &str, kind: &str, which: Which) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned(), which }
    }

    fn of<K: Kind>(which: Which) -> Self {
        Self::new(&K::group(&()), &K::kind(&()), which)
    }

    fn one(Reference { api_group: group, kind, name }: Reference) -> Self {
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
struct Answers(BTreeMap<Query, BTreeMap<String, Dynamic>>);

impl Answers {
    fn objects(&self) -> impl Iterator<Item = &Dynamic> {
        self.0.values().flat_map(BTreeMap::values)
    }

    fn view(&self, earlier: Option<View>) -> Option<View> {
        View::assemble(&self.objects().collect::<Vec<_>>(), earlier)
    }

    /// What must still be read before the view is whole.
    fn missing(&self, cluster: &ClusterName) -> BTreeSet<Query> {
        let namesake = || Which::Named(cluster.name.clone());
        let mut wanted = BTreeSet::from([Query::of::<Cluster>(namesake())]);
        let of_kind = |is_wanted: fn(&Dynamic) -> bool| self.objects().filter(move |object| is_wanted(object));
        if let Some(cluster) = self.objects().find(|object| object.is_a::<Cluster>()) {
            let members = [
                Query::of::<MachineDeployment>,
                Query::of::<MachinePool>,
                Query::of::<MachineSet>,
                Query::of::<Machine>,
            ];
            wanted.extend(members.map(|query| query(Which::Members)));
            let parts = [cluster.infrastructure_ref(), cluster.control_plane_ref()];
            let pools = of_kind(Dynamic::is_a::<MachinePool>).map(Dynamic::infrastructure_ref);
            wanted.extend(parts.into_iter().chain(pools).flatten().map(Query::one));
            let machines = of_kind(Dynamic::is_a::<Machine>).filter_map(Dynamic::infrastructure_ref);
            wanted.extend(machines.map(|reference| Query::new(&reference.api_group, &reference.kind, Which::Members)));
            wanted.insert(Query::of::<ClusterResourceSet>(Which::All));
            let add_on = of_kind(Dynamic::is_a::<ClusterResourceSet>).find(|set| set.selects(cluster));
            wanted.extend(add_on.map(|_| Query::of::<ClusterResourceSetBinding>(namesake())));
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
            return Ok(answers.view(None));
        }
        answers.0.extend(try_join_all(missing.into_iter().map(|query| list(client, cluster, query))).await?);
    }
}

async fn list(client: &Client, cluster: &ClusterName, query: Query) -> Result<(Query, BTreeMap<String, Dynamic>)> {
    let found =
        request::select_kind(client, &cluster.namespace, (&query.group, &query.kind), &query.selector(cluster)).await?;
    Ok((query, found.into_iter().map(|object| (object.name().to_owned(), object)).collect()))
}

type Change = (Query, ApiResource, watcher::Result<Event<DynamicObject>>);

/// Follows a cluster through watches.
pub(crate) struct Watch {
    client: Client,
    cluster: ClusterName,
    answers: Answers,
    /// Every query that is watched, with the listing that is on its way.
    listings: BTreeMap<Query, BTreeMap<String, Dynamic>>,
    changes: SelectAll<BoxStream<'static, Change>>,
    view: Option<View>,
    /// The answers hold something that no view has shown yet.
    changed: bool,
    /// Until then changes only gather, since each view costs as much as the cluster is large.
    next_view_at: Instant,
}

impl Watch {
    pub(crate) fn new(client: &Client, cluster: &ClusterName) -> Self {
        Self {
            client: client.clone(),
            cluster: cluster.clone(),
            answers: Answers::default(),
            listings: BTreeMap::new(),
            changes: SelectAll::new(),
            view: None,
            changed: false,
            next_view_at: Instant::now(),
        }
    }

    /// The view at first, and after that whenever it has changed. `None` while there is no such cluster.
    ///
    /// After an error the watches recover by themselves, so it is worth asking again.
    pub(crate) async fn next(&mut self) -> Result<Option<&View>> {
        loop {
            let missing = self.answers.missing(&self.cluster);
            if self.changed && missing.is_empty() {
                self.changed = false;
                self.next_view_at = Instant::now() + cooldown(self.answers.objects().count()) * PATIENCE;
                self.view = self.answers.view(self.view.take());
                return Ok(self.view.as_ref());
            }
            for query in missing {
                self.start(query).await?;
            }
            let mut change = self.changes.next().await;
            while let Some((query, resource, event)) = change {
                self.absorb(query, resource, event.map_err(|error| Error::Watch(explain(&error)))?);
                self.changed = true;
                change = timeout_at(self.next_view_at, self.changes.next()).await.ok().flatten();
            }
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
        // No wait looks at managed fields, which are half of an object.
        let events = events.modify(|object: &mut DynamicObject| object.metadata.managed_fields = None);
        self.listings.insert(query.clone(), BTreeMap::new());
        self.changes.push(events.default_backoff().map(move |event| (query.clone(), resource.clone(), event)).boxed());
        Ok(())
    }

    fn absorb(&mut self, query: Query, resource: ApiResource, event: Event<DynamicObject>) {
        let listing = self.listings.entry(query.clone()).or_default();
        match event {
            Event::Init => listing.clear(),
            Event::InitApply(object) => drop(listing.insert(object.name_any(), Dynamic::new(resource, object))),
            Event::InitDone => drop(self.answers.0.insert(query, std::mem::take(listing))),
            Event::Apply(object) => {
                self.answers.0.entry(query).or_default().insert(object.name_any(), Dynamic::new(resource, object));
            }
            Event::Delete(object) => drop(self.answers.0.entry(query).or_default().remove(&object.name_any())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::stream;
    use serde_json::json;

    use super::super::fixture::object;
    use super::*;
    use crate::api::keys::group;

    const CHANGES_OF_EACH: usize = 5;

    fn arrival<K: Kind>(which: Which, name: &str) -> Change {
        let object = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        (Query::of::<K>(which), K::api_resource(), Ok(Event::Apply(object)))
    }

    /// A watch that has shown a Cluster without Machines, and then hears of these changes, 10 ms apart.
    async fn watch_of(changes: Vec<Change>) -> Watch {
        let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("http://{}", unused.local_addr().unwrap()).parse().unwrap());
        let cluster = ClusterName { namespace: "default".into(), name: "demo".into() };
        let mut watch = Watch::new(&config.try_into().unwrap(), &cluster);

        let (query, resource, event) = arrival::<Cluster>(Which::Named("demo".into()), "demo");
        watch.absorb(query, resource, event.unwrap());
        let listed = watch.answers.missing(&cluster).into_iter().map(|query| (query, BTreeMap::new()));
        watch.answers.0.extend(listed);
        let spaced = stream::iter(changes).then(async |change| {
            tokio::time::sleep(Duration::from_millis(10)).await;
            change
        });
        watch.changes.push(spaced.chain(stream::pending()).boxed());
        watch
    }

    /// How many Machines each view shows, until no more comes.
    async fn views(mut watch: Watch) -> Vec<usize> {
        let mut views = Vec::new();
        while let Ok(view) = tokio::time::timeout(Duration::from_secs(60), watch.next()).await {
            views.extend(view.ok().map(|view| view.unwrap().machines.len()));
        }
        views
    }

    fn machines(size: usize) -> Vec<Change> {
        let change = |change| arrival::<Machine>(Which::Members, &format!("m{}", change / CHANGES_OF_EACH));
        (0..size * CHANGES_OF_EACH).map(change).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn ten_times_the_machines_are_shown_at_most_thirteen_times_as_often_in_all() {
        let (few, many) = (views(watch_of(machines(30)).await).await, views(watch_of(machines(300)).await).await);
        assert_eq!(few.len(), 30 * CHANGES_OF_EACH, "a small cluster shows each change");
        assert_eq!(many.last(), Some(&300));
        let [few, many] = [few, many].map(|views| views.into_iter().sum::<usize>());
        assert!(many <= 13 * few, "{many} against {few}");
    }

    #[tokio::test(start_paused = true)]
    async fn changes_that_have_gathered_outlast_an_error_of_a_watch() {
        let mut changes = machines(200);
        changes.extend(["last", "very-last"].map(|name| arrival::<Machine>(Which::Members, name)));
        let (query, resource, _) = arrival::<Machine>(Which::Members, "");
        changes.push((query, resource, Err(watcher::Error::NoResourceVersion)));
        assert_eq!(views(watch_of(changes).await).await.last(), Some(&202));
    }

    #[test]
    fn a_view_shows_the_change_of_a_machine_or_its_infrastructure_since_an_earlier_one() {
        let view = |machine: &str, host: Option<&str>, earlier| {
            let metadata = |version: &str| json!({"name": "a", "resourceVersion": version});
            let spec = json!({"infrastructureRef": {"apiGroup": "example.org", "kind": "Box", "name": "a"}});
            let cluster = object(group::CORE, "Cluster", json!({"metadata": metadata("1")}));
            let machine = object(group::CORE, "Machine", json!({"metadata": metadata(machine), "spec": spec}));
            let host = host.map(|version| object("example.org", "Box", json!({"metadata": metadata(version)})));
            View::assemble(&[&cluster, &machine].into_iter().chain(&host).collect::<Vec<_>>(), earlier)
        };
        let mut latest = None;
        for (machine, host) in [("2", None), ("2", Some("3")), ("2", Some("4")), ("5", Some("4")), ("5", None)] {
            latest = view(machine, host, latest);
            let member = &latest.as_ref().unwrap().machines[0];
            assert_eq!(member.machine.metadata.resource_version.as_deref(), Some(machine));
            assert_eq!(member.infrastructure.as_ref().and_then(|it| it.metadata.resource_version.as_deref()), host);
        }
    }
}
