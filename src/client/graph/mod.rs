//! The objects that make up clusters, in an order in which they can be created.

pub(crate) mod arrival;
mod collect;
mod create;
mod delete;
pub(crate) mod directory;
mod error;
mod kinds;
mod links;
pub(crate) mod machines;
mod marks;
pub(crate) mod objects;
pub(crate) mod pause;
mod rename;
mod saved;
mod select;
mod settled;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(crate) use self::error::Error;
use self::marks::is_cluster;
use super::{ClusterName, Result};
use crate::object::{Dynamic, Object};

/// It has no `Debug`, as it holds Secrets.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    namespace: String,
    /// They are sorted by depth.
    pub(crate) items: Vec<Item>,
}

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) object: Dynamic,
    pub(crate) role: MoveRole,
    /// It moves by itself, and takes along what it owns.
    pub(crate) is_root: bool,
    /// Its owners have a smaller one.
    depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MoveRole {
    /// A Cluster, or a part of one.
    Part,
    /// It leaves with the Clusters but is no part of them, such as a class that no other Cluster uses.
    Companion,
    /// Others may need it where it is, so it is only copied.
    Shared,
}

/// What an object is called in any management API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Identity {
    pub(crate) fn of(object: &Dynamic) -> Self {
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
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Dynamic> {
        self.items.iter().map(|item| &item.object)
    }

    pub(crate) fn clusters(&self) -> impl Iterator<Item = &Dynamic> {
        self.objects().filter(|object| is_cluster(object))
    }

    pub(crate) fn cluster_names(&self) -> Vec<ClusterName> {
        self.clusters().map(ClusterName::of).collect()
    }

    pub(crate) fn has_part(&self, kind: &str, name: &str) -> bool {
        self.items.iter().any(|it| it.role == MoveRole::Part && it.object.kind() == kind && it.object.name() == name)
    }

    /// All but what is shared.
    pub(crate) fn own(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.role != MoveRole::Shared)
    }

    /// The roots that are not shared. The state of a move is kept on them.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Dynamic> {
        self.own().filter(|item| item.is_root).map(|item| &item.object)
    }

    pub(crate) fn root_identities(&self) -> BTreeSet<Identity> {
        self.roots().map(Identity::of).collect()
    }

    /// Nothing depends on an object of its own layer, or of a later one.
    pub(crate) fn layers(&self) -> impl DoubleEndedIterator<Item = &[Item]> {
        self.items.chunk_by(|a, b| a.depth == b.depth)
    }
}

/// What a move pauses objects for.
pub(crate) const MOVE: &str = "move";
