//! The labels, annotations and taints that a Node has from its Machine.

use k8s_openapi::api::core::v1::{Node, Taint};

use super::super::revision;
use super::observe::Observed;
use crate::api::common::StringMap;
use crate::api::core::{Machine, MachineTaint, MachineTaintPropagation};
use crate::api::keys::{annotation, taint};
use crate::controllers::settings::Patterns;
use crate::object::Object;

// What we copied, so that we remove nothing that others set.
const COPIED_LABELS: &str = "cluster.x-k8s.io/labels-from-machine";
const COPIED_ANNOTATIONS: &str = "cluster.x-k8s.io/annotations-from-machine";
const COPIED_TAINTS: &str = "cluster.x-k8s.io/taints-from-machine";

const MANAGED_DOMAIN: &str = "node.cluster.x-k8s.io";

/// The keys that reach the Node besides those of the domains that Cluster API manages.
#[derive(Default)]
pub(in crate::controllers::core) struct AdditionalKeys {
    pub(in crate::controllers::core) labels: Patterns,
    pub(in crate::controllers::core) annotations: Patterns,
}

/// The Node as it should be.
pub(super) fn synced(node: &Node, machine: &Machine, seen: &Observed, additional: &AdditionalKeys) -> Node {
    let mut node = node.clone();
    sync_taints(&mut node, machine, seen);

    let mut labels = only(machine.labels(), &additional.labels, |domain| {
        domain == "node-role.kubernetes.io"
            || is_within(domain, "node-restriction.kubernetes.io")
            || is_within(domain, MANAGED_DOMAIN)
    });
    if seen.infrastructure.found().is_some_and(|infrastructure| infrastructure.is_interruptible()) {
        labels.insert("cluster.x-k8s.io/interruptible".into(), String::new());
    }
    let annotations = only(machine.annotations(), &additional.annotations, |domain| is_within(domain, MANAGED_DOMAIN));
    let [earlier_labels, earlier_annotations] =
        [COPIED_LABELS, COPIED_ANNOTATIONS].map(|record| node.annotation(record).unwrap_or_default().to_owned());
    let labels = crate::contract::replace_keys(node.metadata.labels.get_or_insert_default(), &earlier_labels, &labels);
    let annotations = crate::contract::replace_keys(
        node.metadata.annotations.get_or_insert_default(),
        &earlier_annotations,
        &annotations,
    );
    node.set_annotation(COPIED_LABELS, labels);
    node.set_annotation(COPIED_ANNOTATIONS, annotations);
    node.metadata.labels.take_if(|labels| labels.is_empty());

    let owner = machine.controller();
    for (key, value) in [
        (annotation::CLUSTER_NAME, Some(&machine.spec.cluster_name)),
        (annotation::CLUSTER_NAMESPACE, machine.metadata.namespace.as_ref()),
        ("cluster.x-k8s.io/machine", machine.metadata.name.as_ref()),
        (annotation::OWNER_KIND, owner.map(|owner| &owner.kind)),
        (annotation::OWNER_NAME, owner.map(|owner| &owner.name)),
    ] {
        match value {
            Some(value) => node.set_annotation(key, value),
            None => node.remove_annotation(key),
        }
    }
    node
}

fn only(map: &StringMap, additional: &Patterns, wanted: impl Fn(&str) -> bool) -> StringMap {
    let mut map = map.clone();
    map.retain(|key, _| additional.matches(key) || wanted(key.split('/').next().unwrap_or_default()));
    map
}

fn is_within(domain: &str, parent: &str) -> bool {
    domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn sync_taints(node: &mut Node, machine: &Machine, seen: &Observed) {
    let identity = |taint: &Taint| format!("{}:{}", taint.key, taint.effect);
    let with_propagation =
        |propagation| machine.spec.taints.iter().filter(move |it| it.propagation == propagation).map(as_node_taint);
    let recorded = node.annotation(COPIED_TAINTS).map(str::to_owned);

    let mut wanted: Vec<Taint> = with_propagation(MachineTaintPropagation::Always).collect();
    let mut record: Vec<String> = wanted.iter().map(identity).collect();
    record.sort();
    node.set_annotation(COPIED_TAINTS, record.join(","));
    // The record is written even when empty, so its absence means that this is the first sync.
    if recorded.is_none() {
        wanted.extend(with_propagation(MachineTaintPropagation::OnInitialization));
    }
    if seen.deployment.as_ref().is_some_and(|(set, deployment)| revision::is_superseded(set, deployment)) {
        wanted.push(Taint {
            key: taint::OUTDATED_REVISION.into(),
            effect: "PreferNoSchedule".into(),
            ..Default::default()
        });
    }

    // A taint that has changed to `OnInitialization` is no longer ours to remove.
    let kept: Vec<String> =
        with_propagation(MachineTaintPropagation::OnInitialization).map(|it| identity(&it)).collect();
    let was_ours = |it: &Taint| {
        [taint::UNINITIALIZED, taint::OUTDATED_REVISION].contains(&it.key.as_str())
            || recorded
                .iter()
                .flat_map(|list| list.split(','))
                .any(|old| old == identity(it) && !kept.contains(&identity(it)))
    };
    let spec = node.spec.get_or_insert_default();
    let taints = spec.taints.get_or_insert_default();
    taints.retain(|it| !was_ours(it) || wanted.iter().any(|new| identity(new) == identity(it)));
    for new in wanted {
        match taints.iter_mut().find(|it| identity(it) == identity(&new)) {
            Some(present) => present.value = new.value,
            None => taints.push(new),
        }
    }
    spec.taints.take_if(|taints| taints.is_empty());
}

fn as_node_taint(taint: &MachineTaint) -> Taint {
    Taint { key: taint.key.clone(), effect: taint.effect.to_string(), value: taint.value.clone(), time_added: None }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn sync(node: &Node, machine: Value) -> Node {
        let machine = serde_json::from_value(machine).unwrap();
        let once = synced(node, &machine, &Observed::example(), &AdditionalKeys::default());
        assert_eq!(
            synced(&once, &machine, &Observed::example(), &AdditionalKeys::default()),
            once,
            "a second sync changes nothing"
        );
        once
    }

    #[test]
    fn only_labels_of_the_managed_domains_are_copied_and_later_removed() {
        let node =
            serde_json::from_value(json!({"metadata": {"labels": {"node-role.kubernetes.io/theirs": ""}}})).unwrap();
        let labels = json!({
            "node-role.kubernetes.io/worker": "", "team.node.cluster.x-k8s.io/a": "1",
            "sub.node-role.kubernetes.io/no": "", "xnode.cluster.x-k8s.io/no": "", "no": "",
        });

        let labelled = sync(&node, json!({"metadata": {"labels": labels}}));
        let keys: Vec<_> = labelled.labels().keys().collect();
        assert_eq!(
            keys,
            ["node-role.kubernetes.io/theirs", "node-role.kubernetes.io/worker", "team.node.cluster.x-k8s.io/a"]
        );
        assert_eq!(sync(&labelled, json!({})).labels(), node.labels());
    }

    #[test]
    fn an_initial_taint_is_set_once_and_a_lasting_one_follows_the_machine() {
        let keys = |node: &Node| {
            node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).map(|it| it.key.clone()).collect::<Vec<_>>()
        };
        let taint = |key, propagation| json!({"key": key, "effect": "NoSchedule", "propagation": propagation});
        let machine = json!({"spec": {"taints": [taint("lasting", "Always"), taint("initial", "OnInitialization")]}});
        let joined =
            json!({"metadata": {}, "spec": {"taints": [{"key": taint::UNINITIALIZED, "effect": "NoSchedule"}]}});

        let mut node = sync(&serde_json::from_value(joined).unwrap(), machine.clone());
        assert_eq!(keys(&node), ["lasting", "initial"]);
        assert_eq!(keys(&sync(&node, json!({}))), ["initial"]);
        node.spec = None;
        assert_eq!(keys(&sync(&node, machine)), ["lasting"]);
    }
}
