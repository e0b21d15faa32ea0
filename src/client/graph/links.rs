//! How objects hang together. Each is known by its place in one list.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::marks::{is_binding, is_class, is_cluster, is_pausable};
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::object::{Dynamic, Key, Object};

/// A user may supply a cluster's Secret `<cluster>-<purpose>`, and then nothing owns it.
const SECRET_PURPOSES: [&str; 6] = ["kubeconfig", "ca", "etcd", "sa", "proxy", "apiserver-etcd-client"];

/// The fields that name an object without saying of what kind.
const IMPLIED_KINDS: [(&str, &str); 2] = [("secret", "Secret"), ("customHAProxyConfigTemplateRef", "ConfigMap")];

pub(super) type Places = BTreeSet<usize>;

pub(super) struct Links {
    /// What each object takes along.
    parts: Vec<Vec<usize>>,
    /// What must exist before each object.
    pub(super) before: Vec<Vec<usize>>,
    /// What each object does not work without.
    needs: Vec<Vec<usize>>,
}

/// The class of a Cluster. Any other object has none.
pub(super) fn class_of(object: &Dynamic) -> Option<Key> {
    object.read::<Cluster>()?.class_key().map(|(namespace, name)| Key::new(namespace, name))
}

impl Links {
    pub(super) fn among(objects: &[Dynamic]) -> Self {
        let places = || objects.iter().enumerate();
        let by_uid: HashMap<_, _> = places().map(|(at, it)| (it.uid(), at)).collect();
        let by_name: HashMap<_, _> = places().map(|(at, it)| ((it.kind(), it.namespace(), it.name()), at)).collect();
        let clusters: HashMap<_, _> =
            places().filter(|(_, it)| is_cluster(it)).map(|(at, it)| ((it.namespace(), it.name()), at)).collect();
        let classes: HashMap<_, _> = places().filter(|(_, it)| is_class(it)).map(|(at, it)| (it.key(), at)).collect();

        let none = || vec![Vec::new(); objects.len()];
        let mut links = Self { parts: none(), before: none(), needs: none() };
        for (at, object) in places() {
            let references = object.metadata.owner_references.iter().flatten();
            let owners: Vec<_> = references.filter_map(|owner| by_uid.get(owner.uid.as_str()).copied()).collect();
            let cluster = implied_clusters(object).find_map(|name| clusters.get(&(object.namespace(), name)).copied());
            let class = class_of(object).and_then(|class| classes.get(&class).copied());

            let holders = if is_binding(object) {
                // Its sets own it, but it is a record of one Cluster.
                links.needs[at].extend(&owners);
                Vec::from_iter(cluster)
            } else if is_cluster(object) {
                Vec::new()
            } else if owners.is_empty() && !is_pausable(object) {
                Vec::from_iter(cluster)
            } else {
                owners.clone()
            };
            holders.iter().for_each(|&holder| links.parts[holder].push(at));
            links.before[at] = holders.into_iter().chain(owners).chain(class).collect();

            let mut named = Vec::new();
            find_references("spec", &object.body["spec"], &mut named);
            let named = named.into_iter().filter_map(|(kind, name)| by_name.get(&(kind, object.namespace(), name)));
            links.needs[at].extend(named.copied().filter(|&it| !is_cluster(&objects[it])).chain(class));
        }
        links
    }

    pub(super) fn with_parts(&self, start: impl IntoIterator<Item = usize>) -> Places {
        reach(start, &[&self.parts])
    }

    pub(super) fn with_parts_and_needs(&self, start: impl IntoIterator<Item = usize>) -> Places {
        reach(start, &[&self.parts, &self.needs])
    }
}

fn reach(start: impl IntoIterator<Item = usize>, edges: &[&Vec<Vec<usize>>]) -> Places {
    let (mut reached, mut next) = (Places::new(), Vec::from_iter(start));
    while let Some(at) = next.pop() {
        if reached.insert(at) {
            next.extend(edges.iter().flat_map(|edges| &edges[at]));
        }
    }
    reached
}

/// The names of Clusters that the object may belong to without an owner reference.
fn implied_clusters(object: &Dynamic) -> impl Iterator<Item = &str> {
    let purposes = SECRET_PURPOSES.iter().filter(|_| object.kind() == "Secret");
    let by_name = purposes.filter_map(|purpose| object.name().strip_suffix(purpose)?.strip_suffix('-'));
    let bound = is_binding(object).then(|| object.cluster_name().unwrap_or(object.name()));
    bound.into_iter().chain(object.label(label::CLUSTER_NAME)).chain(by_name)
}

/// The kind and name of everything that looks like a reference, in a field and below it.
fn find_references<'a>(field: &str, value: &'a Value, found: &mut Vec<(&'a str, &'a str)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| find_references(field, item, found)),
        Value::Object(fields) => {
            found.extend(kind_named_by(field, value).zip(value["name"].as_str()));
            fields.iter().for_each(|(field, value)| find_references(field, value, found));
        }
        _ => {}
    }
}

/// The kind of object that the value of a field refers to, if it is a reference.
pub(super) fn kind_named_by<'a>(field: &str, value: &'a Value) -> Option<&'a str> {
    value["kind"].as_str().or(IMPLIED_KINDS.iter().find(|(name, _)| *name == field).map(|(_, kind)| *kind))
}
