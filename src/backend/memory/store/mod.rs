//! The objects of one simulated cluster, with their revisions.

mod custom;
mod json;
mod kind;
mod selector;
mod status_error;
pub(crate) mod strategic;
mod verbs;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use json::{Json, condition, time};
pub(crate) use kind::{Key, Kind};
pub(crate) use selector::Selector;
pub(crate) use status_error::StatusError;
pub(crate) use verbs::{DeleteOptions, Part, is_finished};

/// How far a watch may fall behind before it has to list again.
const RECENT_CHANGES: usize = 1024;

pub(crate) type Object = Arc<Value>;

/// One write. Each has a revision of its own.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) revision: u64,
    pub(crate) key: Key,
    pub(crate) before: Option<Object>,
    pub(crate) after: Option<Object>,
}

#[derive(Default)]
pub(crate) struct Store {
    objects: BTreeMap<Key, Object>,
    revision: u64,
    /// Changes since the last [`Self::commit`].
    pending: Vec<Change>,
    /// The latest committed changes, oldest first.
    recent: VecDeque<Change>,
}

impl Store {
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key)
    }

    pub(crate) fn find(&self, key: &Key) -> Result<Object, StatusError> {
        self.get(key).cloned().ok_or_else(|| StatusError::not_found(key))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Key, &Object)> {
        self.objects.iter()
    }

    /// The objects of a kind in one namespace, or in all if it is empty.
    pub(crate) fn list<'a>(&'a self, kind: Kind, namespace: &'a str) -> impl Iterator<Item = (&'a Key, &'a Object)> {
        let within = move |key: &Key| key.kind == kind && (namespace.is_empty() || key.namespace == namespace);
        self.objects.range(kind.at(namespace, "")..).take_while(move |(key, _)| within(key))
    }

    /// The keys of the objects that pass a test, so that the caller can go on to change them.
    pub(crate) fn keys(&self, kind: Kind, namespace: &str, test: impl Fn(&Value) -> bool) -> Vec<Key> {
        self.list(kind, namespace).filter(|(_, object)| test(object)).map(|(key, _)| key.clone()).collect()
    }

    /// Stores an object with no check. A write that changes nothing takes no revision.
    fn put(&mut self, key: &Key, mut object: Value) -> Object {
        if let Some(same) = self.get(key).filter(|stored| ***stored == object) {
            return same.clone();
        }
        self.revision += 1;
        object.merge(json!({"metadata": {"resourceVersion": self.revision.to_string()}}));
        let object = Arc::new(object);
        let before = self.objects.insert(key.clone(), object.clone());
        self.pending.push(Change { revision: self.revision, key: key.clone(), before, after: Some(object.clone()) });
        object
    }

    /// Applies a merge patch, if the object exists.
    pub(crate) fn amend(&mut self, key: &Key, patch: Value) {
        if let Some(stored) = self.get(key) {
            let mut object = Value::clone(stored);
            object.merge(patch);
            self.put(key, object);
        }
    }

    /// Removes an object whatever its finalizers.
    pub(crate) fn remove(&mut self, key: &Key) {
        if let Some(before) = self.objects.remove(key) {
            self.revision += 1;
            self.pending.push(Change { revision: self.revision, key: key.clone(), before: Some(before), after: None });
        }
    }

    pub(crate) fn clear(&mut self) {
        for key in self.objects.keys().cloned().collect::<Vec<_>>() {
            self.remove(&key);
        }
    }

    pub(crate) fn pending(&self) -> &[Change] {
        &self.pending
    }

    /// Takes back the pending changes, which is all that a dry run needs.
    pub(crate) fn roll_back(&mut self) {
        while let Some(change) = self.pending.pop() {
            self.revision -= 1;
            match change.before {
                Some(before) => self.objects.insert(change.key, before),
                None => self.objects.remove(&change.key),
            };
        }
    }

    /// Shows the pending changes to watches.
    pub(crate) fn commit(&mut self) {
        self.recent.extend(self.pending.drain(..));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_CHANGES));
    }

    pub(crate) fn forget_changes(&mut self) {
        self.recent = VecDeque::new();
    }

    /// The changes after a revision, unless some are forgotten or it is one that this store never had.
    pub(crate) fn since(&self, revision: u64) -> Option<impl Iterator<Item = &Change>> {
        let missed = usize::try_from(self.revision.checked_sub(revision)?).ok()?;
        Some(self.recent.range(self.recent.len().checked_sub(missed)?..))
    }

    /// Replays what an earlier run stored.
    pub(crate) fn restore(&mut self, revision: u64, objects: Vec<(Key, Option<Value>)>) {
        self.revision = revision;
        for (key, object) in objects {
            match object {
                Some(object) => self.objects.insert(key, Arc::new(object)),
                None => self.objects.remove(&key),
            };
        }
    }
}
