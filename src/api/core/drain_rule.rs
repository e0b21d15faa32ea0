use crate::api::schema::Column;
use crate::api::selector::LabelSelector;

kind! {
    /// Says how some pods are treated when their Machine is drained. Of the rules that match, the first by name wins.
    struct MachineDrainRule as "machinedrainrules" in CORE { spec: MachineDrainRuleSpec }
    required: &["metadata", "spec"],
    columns: &[Column::text("Behavior", ".spec.drain.behavior"), Column::text("Order", ".spec.drain.order"), Column::AGE],
}

objects! {
    /// Which pods on which machines, and what happens to them.
    struct MachineDrainRuleSpec {
        required {
            /// What happens to the pods.
            drain: MachineDrainRuleDrainConfig,
        }
        optional {
            /// The rule holds on Machines that match any entry. With none, on all in its namespace.
            machines: Vec<MachineDrainRuleMachineSelector> where items(1, 32).atomic(),
            /// The rule holds for pods that match any entry. With none, for all.
            pods: Vec<MachineDrainRulePodSelector> where items(1, 32).atomic(),
        }
    }

    /// What a drain does with a pod.
    struct MachineDrainRuleDrainConfig {
        required {
            /// Drain evicts the pod, Skip ignores it, and WaitCompleted waits for it to finish.
            behavior: MachineDrainRuleDrainBehavior,
        }
        optional {
            /// Pods with a lower order are gone before the next are evicted. The default is 0. Only for Drain.
            order: Option<i32>,
        }
    }

    /// Machines that match both selectors.
    struct MachineDrainRuleMachineSelector where not_empty() {
        optional {
            /// Matches the Machine's labels.
            selector: Option<LabelSelector>,
            /// Matches the labels of its Cluster.
            cluster_selector: Option<LabelSelector>,
        }
    }

    /// Pods that match both selectors.
    struct MachineDrainRulePodSelector where not_empty() {
        optional {
            /// Matches the pod's labels.
            selector: Option<LabelSelector>,
            /// Matches the labels of its namespace.
            namespace_selector: Option<LabelSelector>,
        }
    }
}

choices! {
    /// What a drain does with a pod.
    enum MachineDrainRuleDrainBehavior { Drain, Skip, WaitCompleted }
}
