//! What a set of Machines says about their owner. Every owner reports it in the same words.

use std::collections::BTreeMap;

use crate::api::condition::{Condition, Conditions, Status, Summary, name_some, types};
use crate::api::core::{Machine, StatusVersion};
use crate::api::keys::label;
use crate::api::version::Version;
use crate::object::Object;

const BLOCKED: &str = " is blocked: ";

/// Machines, deleting ones included.
pub(crate) struct MachineSummary<'a>(Vec<&'a Machine>);

impl<'a> MachineSummary<'a> {
    pub(crate) fn of(machines: impl IntoIterator<Item = &'a Machine>) -> Self {
        Self(machines.into_iter().collect())
    }

    pub(crate) fn replicas(&self) -> i32 {
        self.count(|_| true)
    }

    pub(crate) fn ready(&self) -> i32 {
        self.count(|conditions| conditions.is_true(types::READY))
    }

    pub(crate) fn available(&self) -> i32 {
        self.count(|conditions| conditions.is_true(types::AVAILABLE))
    }

    pub(crate) fn up_to_date(&self) -> i32 {
        self.count(|conditions| conditions.is_true(types::UP_TO_DATE))
    }

    fn count(&self, counts: impl Fn(&Conditions) -> bool) -> i32 {
        self.0.iter().filter(|machine| counts(&machine.status.conditions)).count().try_into().unwrap_or(i32::MAX)
    }

    /// By the kubelet's word where there is one.
    pub(crate) fn versions(&self) -> Vec<StatusVersion> {
        let version_of = |machine: &&'a Machine| {
            let running = machine.status.node_info.as_ref().map(|info| &info.kubelet_version);
            Some((running.filter(|version| !version.is_empty()).or(machine.spec.version.as_ref())?, 1))
        };
        count_versions(self.0.iter().filter_map(version_of))
    }

    /// `obstacle` says what keeps the owner from creating a Machine.
    pub(crate) fn scaling_up(&self, desired: i32, obstacle: Option<&str>) -> Condition {
        if self.replicas() >= desired {
            return Condition::flag(types::SCALING_UP, false);
        }
        let goal = format!("Scaling up from {} to {desired} replicas", self.replicas());
        Condition::flag(types::SCALING_UP, true).because(blocked(goal, obstacle))
    }

    pub(crate) fn scaling_down(&self, desired: i32, obstacle: Option<&str>) -> Condition {
        if self.replicas() <= desired {
            return Condition::flag(types::SCALING_DOWN, false);
        }
        let goal = format!("Scaling down from {} to {desired} replicas", self.replicas());
        Condition::flag(types::SCALING_DOWN, true).because(blocked(goal, obstacle) + &self.deletion_steps())
    }

    /// The obstacle that went into one of the two conditions above.
    pub(crate) fn obstacle_in(scaling: &Condition) -> Option<&str> {
        scaling.message.split_once(BLOCKED).map(|(_, obstacle)| obstacle)
    }

    /// For the owner's `Deleting` message: which Machines are left, and what each waits for.
    pub(crate) fn awaited(&self) -> String {
        let names = name_some("Machine", self.0.iter().map(|machine| machine.name()));
        format!("Waiting for {names} to be deleted{}", self.deletion_steps())
    }

    fn deletion_steps(&self) -> String {
        let deleting = self.only(|machine| machine.status.conditions.is_true(types::DELETING));
        let steps = deleting.summarise(types::DELETING, Status::False).raise(types::DELETING).message;
        if steps.is_empty() { steps } else { format!("\n{steps}") }
    }

    pub(crate) fn machines_ready(&self, type_: &str) -> Condition {
        self.aggregate(type_, types::READY)
    }

    pub(crate) fn machines_up_to_date(&self, type_: &str) -> Condition {
        // A new Machine of an owner that judges it is about to get the condition.
        let is_judged = |machine: &Machine| {
            [label::DEPLOYMENT_NAME, label::CONTROL_PLANE_NAME, label::POOL_NAME]
                .iter()
                .any(|key| machine.label(key).is_some())
        };
        self.only(|machine| machine.status.conditions.get(types::UP_TO_DATE).is_some() || !is_judged(machine))
            .aggregate(type_, types::UP_TO_DATE)
    }

    pub(crate) fn rolling_out(&self) -> Condition {
        let outdated = self.only(|machine| machine.status.conditions.is_false(types::UP_TO_DATE));
        outdated.summarise(types::UP_TO_DATE, Status::True).raise(types::ROLLING_OUT)
    }

    pub(crate) fn remediating(&self) -> Condition {
        let unhealthy = self.only(|machine| {
            let conditions = &machine.status.conditions;
            conditions.is_false(types::HEALTH_CHECK_SUCCEEDED) && conditions.is_false(types::OWNER_REMEDIATED)
        });
        unhealthy.summarise(types::OWNER_REMEDIATED, Status::True).raise("Remediating")
    }

    fn only(&self, keep: impl Fn(&Machine) -> bool) -> Self {
        Self::of(self.0.iter().copied().filter(|machine| keep(machine)))
    }

    fn aggregate(&self, type_: &str, source: &str) -> Condition {
        if self.0.is_empty() {
            return Condition::yes(type_, "NoReplicas");
        }
        self.summarise(source, Status::True).affirm(type_, source)
    }

    fn summarise(&self, source: &str, good: Status) -> Summary {
        let machines = self.0.iter().map(|machine| (machine.name(), &machine.status.conditions));
        Summary::default().across("Machine", machines, source, good)
    }
}

/// Adds up the machines of each version, oldest version first.
pub(crate) fn count_versions<'a>(machines: impl IntoIterator<Item = (&'a String, i32)>) -> Vec<StatusVersion> {
    let mut counts = BTreeMap::<_, i32>::new();
    for (version, count) in machines.into_iter().filter(|(version, _)| !version.is_empty()) {
        let sum = counts.entry((version.parse::<Version>().ok(), version)).or_default();
        *sum = sum.saturating_add(count);
    }
    let entry =
        |((_, version), count): ((_, &String), _)| StatusVersion { version: version.clone(), replicas: Some(count) };
    counts.into_iter().map(entry).collect()
}

fn blocked(goal: String, obstacle: Option<&str>) -> String {
    match obstacle {
        Some(obstacle) => format!("{goal}{BLOCKED}{obstacle}"),
        None => goal,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(name: &str, version: &str, conditions: impl IntoIterator<Item = Condition>) -> Machine {
        let mut machine = Machine::default();
        machine.metadata.name = Some(name.to_owned());
        machine.spec.version = Some(version.to_owned());
        machine.status.conditions.extend(conditions);
        machine
    }

    #[test]
    fn versions_are_counted_in_numeric_order() {
        let machines = ["v1.10.0", "v1.9.0", "v1.10.0"].map(|version| machine("a", version, []));
        let versions: Vec<_> =
            MachineSummary::of(&machines).versions().into_iter().map(|it| (it.version, it.replicas)).collect();
        assert_eq!(versions, [("v1.9.0".to_owned(), Some(1)), ("v1.10.0".to_owned(), Some(2))]);
    }

    #[test]
    fn an_owner_says_what_its_deleting_machines_wait_for() {
        let draining = Condition::yes(types::DELETING, "DrainingNode").because("Pod default/db is held");
        let machines = [machine("a", "v1.34.0", [draining]), machine("b", "v1.34.0", [])];
        assert_eq!(
            MachineSummary::of(&machines).scaling_down(1, None).message,
            "Scaling down from 2 to 1 replicas\n* Machine a: Pod default/db is held"
        );
    }

    #[test]
    fn no_machines_are_ready_machines() {
        let ready = MachineSummary::of([]).machines_ready("MachinesReady");
        assert_eq!((ready.status, ready.reason.as_str()), (Status::True, "NoReplicas"));
    }
}
