//! Conditions, and the two ways of folding several into one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

/// The condition types that more than one module uses.
pub(crate) mod types {
    pub(crate) const AVAILABLE: &str = "Available";
    pub(crate) const READY: &str = "Ready";
    pub(crate) const DELETING: &str = "Deleting";
    pub(crate) const PAUSED: &str = "Paused";
    pub(crate) const UP_TO_DATE: &str = "UpToDate";
    pub(crate) const UPDATING: &str = "Updating";
    pub(crate) const ROLLING_OUT: &str = "RollingOut";
    pub(crate) const SCALING_UP: &str = "ScalingUp";
    pub(crate) const SCALING_DOWN: &str = "ScalingDown";
    pub(crate) const BOOTSTRAP_CONFIG_READY: &str = "BootstrapConfigReady";
    pub(crate) const CERTIFICATES_AVAILABLE: &str = "CertificatesAvailable";
    pub(crate) const INFRASTRUCTURE_READY: &str = "InfrastructureReady";
    pub(crate) const CONTROL_PLANE_INITIALIZED: &str = "ControlPlaneInitialized";
    pub(crate) const VARIABLES_READY: &str = "VariablesReady";
    pub(crate) const INITIALIZED: &str = "Initialized";
    pub(crate) const TOPOLOGY_RECONCILED: &str = "TopologyReconciled";
    pub(crate) const NODE_READY: &str = "NodeReady";
    pub(crate) const NODE_HEALTHY: &str = "NodeHealthy";
    pub(crate) const HEALTH_CHECK_SUCCEEDED: &str = "HealthCheckSucceeded";
    pub(crate) const OWNER_REMEDIATED: &str = "OwnerRemediated";
    pub(crate) const DISCOVERED: &str = "Discovered";
    pub(crate) const BOOTSTRAP_COMPLETED: &str = "BootstrapCompleted";
    pub(crate) const CONTAINER_PROVISIONED: &str = "ContainerProvisioned";
    /// An infra machine has this if its host no longer exists. One that is merely stopped may be started again.
    pub(crate) const GONE: &str = "Gone";
}

/// The reasons that one module writes and another reads.
pub(crate) mod reason {
    /// A reason of `TopologyReconciled`: something is wrong, and not merely under way.
    pub(crate) const RECONCILE_FAILED: &str = "ReconcileFailed";
    /// The reason of the condition that an object has while a controller's passes over it keep failing.
    pub(crate) const RECONCILE_ERROR: &str = "ReconcileError";
    /// The reason of any infrastructure condition that stays false until the user acts. Its message says how.
    pub(crate) const FAILED: &str = "Failed";
    pub(crate) const INITIALIZATION_RETRYING: &str = "InitializationRetrying";
    pub(crate) const INITIALIZATION_FAILED: &str = "InitializationFailed";
    pub(crate) const CONTROL_PLANE_LOST: &str = "ControlPlaneLost";
    pub(crate) const IN_PLACE_UPDATE_FAILED: &str = "InPlaceUpdateFailed";
}

/// The reasons of a Machine's `Deleting` condition that others read, in the order in which it goes through them.
pub(crate) mod deletion_step {
    pub(crate) const AWAITING_PRE_DRAIN_HOOK: &str = "WaitingForPreDrainHook";
    pub(crate) const DRAINING: &str = "DrainingNode";
    pub(crate) const AWAITING_VOLUMES: &str = "WaitingForVolumeDetach";
    pub(crate) const AWAITING_PRE_TERMINATE_HOOK: &str = "WaitingForPreTerminateHook";
    pub(crate) const AWAITING_INFRASTRUCTURE: &str = "WaitingForInfrastructureDeletion";
    pub(crate) const AWAITING_BOOTSTRAP: &str = "WaitingForBootstrapDeletion";
    pub(crate) const DELETING_NODE: &str = "DeletingNode";
    pub(crate) const COMPLETED: &str = "DeletionCompleted";
}

/// Well under the schema's limit, so that a message built from messages fits too.
const MAX_MESSAGE_BYTES: usize = 10_000;
const MAX_GROUPS_SHOWN: usize = 3;
const MAX_NAMES_SHOWN: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Status {
    True,
    False,
    #[default]
    Unknown,
}

impl From<bool> for Status {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// The runtime fills in the time and the generation when it writes a condition that lacks them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) type_: String,
    pub(crate) status: Status,
    pub(crate) reason: String,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_transition_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
}

impl Condition {
    pub(crate) fn new(type_: &str, status: Status, reason: &str) -> Self {
        Self { type_: type_.to_owned(), status, reason: reason.to_owned(), ..Self::default() }
    }

    pub(crate) fn yes(type_: &str, reason: &str) -> Self {
        Self::new(type_, Status::True, reason)
    }

    pub(crate) fn no(type_: &str, reason: &str) -> Self {
        Self::new(type_, Status::False, reason)
    }

    pub(crate) fn unknown(type_: &str, reason: &str) -> Self {
        Self::new(type_, Status::Unknown, reason)
    }

    /// A condition whose reason is its type, or `Not` and its type.
    pub(crate) fn flag(type_: &str, holds: bool) -> Self {
        if holds { Self::yes(type_, type_) } else { Self::no(type_, &format!("Not{type_}")) }
    }

    pub(crate) fn because(mut self, message: impl Into<String>) -> Self {
        self.message = crate::render::redact::redact_urls(message.into());
        if self.message.len() > MAX_MESSAGE_BYTES {
            self.message.truncate(self.message.floor_char_boundary(MAX_MESSAGE_BYTES));
            self.message.push_str("...");
        }
        self
    }

    /// The same verdict under another type, for another object.
    pub(crate) fn mirrored_as(&self, type_: &str) -> Self {
        Self::new(type_, self.status, &self.reason).because(&self.message)
    }

    /// When the status last changed. `None` until the condition has been written.
    pub(crate) fn since(&self) -> Option<Timestamp> {
        self.last_transition_time.as_ref().map(|time| time.0)
    }

    /// The message, or the reason where there is none.
    pub(crate) fn explanation(&self) -> &str {
        if self.message.is_empty() { &self.reason } else { &self.message }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Conditions(Vec<Condition>);

impl Conditions {
    pub(crate) fn get(&self, type_: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_)
    }

    pub(crate) fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == Status::True)
    }

    pub(crate) fn is_false(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == Status::False)
    }

    pub(crate) fn reason(&self, type_: &str) -> Option<&str> {
        self.get(type_).map(|condition| condition.reason.as_str())
    }

    /// The conditions that say why a controller keeps failing.
    pub(crate) fn reconcile_errors(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter().filter(|condition| condition.reason == reason::RECONCILE_ERROR)
    }

    /// Adds or replaces a condition. Its transition time moves only if its status does.
    pub(crate) fn set(&mut self, mut condition: Condition) {
        match self.0.iter_mut().find(|old| old.type_ == condition.type_) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.take();
                }
                *old = condition;
            }
            None => self.0.push(condition),
        }
    }

    pub(crate) fn remove(&mut self, type_: &str) {
        self.0.retain(|condition| condition.type_ != type_);
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Condition> {
        self.0.iter()
    }
}

impl Extend<Condition> for Conditions {
    fn extend<I: IntoIterator<Item = Condition>>(&mut self, conditions: I) {
        conditions.into_iter().for_each(|condition| self.set(condition));
    }
}

impl FromIterator<Condition> for Conditions {
    fn from_iter<I: IntoIterator<Item = Condition>>(conditions: I) -> Self {
        let mut all = Self::default();
        all.extend(conditions);
        all
    }
}

/// Ordered so that the worst input decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    #[default]
    Good,
    Unknown,
    Bad,
}

impl Health {
    fn of(condition: Option<&Condition>, good: Status) -> Self {
        match condition.map(|condition| condition.status) {
            None | Some(Status::Unknown) => Self::Unknown,
            Some(status) if status == good => Self::Good,
            Some(_) => Self::Bad,
        }
    }
}

/// Several conditions folded into one: bad if any is, else unknown if any is unknown or missing.
#[derive(Debug, Default)]
pub(crate) struct Summary {
    health: Health,
    lines: Vec<String>,
}

impl Summary {
    /// Counts one condition of one object, which is good while its status is `good`.
    pub(crate) fn with(mut self, conditions: &Conditions, type_: &str, good: Status) -> Self {
        let condition = conditions.get(type_);
        self.add(Health::of(condition, good), type_, explain(condition));
        self
    }

    /// Counts conditions of one object that should all be true.
    pub(crate) fn requiring(self, conditions: &Conditions, types: &[&str]) -> Self {
        types.iter().fold(self, |summary, type_| summary.with(conditions, type_, Status::True))
    }

    /// Counts one condition of many named objects of one kind. Objects that say the same share a line.
    pub(crate) fn across<'a>(
        mut self,
        kind: &str,
        objects: impl IntoIterator<Item = (&'a str, &'a Conditions)>,
        type_: &str,
        good: Status,
    ) -> Self {
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for (name, conditions) in objects {
            let condition = conditions.get(type_);
            let health = Health::of(condition, good);
            if health != Health::Good {
                groups.entry((std::cmp::Reverse(health), explain(condition))).or_default().push(name);
            }
        }
        let hidden: usize = groups.values().skip(MAX_GROUPS_SHOWN).map(Vec::len).sum();
        for ((health, explanation), names) in groups.into_iter().take(MAX_GROUPS_SHOWN) {
            self.add(health.0, &name_some(kind, names), explanation);
        }
        if hidden > 0 {
            self.lines.push(format!("* and {hidden} more"));
        }
        self
    }

    fn add(&mut self, health: Health, subject: &str, explanation: &str) {
        if health == Health::Good {
            return;
        }
        self.health = self.health.max(health);
        let separator = if explanation.starts_with("* ") { "\n  " } else { " " };
        self.lines.push(format!("* {subject}:{separator}{}", explanation.replace('\n', "\n  ")));
    }

    /// True when good, with the reason `word`, `Not<word>` or `<word>Unknown`.
    pub(crate) fn affirm(self, type_: &str, word: &str) -> Condition {
        self.conclude(type_, word, Health::Good)
    }

    /// True when bad, as `RollingOut` is. The type gives the reason.
    pub(crate) fn raise(self, type_: &str) -> Condition {
        self.conclude(type_, type_, Health::Bad)
    }

    fn conclude(self, type_: &str, word: &str, true_when: Health) -> Condition {
        match self.health {
            Health::Unknown => Condition::unknown(type_, &format!("{word}Unknown")),
            health if health == true_when => Condition::yes(type_, word),
            _ => Condition::no(type_, &format!("Not{word}")),
        }
        .because(self.lines.join("\n"))
    }
}

fn explain(condition: Option<&Condition>) -> &str {
    condition.map_or("not reported yet", Condition::explanation)
}

/// `Machine a`, or `Machines a, b, c and 2 more`: the same text for the same names, in any order.
pub(crate) fn name_some(kind: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names: Vec<String> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    names.sort_unstable();
    let plural = if names.len() == 1 { "" } else { "s" };
    let hidden = names.len().saturating_sub(MAX_NAMES_SHOWN);
    names.truncate(MAX_NAMES_SHOWN);
    let more = if hidden > 0 { format!(" and {hidden} more") } else { String::new() };
    format!("{kind}{plural} {}{more}", names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let then = Some(Time(Timestamp::UNIX_EPOCH));
        let mut conditions: Conditions =
            [Condition { last_transition_time: then, ..Condition::no("Ready", "Booting") }].into_iter().collect();

        conditions.set(Condition::no("Ready", "Joining"));
        assert_eq!(conditions.get("Ready").unwrap().since(), Some(Timestamp::UNIX_EPOCH));
        conditions.set(Condition::yes("Ready", "Ready"));
        assert_eq!(conditions.get("Ready").unwrap().since(), None);
    }

    #[test]
    fn the_worst_input_decides_a_summary() {
        let conditions: Conditions =
            [Condition::flag("A", true), Condition::flag("B", false).because("no disk")].into_iter().collect();
        let cases: [(&[&str], _, _); 3] = [
            (&["A"], "Ready", ""),
            (&["A", "C"], "ReadyUnknown", "* C: not reported yet"),
            (&["B", "C"], "NotReady", "* B: no disk\n* C: not reported yet"),
        ];
        for (inputs, reason, message) in cases {
            let ready = Summary::default().requiring(&conditions, inputs).affirm("Ready", "Ready");
            assert_eq!((ready.reason.as_str(), ready.message.as_str()), (reason, message), "{inputs:?}");
        }
    }

    #[test]
    fn objects_that_say_the_same_share_a_line() {
        let says = |message| Conditions::from_iter([Condition::flag("RollingOut", true).because(message)]);
        let (nested, plain) = (says("* Version: old"), says("waiting"));
        let objects = [("e", &plain), ("d", &plain), ("c", &plain), ("b", &plain), ("a", &nested)];

        let rolling = Summary::default().across("Machine", objects, "RollingOut", Status::False).raise("RollingOut");

        assert_eq!(rolling.status, Status::True);
        assert_eq!(rolling.message, "* Machine a:\n  * Version: old\n* Machines b, c, d and 1 more: waiting");
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let message = Condition::flag("Ready", false).because("€".repeat(20_000)).message;
        assert!(message.len() <= MAX_MESSAGE_BYTES + 3 && message.ends_with("€..."));
    }
}
