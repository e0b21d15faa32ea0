//! The hooks that an object still owes to extensions. They are on record, so that each is delivered at least once.

use std::collections::BTreeSet;

use crate::api::keys::annotation::PENDING_HOOKS;
use crate::object::Object;

pub(crate) fn is_pending(object: &impl Object, hook: &str) -> bool {
    listed(object).any(|listed| listed == hook)
}

pub(crate) fn mark(object: &mut impl Object, hook: &str) {
    let hooks = join(listed(object).chain([hook]));
    object.set_annotation(PENDING_HOOKS, hooks);
}

pub(crate) fn clear(object: &mut impl Object, hook: &str) {
    let hooks = join(listed(object).filter(|&listed| listed != hook));
    if hooks.is_empty() { object.remove_annotation(PENDING_HOOKS) } else { object.set_annotation(PENDING_HOOKS, hooks) }
}

fn listed(object: &impl Object) -> impl Iterator<Item = &str> {
    object.annotation(PENDING_HOOKS).unwrap_or_default().split(',').filter(|hook| !hook.is_empty())
}

fn join<'a>(hooks: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(hooks)).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::core::Cluster;

    #[test]
    fn the_list_is_sorted_has_each_hook_once_and_goes_with_the_last() {
        let mut cluster = Cluster::default();
        ["B", "A", "B"].into_iter().for_each(|hook| mark(&mut cluster, hook));
        assert_eq!(cluster.annotation(PENDING_HOOKS), Some("A,B"));

        clear(&mut cluster, "A");
        assert_eq!(["A", "B"].map(|hook| is_pending(&cluster, hook)), [false, true]);
        clear(&mut cluster, "B");
        assert_eq!(cluster.annotation(PENDING_HOOKS), None);
    }
}
