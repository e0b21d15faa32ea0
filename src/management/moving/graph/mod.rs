//! The objects that make up clusters, in an order in which they can be created.

mod collect;
mod links;
mod select;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeSet;

use super::marks::is_cluster;
use crate::management::ClusterName;
use crate::management::clusters::view::Object;

/// It has no `Debug`, as it holds Secrets.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    namespace: String,
    /// By depth.
    pub(super) items: Vec<Item>,
}

#[derive(Clone)]
pub(super) struct Item {
    pub(super) object: Object,
    pub(super) role: Role,
    /// It moves by itself, and takes along what it owns.
    pub(super) is_root: bool,
    /// Its owners have a smaller one.
    depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A Cluster, or a part of one.
    Member,
    /// It leaves with the Clusters but is no part of them, such as a class that no other Cluster uses.
    Companion,
    /// Others may need it where it is, so it is only copied.
    Shared,
}

/// What an object is called in any management API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Identity {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Identity {
    pub(super) fn of(object: &Object) -> Self {
        Self {
            group: object.resource.group.clone(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        }
    }
}

impl Graph {
    /// Owners come before what they own.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.items.iter().map(|item| &item.object)
    }

    pub(super) fn clusters(&self) -> impl Iterator<Item = &Object> {
        self.objects().filter(|object| is_cluster(object))
    }

    pub(super) fn cluster_names(&self) -> Vec<ClusterName> {
        self.clusters().map(|it| ClusterName { namespace: it.namespace().into(), name: it.name().into() }).collect()
    }

    /// All but what is shared.
    pub(super) fn own(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.role != Role::Shared)
    }

    /// The roots that are not shared. The state of a move is kept on them.
    pub(super) fn roots(&self) -> impl Iterator<Item = &Object> {
        self.own().filter(|item| item.is_root).map(|item| &item.object)
    }

    pub(super) fn root_identities(&self) -> BTreeSet<Identity> {
        self.roots().map(Identity::of).collect()
    }

    /// Nothing depends on an object of its own layer, or of a later one.
    pub(super) fn layers(&self) -> impl DoubleEndedIterator<Item = &[Item]> {
        self.items.chunk_by(|a, b| a.depth == b.depth)
    }
}
