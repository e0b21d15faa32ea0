//! What a drain does with each pod of a Node.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};

use crate::api::common::StringMap;
use crate::api::core::{Cluster, Machine, MachineDrainRule, MachineDrainRuleDrainBehavior as Behavior};
use crate::api::selector::{self, LabelSelector};
use crate::object::Object;
use crate::runtime::Result;
use crate::workload::Workload;
use crate::workload::nodes::is_unreachable;

const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Treatment {
    Skip,
    AwaitCompletion,
    Evict { order: i32 },
}

/// The pods of one Node, and all that decides their fate.
#[derive(Default)]
pub(super) struct Residents {
    pub(super) pods: Vec<Pod>,
    /// No kubelet is there to confirm that a pod has stopped.
    pub(super) node_is_unreachable: bool,
    /// The drain rules that apply to the Machine, sorted by name.
    rules: Vec<MachineDrainRule>,
    daemon_sets: Vec<DaemonSet>,
    namespaces: Vec<Namespace>,
}

pub(super) fn rules_for(
    machine: &Machine,
    cluster: Option<&Cluster>,
    mut rules: Vec<MachineDrainRule>,
) -> Vec<MachineDrainRule> {
    let cluster_labels = cluster.map(|cluster| cluster.labels().clone()).unwrap_or_default();
    rules.retain(|rule| {
        any_or_none(&rule.spec.machines, |entry| {
            allows(&entry.selector, machine.labels()) && allows(&entry.cluster_selector, &cluster_labels)
        })
    });
    rules
}

impl Residents {
    pub(super) async fn of(node: &Node, rules: Vec<MachineDrainRule>, workload: &Workload) -> Result<Self> {
        let pods = workload.pods_on(node.name()).await?;
        let has_daemons = pods.iter().any(|pod| pod.owner::<DaemonSet>().is_some());
        let daemon_sets = if has_daemons { workload.fetch_all().await? } else { Vec::new() };
        let namespaces = if rules.is_empty() { Vec::new() } else { workload.fetch_all().await? };
        Ok(Self { pods, node_is_unreachable: is_unreachable(node), rules, daemon_sets, namespaces })
    }

    pub(super) fn treatment(&self, pod: &Pod, now: Timestamp) -> Treatment {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let finished = matches!(phase, Some("Succeeded" | "Failed"));
        let abandoned = self.node_is_unreachable
            && pod.deleted_at().is_some_and(|deleted| now.duration_since(deleted) > SignedDuration::from_secs(1));
        if abandoned || pod.annotation(MIRROR_ANNOTATION).is_some() || (!finished && self.would_come_back(pod)) {
            return Treatment::Skip;
        }
        let (behavior, order) = match pod.label(DRAIN_LABEL).and_then(labelled_behavior) {
            Some(behavior) => (behavior, None),
            None => self
                .rule_for(pod)
                .map_or((Behavior::Drain, None), |rule| (rule.spec.drain.behavior, rule.spec.drain.order)),
        };
        match behavior {
            Behavior::Drain => Treatment::Evict { order: order.unwrap_or(0) },
            Behavior::WaitCompleted if !finished => Treatment::AwaitCompletion,
            Behavior::WaitCompleted | Behavior::Skip => Treatment::Skip,
        }
    }

    /// The pods that must leave, grouped by order. A wave's turn comes when those before it have left the Node.
    pub(super) fn waves(&self, now: Timestamp) -> impl Iterator<Item = Vec<(&Pod, Treatment)>> {
        let mut waves = BTreeMap::<_, Vec<_>>::new();
        for pod in &self.pods {
            let treatment = self.treatment(pod, now);
            let order = match treatment {
                Treatment::Skip => continue,
                Treatment::AwaitCompletion => 0,
                Treatment::Evict { order } => order,
            };
            waves.entry(order).or_default().push((pod, treatment));
        }
        waves.into_values()
    }

    fn would_come_back(&self, pod: &Pod) -> bool {
        let Some(owner) = pod.owner::<DaemonSet>() else { return false };
        self.daemon_sets.iter().any(|set| set.name() == owner.name && set.metadata.namespace == pod.metadata.namespace)
    }

    fn rule_for(&self, pod: &Pod) -> Option<&MachineDrainRule> {
        let namespace = self.namespaces.iter().find(|namespace| namespace.metadata.name == pod.metadata.namespace);
        let namespace_labels = namespace.map(|namespace| namespace.labels().clone()).unwrap_or_default();
        self.rules.iter().find(|rule| {
            any_or_none(&rule.spec.pods, |entry| {
                allows(&entry.selector, pod.labels()) && allows(&entry.namespace_selector, &namespace_labels)
            })
        })
    }
}

/// The label may be spelt as its documentation has it, or as a MachineDrainRule does.
fn labelled_behavior(value: &str) -> Option<Behavior> {
    if value.eq_ignore_ascii_case("Skip") {
        return Some(Behavior::Skip);
    }
    value.replacen('-', "", 1).eq_ignore_ascii_case("WaitCompleted").then_some(Behavior::WaitCompleted)
}

fn any_or_none<T>(entries: &[T], matches: impl Fn(&T) -> bool) -> bool {
    entries.is_empty() || entries.iter().any(matches)
}

fn allows(wanted: &Option<LabelSelector>, labels: &StringMap) -> bool {
    wanted.as_ref().is_none_or(|wanted| selector::matches(wanted, labels))
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_000, 0);

    fn parse<T: DeserializeOwned>(value: Value) -> T {
        serde_json::from_value(value).unwrap()
    }

    fn pod(mut metadata: Value, phase: &str) -> Pod {
        json_patch::merge(&mut metadata, &json!({"namespace": "apps"}));
        parse(json!({"metadata": metadata, "status": {"phase": phase}}))
    }

    fn rule(app: &str, drain: Value) -> MachineDrainRule {
        parse(json!({"spec": {"drain": drain, "pods": [{"selector": {"matchLabels": {"app": app}}}]}}))
    }

    #[test]
    fn the_first_matching_reason_decides_a_pod_s_fate() {
        let of_daemon_set = |name| json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": ""}]});
        let infra_machines = Residents {
            node_is_unreachable: true,
            rules: vec![rule("db", json!({"behavior": "Drain", "order": 5})), rule("db", json!({"behavior": "Skip"}))],
            daemon_sets: vec![parse(json!({"metadata": {"namespace": "apps", "name": "proxy"}}))],
            ..Default::default()
        };
        let cases = [
            (json!({}), "Running", Treatment::Evict { order: 0 }),
            (json!({"deletionTimestamp": "1970-01-01T00:00:00Z"}), "Running", Treatment::Skip),
            (json!({"annotations": {MIRROR_ANNOTATION: ""}}), "Running", Treatment::Skip),
            (of_daemon_set("proxy"), "Running", Treatment::Skip),
            (of_daemon_set("proxy"), "Failed", Treatment::Evict { order: 0 }),
            (of_daemon_set("deleted"), "Running", Treatment::Evict { order: 0 }),
            (json!({"labels": {"app": "db"}}), "Running", Treatment::Evict { order: 5 }),
            (json!({"labels": {"app": "db", DRAIN_LABEL: "Skip"}}), "Running", Treatment::Skip),
            (json!({"labels": {DRAIN_LABEL: "wait-completed"}}), "Running", Treatment::AwaitCompletion),
            (json!({"labels": {DRAIN_LABEL: "wait-completed"}}), "Succeeded", Treatment::Skip),
            (json!({"labels": {DRAIN_LABEL: "WaitCompleted"}}), "Running", Treatment::AwaitCompletion),
            (json!({"labels": {DRAIN_LABEL: "waitcompleted"}}), "Running", Treatment::AwaitCompletion),
            (json!({"labels": {DRAIN_LABEL: "Wait-Completed"}}), "Running", Treatment::AwaitCompletion),
            (json!({"labels": {"app": "db", DRAIN_LABEL: "Drain"}}), "Running", Treatment::Evict { order: 5 }),
        ];
        for (metadata, phase, want) in cases {
            assert_eq!(infra_machines.treatment(&pod(metadata.clone(), phase), NOW), want, "{metadata} {phase}");
        }
    }

    #[test]
    fn a_later_order_waits_until_the_earlier_has_left() {
        let app = |name| pod(json!({"name": name, "labels": {"app": name}}), "Running");
        let rules =
            vec![rule("first", json!({"behavior": "Drain", "order": -1})), rule("stays", json!({"behavior": "Skip"}))];
        let infra_machines = Residents { pods: ["stays", "web", "first"].map(app).into(), rules, ..Default::default() };
        let waves: Vec<Vec<_>> =
            infra_machines.waves(NOW).map(|wave| wave.iter().map(|(pod, _)| pod.name()).collect()).collect();
        assert_eq!(waves, [["first"], ["web"]]);
    }

    #[test]
    fn a_rule_applies_only_where_machine_and_cluster_both_match() {
        let entry =
            json!({"selector": {"matchLabels": {"gpu": "yes"}}, "clusterSelector": {"matchLabels": {"stage": "prod"}}});
        let rules = || vec![parse(json!({"spec": {"machines": [entry]}}))];
        let machine = parse(json!({"metadata": {"labels": {"gpu": "yes"}}}));
        let production = parse(json!({"metadata": {"labels": {"stage": "prod"}}}));
        assert_eq!(rules_for(&machine, Some(&production), rules()).len(), 1);
        assert_eq!(rules_for(&machine, Some(&Cluster::default()), rules()).len(), 0);
        assert_eq!(rules_for(&Machine::default(), Some(&production), rules()).len(), 0);
    }
}
