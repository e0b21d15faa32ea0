//! Whether the ClusterResourceSets that select a cluster have reached it.

use super::{Failure, explained};
use crate::api::addons::{ClusterResourceSet, RESOURCES_APPLIED};
use crate::api::condition::{Condition, Status};
use crate::client::view::View;
use crate::object::Object;

const WRONG_SECRET_TYPE: &str = "WrongSecretType";

pub(super) fn awaited(view: &View) -> Option<String> {
    let set = pending(view).next()?;
    Some(explained(format!("{set} to be applied"), complaint(set)))
}

/// What an add-on that has not reached the cluster complains of.
pub(super) fn trouble(view: &View) -> Option<String> {
    pending(view).find_map(|set| Some(format!("{set}: {}", complaint(set)?.explanation())))
}

pub(super) fn failure(view: &View) -> Option<Failure> {
    pending(view).find_map(|set| {
        let complaint = complaint(set).filter(|it| it.reason == WRONG_SECRET_TYPE)?;
        let advice = "A Secret's type cannot change: delete the Secret, and create it again.".to_owned();
        Some(Failure::new(format!("{set} cannot be applied"), &complaint.message, Some(advice)))
    })
}

/// A set's own condition speaks of all its clusters. Only the binding speaks of this one.
fn pending(view: &View) -> impl Iterator<Item = &ClusterResourceSet> {
    view.add_ons.iter().filter(|set| !set.has_paused_annotation()).filter(|set| {
        let verdict = set.status.conditions.get(RESOURCES_APPLIED).map_or("", |verdict| &verdict.message);
        set.spec
            .resources
            .iter()
            .any(|resource| !view.has_applied(set, resource) && !verdict.contains(&format!("{resource} is skipped")))
    })
}

fn complaint(set: &ClusterResourceSet) -> Option<&Condition> {
    let condition = set.status.conditions.get(RESOURCES_APPLIED)?;
    (condition.status == Status::False && condition.observed_generation >= set.metadata.generation).then_some(condition)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::view::fixture::settled;

    #[test]
    fn an_add_on_is_awaited_until_the_binding_has_all_of_it() {
        let resource = |name: &str, applied: bool| json!({"kind": "ConfigMap", "name": name, "applied": applied});
        let set = json!({"metadata": {"name": "cni"}, "spec": {"resources": [{"kind": "ConfigMap", "name": "a"}]}});
        let cases = [
            ("other", resource("a", true), true),
            ("cni", resource("a", false), true),
            ("cni", resource("a", true), false),
            ("cni", resource("dropped", true), true),
        ];
        for (bound, resource, is_awaited) in cases {
            let mut view = settled();
            let bindings = json!([{"clusterResourceSetName": bound, "resources": [resource]}]);
            view.add_ons = vec![serde_json::from_value(set.clone()).unwrap()];
            view.binding = Some(serde_json::from_value(json!({"spec": {"bindings": bindings}})).unwrap());
            assert_eq!(awaited(&view).is_some(), is_awaited, "{bindings}");
        }
    }
}
