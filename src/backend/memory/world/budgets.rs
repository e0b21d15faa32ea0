//! Disruption budgets, and the evictions that they guard.

use http::StatusCode;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{World, pods};
use crate::backend::memory::store::{
    DeleteOptions, Json, Key, Kind, Selector, StatusError, Store, condition, is_finished,
};

/// No controller owns pods here, so a budget expects as many as it selects.
struct Tally {
    expected: u64,
    healthy: u64,
    desired: u64,
}

impl Tally {
    fn of(store: &Store, namespace: &str, budget: &Value) -> Self {
        let selector = selector(budget);
        let selects = |pod: &Value| selector.as_ref().is_some_and(|selector| selector.matches(pod));
        let (mut expected, mut healthy) = (0, 0);
        for (_, pod) in store.list(Kind::Pod, namespace).filter(|(_, pod)| selects(pod)) {
            expected += 1;
            healthy += u64::from(is_healthy(pod));
        }
        let desired = match amount(&budget["spec"]["maxUnavailable"], expected) {
            Some(unavailable) => expected.saturating_sub(unavailable),
            None => amount(&budget["spec"]["minAvailable"], expected).unwrap_or(0),
        };
        Self { expected, healthy, desired }
    }

    fn allowed(&self) -> u64 {
        self.healthy.saturating_sub(self.desired)
    }
}

/// A budget with no selector covers no pod, and one with an empty selector covers all.
fn selector(budget: &Value) -> Option<Selector> {
    Some(&budget["spec"]["selector"]).filter(|selector| selector.is_object()).map(Selector::of)
}

fn is_healthy(pod: &Value) -> bool {
    pod.condition("Ready") == "True" && !pod.is_deleting()
}

/// A number, or a percentage of `total` rounded up.
fn amount(value: &Value, total: u64) -> Option<u64> {
    let percentage = || value.text().strip_suffix('%')?.parse::<u8>().ok();
    value.as_u64().or_else(|| percentage().map(|percent| (total * u64::from(percent)).div_ceil(100)))
}

/// Brings the status of every budget up to date.
pub(super) fn refresh(store: &mut Store) {
    let budgets: Vec<_> =
        store.list(Kind::PodDisruptionBudget, "").map(|(key, it)| (key.clone(), it.clone())).collect();
    for (key, budget) in budgets {
        let tally = Tally::of(store, &key.namespace, &budget);
        let status = json!({
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": tally.expected,
            "currentHealthy": tally.healthy,
            "desiredHealthy": tally.desired,
            "disruptionsAllowed": tally.allowed(),
        });
        store.amend(&key, json!({"status": status}));
    }
}

impl World {
    pub(crate) fn evict(&mut self, key: &Key, options: &DeleteOptions, now: Timestamp) -> Result<(), StatusError> {
        let pod = self.store.find(key)?;
        if !(pod.is_deleting() || is_finished(&pod) || pod["status"]["phase"] == "Pending") {
            self.check_budget(&key.namespace, &pod)?;
        }
        self.store.delete(key, options, now)?;
        if !pod.is_deleting() {
            let target = condition("DisruptionTarget", "True", "EvictionByEvictionAPI", now);
            pods::set_condition(&mut self.store, key, target);
        }
        Ok(())
    }

    /// The refusals are worded as kube-apiserver's, because a drain quotes them.
    fn check_budget(&self, namespace: &str, pod: &Value) -> Result<(), StatusError> {
        let covers = |budget: &Value| selector(budget).is_some_and(|selector| selector.matches(pod));
        let mut covering = self.store.list(Kind::PodDisruptionBudget, namespace).filter(|(_, budget)| covers(budget));
        let Some((key, budget)) = covering.next() else { return Ok(()) };
        if covering.next().is_some() {
            return Err(StatusError::internal(
                "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
            ));
        }
        let tally @ Tally { healthy, desired, .. } = Tally::of(&self.store, namespace, budget);
        let frees_unhealthy = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow" || healthy >= desired;
        if tally.allowed() > 0 || (!is_healthy(pod) && frees_unhealthy) {
            return Ok(());
        }
        let message = "Cannot evict pod as it would violate the pod's disruption budget.";
        let cause =
            format!("The disruption budget {} needs {desired} healthy pods and has {healthy} currently", key.name);
        Err(StatusError::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message)
            .caused_by("DisruptionBudget", cause))
    }
}
