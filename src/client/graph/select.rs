//! Which objects belong to a graph, which of those leave with it, and in what order.

use std::collections::BTreeSet;

use super::links::{Links, Places, class_of};
use super::marks::{FORCE_MOVE, is_class, is_cluster, is_pausable};
use super::{Graph, Identity, Item, MoveRole};
use crate::api::core::MachineDrainRule;
use crate::object::{Dynamic, Object};

/// Everything that might belong to a graph, and everything that might hold a part of it back.
#[derive(Default)]
pub(super) struct Inventory {
    pub(super) objects: Vec<Dynamic>,
    /// The group and kind of the objects that always move.
    pub(super) always_move: BTreeSet<(String, String)>,
}

impl Inventory {
    pub(super) fn is_root(&self, object: &Dynamic) -> bool {
        is_pausable(object)
            || FORCE_MOVE.iter().any(|label| object.label(label).is_some())
            || self.always_move.contains(&(object.resource.group.clone(), object.kind().to_owned()))
    }

    fn places(&self, wanted: impl Fn(&Dynamic) -> bool) -> Places {
        self.objects.iter().enumerate().filter(|(_, object)| wanted(object)).map(|(at, _)| at).collect()
    }
}

pub(super) fn select(inventory: &Inventory, namespace: &str, chosen: impl Fn(&Dynamic) -> bool) -> Graph {
    let (objects, links) = (&inventory.objects, Links::among(&inventory.objects));
    let roots = inventory.places(|it| it.namespace() == namespace && inventory.is_root(it) && chosen(it));
    if roots.is_empty() {
        return Graph { namespace: namespace.to_owned(), items: Vec::new() };
    }
    let taken = links.with_parts(roots.iter().copied());

    let other_roots = &inventory.places(|it| inventory.is_root(it)) - &taken;
    let classes_in_use: BTreeSet<_> = other_roots.iter().filter_map(|&at| class_of(&objects[at])).collect();
    let held_classes = inventory.places(|it| is_class(it) && classes_in_use.contains(&it.key()));
    let leaving = &taken - &links.with_parts(&other_roots | &held_classes);

    // These apply to Clusters that do not name them.
    let ambient = inventory.places(|it| match it.namespace() {
        "" => inventory.is_root(it),
        other => other == namespace && it.is_a::<MachineDrainRule>(),
    });
    let all = links.with_parts_and_needs(&taken | &ambient);
    assemble(inventory, &links, namespace, all, &leaving)
}

impl Graph {
    /// What is in one namespace or in none, with what that needs.
    pub(crate) fn part_in(&self, namespace: &str) -> Self {
        let inventory = Inventory { objects: self.objects().cloned().collect(), ..Inventory::default() };
        let here = inventory.places(|it| [namespace, ""].contains(&it.namespace()));
        let part = Links::among(&inventory.objects).with_parts_and_needs(here);
        let own = self.root_identities();
        let is_own = |root: &Dynamic| root.namespace() == namespace && own.contains(&Identity::of(root));
        Self::of_objects(part.into_iter().map(|at| inventory.objects[at].clone()).collect(), is_own)
    }

    /// Of objects that were selected before, and saved. Its own are the Clusters, and what `is_own` among the roots.
    pub(crate) fn of_objects(objects: Vec<Dynamic>, is_own: impl Fn(&Dynamic) -> bool) -> Self {
        let inventory = Inventory { objects, ..Inventory::default() };
        let links = Links::among(&inventory.objects);
        let roots = inventory.places(|it| is_cluster(it) || (is_pausable(it) && is_own(it)));
        let shared = &inventory.places(is_pausable) - &links.with_parts(roots.iter().copied());
        let own = &links.with_parts(roots.iter().copied()) - &links.with_parts(shared);
        let namespace = roots.first().map_or("", |&at| inventory.objects[at].namespace());
        assemble(&inventory, &links, namespace, inventory.places(|_| true), &own)
    }
}

fn assemble(inventory: &Inventory, links: &Links, namespace: &str, mut waiting: Places, own: &Places) -> Graph {
    let members = links.with_parts(&inventory.places(is_cluster) & own);
    let item = |at: usize, depth| {
        let object = inventory.objects[at].clone();
        let role = match (own.contains(&at), members.contains(&at)) {
            (true, true) => MoveRole::Part,
            (true, false) => MoveRole::Companion,
            (false, _) => MoveRole::Shared,
        };
        Item { is_root: inventory.is_root(&object), object, role, depth }
    };

    let (mut items, mut depth) = (Vec::new(), 0);
    while let Some(&first) = waiting.first() {
        let is_free = |at: &usize| !links.before[*at].iter().any(|earlier| waiting.contains(earlier));
        let mut layer: Places = waiting.iter().copied().filter(is_free).collect();
        if layer.is_empty() {
            // Objects own each other. A root goes first, and loses its owner.
            layer
                .insert(waiting.iter().copied().find(|&at| inventory.is_root(&inventory.objects[at])).unwrap_or(first));
        }
        waiting = &waiting - &layer;
        items.extend(layer.into_iter().map(|at| item(at, depth)));
        depth += 1;
    }
    items.sort_by_key(|item| (item.depth, item.object.created_at()));
    Graph { namespace: namespace.to_owned(), items }
}
