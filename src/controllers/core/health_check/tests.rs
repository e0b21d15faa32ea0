//! Verdicts and plans, at chosen times.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::health::{MachineHealth, TIME_TO_REPORT, judge};
use super::observe::{NodeState, Observed, Target};
use super::plan::{Remedy, plan};
use crate::api::condition::{Condition, types};
use crate::api::core::{Cluster, Machine, MachineHealthCheck};
use crate::api::keys::{annotation, label};
use crate::object::Object;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn since(second: i64, type_: &str, holds: bool) -> Condition {
    Condition { last_transition_time: Some(Time(at(second))), ..Condition::flag(type_, holds) }
}

/// Fails a Machine whose Node has been silent for `timeout` seconds.
fn check(timeout: i32, more: Value) -> MachineHealthCheck {
    let silent = json!({"type": "Ready", "status": "Unknown", "timeoutSeconds": timeout});
    let mut check = json!({"metadata": {"name": "check"}, "spec": {"checks": {"unhealthyNodeConditions": [silent]}}});
    json_patch::merge(&mut check, &more);
    serde_json::from_value(check).unwrap()
}

fn worker(node: NodeState) -> Target {
    Target { machine: Machine::default(), node }
}

fn ready(status: &str, second: i64) -> NodeState {
    NodeState::Present(vec![NodeCondition {
        type_: "Ready".into(),
        status: status.into(),
        last_transition_time: Some(Time(at(second))),
        ..Default::default()
    }])
}

/// A cluster that has been up, and watched, since second 0.
fn seen(targets: impl IntoIterator<Item = Target>) -> Observed {
    let mut cluster = Cluster::default();
    let milestones = [types::INFRASTRUCTURE_READY, types::CONTROL_PLANE_INITIALIZED];
    cluster.status.conditions.extend(milestones.map(|type_| since(0, type_, true)));
    Observed { cluster, targets: targets.into_iter().collect(), others: Vec::new(), watching_since: at(0) }
}

/// The verdict on the first target, in a word.
fn verdict(check: &MachineHealthCheck, seen: &Observed, now: i64) -> String {
    match judge(&check.spec.checks, &seen.targets[0], seen, at(now)) {
        MachineHealth::Healthy => "healthy".into(),
        MachineHealth::Open(None) => "open".into(),
        MachineHealth::Open(Some(deadline)) => format!("until {}", deadline.as_second()),
        MachineHealth::Unhealthy(condition) => condition.reason,
    }
}

#[test]
fn a_machine_is_judged_by_its_node() {
    let cases = [
        (ready("True", 100), 9000, "healthy"),
        (ready("False", 100), 9000, "healthy"),
        (ready("Unknown", 100), 399, "until 400"),
        (ready("Unknown", 100), 400, "UnhealthyNode"),
        (NodeState::Deleted, 1, "NodeDeleted"),
        (NodeState::NotRegistered, 599, "until 600"),
        (NodeState::NotRegistered, 600, "NodeStartupTimeout"),
        (NodeState::OutOfSight, 9000, "open"),
    ];
    for (node, now, want) in cases {
        assert_eq!(verdict(&check(300, json!({})), &seen([worker(node)]), now), want);
    }
}

#[test]
fn the_startup_clock_runs_from_the_last_thing_that_the_machine_waited_for() {
    let mut seen = seen([worker(NodeState::NotRegistered)]);
    seen.cluster.status.conditions = [since(0, types::INFRASTRUCTURE_READY, true)].into_iter().collect();
    let default = check(300, json!({}));
    assert_eq!(verdict(&default, &seen, 9000), "open", "a worker waits for the control plane");

    seen.targets[0].machine.set_label(label::CONTROL_PLANE, "");
    assert_eq!(verdict(&default, &seen, 1), "until 600");
    seen.cluster.status.conditions.set(since(50, types::CONTROL_PLANE_INITIALIZED, true));
    assert_eq!(verdict(&default, &seen, 51), "until 650");
    seen.targets[0].machine.status.conditions.set(since(70, types::INFRASTRUCTURE_READY, true));
    assert_eq!(verdict(&default, &seen, 71), "until 670");

    let unlimited = check(300, json!({"spec": {"checks": {"nodeStartupTimeoutSeconds": 0}}}));
    assert_eq!(verdict(&unlimited, &seen, 9000), "open");
}

#[test]
fn the_annotation_comes_first_and_a_condition_of_the_machine_before_its_node() {
    let rule = json!({"type": "Sound", "status": "False", "timeoutSeconds": 10});
    let check = check(300, json!({"spec": {"checks": {"unhealthyMachineConditions": [rule]}}}));
    let mut seen = seen([worker(NodeState::Deleted)]);
    seen.targets[0].machine.status.conditions.set(since(100, "Sound", false));
    assert_eq!(verdict(&check, &seen, 110), "UnhealthyMachine");

    seen.cluster.status.conditions.set(since(0, types::INFRASTRUCTURE_READY, false));
    assert_eq!(verdict(&check, &seen, 110), "open");
    seen.targets[0].machine.set_annotation(annotation::REMEDIATE_MACHINE, "");
    assert_eq!(verdict(&check, &seen, 110), "HasRemediateAnnotation");
}

#[test]
fn after_an_outage_kubelets_get_time_to_report_unless_their_host_is_down() {
    let mut seen = Observed { watching_since: at(1000), ..seen([worker(ready("Unknown", 400))]) };
    assert_eq!(verdict(&check(300, json!({})), &seen, 1000), "until 1300");
    assert_eq!(verdict(&check(0, json!({})), &seen, 1000), "until 1040");

    seen.targets[0].machine.status.conditions.set(since(400, types::INFRASTRUCTURE_READY, false));
    assert_eq!(verdict(&check(0, json!({})), &seen, 1000), "UnhealthyNode");
}

#[test]
fn after_a_reboot_a_kubelet_may_say_that_it_is_not_ready_and_a_host_may_start_late() {
    let rule = json!({"type": "Ready", "status": "False", "timeoutSeconds": 1});
    let strict = check(0, json!({"spec": {"checks": {"unhealthyNodeConditions": [rule]}}}));
    assert_eq!(verdict(&strict, &seen([worker(ready("False", 5))]), 6), "UnhealthyNode", "no gap, so no reboot");

    let mut seen = Observed { watching_since: at(1000), ..seen([worker(ready("False", 1005))]) };
    assert_eq!(verdict(&strict, &seen, 1006), "until 1040");

    seen.targets[0].machine.status.conditions.set(since(400, types::INFRASTRUCTURE_READY, false));
    seen.cluster.status.conditions.remove(types::INFRASTRUCTURE_READY);
    seen.cluster.status.conditions.set(since(990, types::INFRASTRUCTURE_READY, true));
    assert_eq!(verdict(&strict, &seen, 1006), "until 1040");
    assert_eq!(verdict(&strict, &seen, 1040), "UnhealthyNode");
}

#[test]
fn starting_machines_use_up_the_limit() {
    let check = check(0, json!({"spec": {"remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": 1}}}}));
    let remedies = |other| {
        let plan = plan(&check, &seen([worker(NodeState::Deleted), worker(other)]), at(100));
        (plan.steps.iter().map(|step| step.remedy).collect::<Vec<_>>(), plan.healthy, plan.next_deadline)
    };
    assert_eq!(remedies(ready("True", 0)), (vec![Remedy::Needed, Remedy::Unneeded], 1, None));
    assert_eq!(remedies(NodeState::NotRegistered), (vec![Remedy::Withheld, Remedy::Undecided], 0, Some(at(600))));
}

#[test]
fn two_checks_that_disagree_write_the_same_condition() {
    let strict = check(0, json!({"metadata": {"name": "strict"}}));
    let lax = check(0, json!({"metadata": {"name": "lax"}, "spec": {"checks": {"unhealthyNodeConditions": []}}}));
    let step = |check: &MachineHealthCheck, other: &MachineHealthCheck| {
        let seen = Observed { others: vec![other.clone()], ..seen([worker(ready("Unknown", 100))]) };
        plan(check, &seen, at(200)).steps.remove(0)
    };

    let (by_strict, by_lax) = (step(&strict, &lax), step(&lax, &strict));

    assert_eq!((by_strict.remedy, by_lax.remedy), (Remedy::Needed, Remedy::Unneeded));
    assert_eq!(by_strict.condition, by_lax.condition);
    assert_eq!(by_lax.condition.unwrap().reason, "UnhealthyNode");
}

proptest! {
    #[test]
    fn no_outage_is_long_enough_to_condemn_a_machine(
        timeout in 0..1000,
        outage in 0..1_000_000_i64,
        silent_after in prop::collection::vec(0..1_000_000_i64, 1..6),
        back_for in 0..TIME_TO_REPORT.as_secs(),
    ) {
        let silent = silent_after.into_iter().map(|second| worker(ready("Unknown", second.min(outage))));
        let seen = Observed { watching_since: at(outage), ..seen(silent.chain([worker(NodeState::NotRegistered)])) };

        let plan = plan(&check(timeout, json!({})), &seen, at(outage + back_for));

        prop_assert!(plan.steps.iter().all(|step| step.remedy == Remedy::Undecided && step.condition.is_none()));
        prop_assert!(plan.next_deadline > Some(at(outage + back_for)));
    }
}
