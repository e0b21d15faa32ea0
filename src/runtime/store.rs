//! What is known of one kind, and who wants to hear when it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::entry::Entry;
use super::{Facet, Scope, Wakers};
use crate::object::Key;

/// The part of a store that a pass read.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Selection {
    One(Key),
    Group(Key),
    Facet(Key, Facet),
    /// Every namespace, if empty.
    Namespace(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Interest {
    Everything,
    NotStatus,
    NotStatusOrScale,
}

#[derive(Clone)]
pub(super) enum Readiness {
    Listing,
    Failing(String),
    Ready,
}

pub(super) struct Store {
    pub(super) scope: Scope,
    pub(super) readiness: watch::Sender<Readiness>,
    pub(super) wakers: Wakers<(Selection, Interest)>,
    /// The watch has told of everything up to this resource version. It changes only while `state` is locked.
    watched_to: watch::Sender<u64>,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Arc<Entry>>,
    /// For each group and each of its facets, the names in it.
    indexes: BTreeMap<Selection, BTreeSet<String>>,
    lists: u64,
    arrivals: Vec<mpsc::UnboundedSender<Key>>,
}

impl State {
    fn select(&self, selection: &Selection) -> Vec<Arc<Entry>> {
        match selection {
            Selection::One(key) => self.objects.get(key).cloned().into_iter().collect(),
            Selection::Group(group) | Selection::Facet(group, _) => {
                let names = self.indexes.get(selection).into_iter().flatten();
                names.filter_map(|name| self.objects.get(&Key::new(&group.namespace, name))).cloned().collect()
            }
            Selection::Namespace(namespace) => self.in_namespace(namespace).cloned().collect(),
        }
    }

    fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Arc<Entry>> {
        (self.objects.range(Key::new(namespace, "")..))
            .take_while(move |(key, _)| namespace.is_empty() || key.namespace == namespace)
            .map(|(_, entry)| entry)
    }
}

impl Store {
    pub(super) fn new(scope: Scope) -> Self {
        let (readiness, watched_to) = (watch::Sender::new(Readiness::Listing), watch::Sender::new(0));
        Self { scope, readiness, wakers: Wakers::default(), watched_to, state: RwLock::default() }
    }

    /// Sorted by namespace and name.
    pub(super) fn select(&self, selection: &Selection) -> Vec<Arc<Entry>> {
        self.state.read().select(selection)
    }

    /// What is in any of the selections at one moment, sorted by namespace and name.
    pub(super) fn select_any(&self, selections: &[Selection]) -> Vec<Arc<Entry>> {
        let state = self.state.read();
        let mut entries: Vec<_> = selections.iter().flat_map(|selection| state.select(selection)).collect();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.dedup_by(|a, b| a.key == b.key);
        entries
    }

    pub(super) fn contains(&self, key: &Key) -> bool {
        self.state.read().objects.contains_key(key)
    }

    pub(super) fn count_in(&self, namespace: &str) -> usize {
        self.state.read().in_namespace(namespace).count()
    }

    /// Whether the watch gets as far as `version` without ever being silent for longer than `patience`.
    /// A watch tells only of its own kind, so it may never.
    pub(super) async fn reaches(&self, version: u64, patience: Duration) -> bool {
        let mut watched_to = self.watched_to.subscribe();
        while *watched_to.borrow_and_update() < version {
            if timeout(patience, watched_to.changed()).await.is_err() {
                return false;
            }
        }
        true
    }

    pub(super) fn drop_decoded(&self) {
        self.state.read().objects.values().for_each(|entry| entry.drop_decoded());
    }

    /// The key of each object that is here, and later of each that appears.
    pub(super) fn arrivals(&self) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut state = self.state.write();
        state.objects.keys().for_each(|key| drop(sender.send(key.clone())));
        state.arrivals.push(sender);
        receiver
    }

    pub(super) fn watched(&self, entry: Entry) {
        let mut state = self.state.write();
        self.watched_to.send_replace(entry.version);
        let key = entry.key.clone();
        if state.objects.get(&key).is_none_or(|old| old.version < entry.version) {
            self.replace(&mut state, key, Some(entry));
        }
    }

    pub(super) fn watched_deletion(&self, entry: &Entry) {
        let mut state = self.state.write();
        self.watched_to.send_replace(entry.version);
        let key = entry.key.clone();
        // Unless we have written a newer object of that name since.
        if state.objects.get(&key).is_some_and(|old| old.version <= entry.version) {
            self.replace(&mut state, key, None);
        }
    }

    pub(super) fn listed(&self, entries: Vec<Entry>) {
        let mut state = self.state.write();
        state.lists += 1;
        self.watched_to.send_replace(entries.iter().map(|entry| entry.version).max().unwrap_or(0));
        let mut gone: BTreeSet<Key> = state.objects.keys().cloned().collect();
        for entry in entries {
            let key = entry.key.clone();
            gone.remove(&key);
            if state.objects.get(&key).is_none_or(|old| old.version != entry.version) {
                self.replace(&mut state, key, Some(entry));
            }
        }
        gone.into_iter().for_each(|key| self.replace(&mut state, key, None));
        drop(state);
        if !matches!(self.readiness.send_replace(Readiness::Ready), Readiness::Ready) {
            self.wakers.wake_all();
        }
    }

    /// Take this before a write, and give it to [`Self::wrote`].
    pub(super) fn lists(&self) -> u64 {
        self.state.read().lists
    }

    /// Takes in the answer to our own write, so that the next pass sees it whether or not the watch has caught up.
    pub(super) fn wrote(&self, entry: Entry, lists_before: u64) {
        let mut state = self.state.write();
        let key = entry.key.clone();
        // An answer that the watch or a list has overtaken could bring back an object that is gone.
        let newest = state.objects.get(&key).map_or(0, |old| old.version).max(*self.watched_to.borrow());
        if state.lists == lists_before && entry.version > newest && entry.is_in_scope {
            self.replace(&mut state, key, Some(entry));
        }
    }

    fn replace(&self, state: &mut State, key: Key, new: Option<Entry>) {
        let new = new.map(Arc::new);
        let old = match &new {
            Some(entry) => state.objects.insert(key.clone(), entry.clone()),
            None => state.objects.remove(&key),
        };
        let [left, joined] = [&old, &new].map(|entry| entry.as_deref().map(indexes_of).unwrap_or_default());
        for index in left.difference(&joined) {
            if let Some(names) = state.indexes.get_mut(index)
                && names.remove(&key.name)
                && names.is_empty()
            {
                state.indexes.remove(index);
            }
        }
        for index in joined.difference(&left) {
            state.indexes.entry(index.clone()).or_default().insert(key.name.clone());
        }
        if old.is_none() {
            state.arrivals.retain(|arrivals| arrivals.send(key.clone()).is_ok());
        }

        let interests: &[Interest] = match old.zip(new) {
            Some((old, new)) if old.differs_only_in_status(&new) => &[Interest::Everything],
            Some((old, new)) if old.differs_only_in_scale(&new) => &[Interest::Everything, Interest::NotStatus],
            _ => &[Interest::Everything, Interest::NotStatus, Interest::NotStatusOrScale],
        };
        let namespaces = [key.namespace.clone(), String::new()].map(Selection::Namespace);
        for selection in left.union(&joined).cloned().chain(namespaces).chain([Selection::One(key)]) {
            interests.iter().for_each(|&interest| self.wakers.wake(&(selection.clone(), interest)));
        }
    }
}

fn indexes_of(entry: &Entry) -> BTreeSet<Selection> {
    let Some(group) = &entry.group else { return BTreeSet::new() };
    let group = Key::new(&entry.key.namespace, group);
    let facets = entry.facets.iter().map(|facet| Selection::Facet(group.clone(), facet.clone()));
    facets.chain([Selection::Group(group.clone())]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{GroupBy, wake::Alarm};
    use super::*;

    const SCOPE: Scope = Scope::grouped_by(GroupBy::Label("team"));

    fn entry(name: &str, version: u64, team: &str) -> Entry {
        let metadata = json!({
            "namespace": "ns", "name": name, "resourceVersion": version.to_string(),
            "generation": 1, "labels": {"team": team},
        });
        Entry::new(serde_json::from_value(json!({"metadata": metadata})).unwrap(), &SCOPE)
    }

    fn versions(store: &Store, selection: &Selection) -> Vec<u64> {
        store.select(selection).iter().map(|entry| entry.version).collect()
    }

    fn all(store: &Store) -> Vec<u64> {
        versions(store, &Selection::Namespace("ns".into()))
    }

    #[test]
    fn our_own_write_is_seen_before_the_watch_catches_up() {
        let store = Store::new(SCOPE);
        store.wrote(entry("a", 5, "red"), store.lists());
        store.watched(entry("a", 3, "red"));
        store.watched_deletion(&entry("a", 4, "red"));
        assert_eq!(all(&store), [5]);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let store = Store::new(SCOPE);
        let before = store.lists();
        store.watched(entry("a", 5, "red"));
        store.watched_deletion(&entry("a", 6, "red"));
        store.wrote(entry("a", 5, "red"), before);
        assert!(all(&store).is_empty());

        store.listed(vec![entry("other", 1, "red")]);
        store.wrote(entry("a", 7, "red"), before);
        assert_eq!(all(&store), [1]);
    }

    #[test]
    fn an_object_that_changes_group_wakes_the_readers_of_both() {
        let store = Store::new(SCOPE);
        store.watched(entry("a", 1, "red"));
        let groups = ["red", "blue", "green"].map(|team| Selection::Group(Key::new("ns", team)));
        let alarms = groups.clone().map(|group| {
            let alarm = Alarm::new(Duration::from_secs(60));
            store.wakers.subscribe((group, Interest::NotStatus), &alarm.waker());
            alarm
        });

        store.watched(entry("a", 2, "red"));
        assert!(!alarms[0].has_rung(), "only its status changed");
        store.watched(entry("a", 3, "blue"));

        assert_eq!(alarms.map(|alarm| alarm.has_rung()), [true, true, false]);
        assert_eq!(groups.map(|group| versions(&store, &group)), [vec![], vec![3], vec![]]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_watch_proves_a_store_current_and_it_is_awaited_while_it_talks() {
        let (store, patience) = (Store::new(SCOPE), Duration::from_secs(2));
        store.wrote(entry("own", 20, "red"), store.lists());
        assert!(!store.reaches(10, patience).await);

        let lagging_watch = async {
            for version in 5..=10 {
                tokio::time::sleep(patience / 2).await;
                store.watched(entry("a", version, "red"));
            }
        };
        assert!(tokio::join!(store.reaches(10, patience), lagging_watch).0);
        assert!(!store.reaches(11, patience).await);
    }

    #[test]
    fn a_new_list_reveals_a_missed_deletion() {
        let (store, alarm) = (Store::new(SCOPE), Alarm::new(Duration::from_secs(60)));
        store.listed(vec![entry("a", 1, "red"), entry("b", 2, "red")]);
        store.wakers.subscribe((Selection::One(Key::new("ns", "a")), Interest::Everything), &alarm.waker());

        store.listed(vec![entry("b", 2, "red")]);

        assert!(alarm.has_rung());
        assert_eq!(all(&store), [2]);
    }
}
