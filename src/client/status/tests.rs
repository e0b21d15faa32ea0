use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::*;
use crate::client::view::fixture::{CREATED, edit, set_condition, settled};
use crate::object::Dynamic;

type Change = fn(&mut View);

const PLANE: usize = 0;
const WORKER: usize = 1;

fn now() -> Timestamp {
    "2026-01-01T11:00:00Z".parse().unwrap()
}

fn verdict(change: impl FnOnce(&mut View)) -> String {
    let mut view = settled();
    change(&mut view);
    match judge(&view, &Goal::default(), now()) {
        Readiness::Settled => "settled".to_owned(),
        Readiness::Awaiting(awaited) => format!("awaiting {awaited}"),
        Readiness::Failed(failure) => format!("failed: {failure}"),
    }
}

#[track_caller]
fn assert_verdicts(cases: &[(&str, Change, &str)]) {
    for (case, change, start) in cases {
        let verdict = verdict(change);
        assert!(verdict.starts_with(start), "{case}: {verdict}");
    }
}

fn container(view: &mut View, machine: usize) -> &mut Dynamic {
    view.machines[machine].infrastructure.as_mut().unwrap()
}

fn fail_bootstrap(view: &mut View, machine: usize) {
    let failed = Condition::no(types::BOOTSTRAP_COMPLETED, "Failed").because("`false` exited with 1:\nno luck");
    set_condition(container(view, machine), failed);
}

fn lose_worker(view: &mut View) {
    set_condition(container(view, WORKER), Condition::no(types::CONTAINER_PROVISIONED, "NotProvisioned"));
}

fn report(object: &mut impl Object, condition: Condition) {
    set_condition(object, Condition { observed_generation: Some(1), ..condition });
}

fn without_network(view: &mut View) {
    for member in &mut view.machines {
        member
            .machine
            .status
            .conditions
            .extend([types::READY, types::NODE_READY].map(|type_| Condition::no(type_, "NoNetwork")));
    }
}

fn upgrade_workers(view: &mut View) {
    edit(&mut view.deployments[0], json!({"spec": {"template": {"spec": {"version": "v1.34.3"}}}}));
}

fn delete(object: &mut impl Object) {
    object.metadata_mut().deletion_timestamp = Some(Time(now()));
}

#[test]
fn a_change_is_awaited_before_any_condition_shows_it() {
    let rolling = "awaiting MachineDeployment demo-md-0 to roll out";
    assert_verdicts(&[
        ("no change", |_| (), "settled"),
        ("unseen spec", |view| view.deployments[0].metadata_mut().generation = Some(2), "awaiting the daemon"),
        (
            "count",
            |view| edit(&mut view.deployments[0], json!({"spec": {"replicas": 3}})),
            "awaiting MachineDeployment demo-md-0 to scale from 1 to 3",
        ),
        ("version", upgrade_workers, rolling),
        (
            "template",
            |view| {
                edit(
                    &mut view.deployments[0],
                    json!({"spec": {"template": {"spec": {"infrastructureRef": {"name": "new"}}}}}),
                )
            },
            rolling,
        ),
        ("restart", |view| edit(&mut view.deployments[0], json!({"spec": {"rollout": {"after": now()}}})), rolling),
        (
            "past restart",
            |view| edit(&mut view.deployments[0], json!({"spec": {"rollout": {"after": CREATED}}})),
            "settled",
        ),
        (
            "planned restart",
            |view| edit(&mut view.deployments[0], json!({"spec": {"rollout": {"after": "2030-01-01T00:00:00Z"}}})),
            "settled",
        ),
        (
            "no control plane yet",
            |view| view.control_plane = None,
            "awaiting KubeadmControlPlane demo-control-plane to be created",
        ),
        ("not up", |view| view.cluster.metadata.annotations = None, "awaiting the control plane to come up"),
    ]);
}

#[test]
fn nodes_need_to_be_ready_only_where_a_pod_network_is_coming() {
    assert_eq!(verdict(without_network), "awaiting Machine demo-control-plane-c");

    let mut view = settled();
    without_network(&mut view);
    view.cluster.metadata.labels = None;
    assert_eq!(judge(&view, &Goal::default(), now()), Readiness::Settled);
    assert_ne!(judge(&view, &Goal { expects_network: true, only: None }, now()), Readiness::Settled);
}

#[test]
fn what_only_the_user_can_mend_is_a_failure() {
    assert_verdicts(&[
        (
            "failed command",
            |view| fail_bootstrap(view, WORKER),
            "failed: Machine demo-md-0-s-w failed to bootstrap\n  `false` exited with 1:\n  no luck\n",
        ),
        ("lost container", lose_worker, "failed: Machine demo-md-0-s-w is lost"),
        (
            "name held",
            |view| {
                report(
                    view.infrastructure.as_mut().unwrap(),
                    Condition::no("LoadBalancerAvailable", "Failed").because("held"),
                )
            },
            "failed: DockerCluster demo failed\n  held\n",
        ),
        (
            "lost control plane",
            |view| {
                report(
                    view.control_plane.as_mut().unwrap(),
                    Condition::no(types::AVAILABLE, "ControlPlaneLost").because("choices"),
                )
            },
            "failed: the control plane of demo is lost\n  choices",
        ),
        ("deleted", |view| delete(&mut view.cluster), "failed: cluster demo is being deleted"),
    ]);
}

#[test]
fn a_failed_machine_that_is_about_to_be_replaced_is_no_failure() {
    let mends: [(&str, Change); 3] = [
        ("unseen spec", |view| view.deployments[0].metadata_mut().generation = Some(2)),
        ("outdated", upgrade_workers),
        ("deleted", |view| delete(&mut view.machines[WORKER].machine)),
    ];
    for (case, mend) in mends {
        let verdict = verdict(|view| {
            fail_bootstrap(view, WORKER);
            mend(view);
        });
        assert!(verdict.starts_with("awaiting"), "{case}: {verdict}");
    }
    let watched = verdict(|view| {
        lose_worker(view);
        view.machines[WORKER].machine.status.conditions.set(Condition::yes(types::HEALTH_CHECK_SUCCEEDED, "Succeeded"));
    });
    assert_eq!(watched, "awaiting Machine demo-md-0-s-w");
}

#[test]
fn a_failed_first_machine_is_an_attempt_and_not_yet_the_verdict() {
    let mut view = settled();
    fail_bootstrap(&mut view, PLANE);
    assert!(failed_attempts(&view, now()).is_empty());
    assert!(matches!(judge(&view, &Goal::default(), now()), Readiness::Failed(_)));

    view.cluster.metadata.annotations = None;
    assert!(failed_attempts(&view, now())[0].is_current);
    assert!(matches!(judge(&view, &Goal::default(), now()), Readiness::Awaiting(_)));

    view.control_plane.as_mut().unwrap().metadata_mut().generation = Some(2);
    assert!(!failed_attempts(&view, now())[0].is_current);
}

#[test]
fn nobody_is_told_to_delete_the_only_control_plane_machine() {
    let stopped = verdict(|view| {
        set_condition(container(view, PLANE), Condition::no(types::CONTAINER_PROVISIONED, "NotProvisioned"));
        report(
            view.control_plane.as_mut().unwrap(),
            Condition::no(types::AVAILABLE, "NotAvailable").because("start it"),
        );
    });
    assert_eq!(stopped, "failed: the control plane of demo is lost\n  start it");
    assert!(!verdict(|view| fail_bootstrap(view, PLANE)).contains("delete machine"));
}

fn stop_container(view: &mut View, machine: usize) {
    let stopped = Condition::no(types::CONTAINER_PROVISIONED, "NotProvisioned").because("the container c is stopped");
    set_condition(container(view, machine), stopped);
}

fn stop_balancer(view: &mut View) {
    let stopped = Condition::no("LoadBalancerAvailable", "Failed").because("the load balancer is stopped");
    report(view.infrastructure.as_mut().unwrap(), stopped);
    report(view.infrastructure.as_mut().unwrap(), Condition::flag(types::READY, false));
}

/// As it has been for this many seconds.
fn aged(seconds: i64, condition: Condition) -> Condition {
    Condition { last_transition_time: Some(Time(now() - jiff::SignedDuration::from_secs(seconds))), ..condition }
}

/// The Node of a machine that booted this many seconds ago is not Ready.
fn unready(view: &mut View, machine: usize, seconds: i64, reason: &str) {
    view.machines[machine].machine.status.conditions.extend([
        Condition::flag(types::READY, false),
        Condition::no(types::NODE_READY, reason),
        aged(seconds, Condition::flag(types::INFRASTRUCTURE_READY, true)),
    ]);
}

fn lack_storage(view: &mut View, seconds: i64) {
    let condition = Condition::no("StorageReady", "NotReady").because("no class");
    set_condition(view.infrastructure.as_mut().unwrap(), aged(seconds, condition));
}

#[test]
fn stopped_containers_are_named_with_the_command_that_starts_them() {
    let both = |view: &mut View| {
        stop_container(view, PLANE);
        stop_balancer(view);
    };
    assert_verdicts(&[
        (
            "a worker",
            |view| stop_container(view, WORKER),
            "failed: the container demo-md-0-s-w is stopped\n`capdock start demo` starts it.",
        ),
        ("several", both, "failed: the containers demo-control-plane-c, demo-lb are stopped\n`capdock start demo`"),
    ]);
}

#[test]
fn a_cluster_is_not_done_before_the_storage_that_it_asks_for() {
    assert_eq!(verdict(|view| lack_storage(view, 0)), "awaiting the default StorageClass\n  no class");
    let ready = Condition::flag("StorageReady", true);
    assert_eq!(verdict(|view| set_condition(view.infrastructure.as_mut().unwrap(), ready)), "settled");
}

#[test]
fn a_cluster_has_failed_without_its_control_plane_and_is_degraded_without_anything_else() {
    use health::Health::{Degraded, Deleting, Failed, Healthy, Progressing};
    fn unavailable(view: &mut View, seconds: i64) {
        unready(view, PLANE, seconds, "NodeNotReady");
        report(view.control_plane.as_mut().unwrap(), Condition::flag(types::AVAILABLE, false));
    }
    let first_attempt = |view: &mut View| {
        view.cluster.metadata.annotations = None;
        fail_bootstrap(view, PLANE);
    };
    let cases: [(&str, Change, _, &str); 15] = [
        ("settled", |_| (), Healthy, ""),
        ("not up yet", |view| view.cluster.metadata.annotations = None, Progressing, ""),
        ("rolling out", upgrade_workers, Progressing, ""),
        ("a new Node", |view| unready(view, WORKER, 5, "NodeNotReady"), Progressing, ""),
        ("a new control plane", |view| unavailable(view, 5), Progressing, ""),
        ("storage on its way", |view| lack_storage(view, 5), Progressing, ""),
        ("storage overdue", |view| lack_storage(view, 600), Degraded, "StorageReady: no class"),
        ("an old Node", |view| unready(view, WORKER, 600, "NodeNotReady"), Degraded, "demo-md-0-s-w is not ready"),
        ("a silent Node", |view| unready(view, WORKER, 5, "NodeReadyUnknown"), Degraded, "is not ready"),
        ("a failed worker", |view| fail_bootstrap(view, WORKER), Degraded, "failed to bootstrap"),
        ("a stopped worker", |view| stop_container(view, WORKER), Degraded, "is stopped"),
        ("a stopped balancer", stop_balancer, Failed, "demo-lb is stopped"),
        ("an old control plane", |view| unavailable(view, 600), Failed, "is not available"),
        ("a failed first machine", first_attempt, Failed, "failed to bootstrap"),
        ("going", |view| delete(&mut view.cluster), Deleting, ""),
    ];
    for (case, change, expected, cause) in cases {
        let mut view = settled();
        change(&mut view);
        let (health, problem) = health::of(&view, now());
        assert_eq!((health, problem.is_some()), (expected, !cause.is_empty()), "{case}: {problem:?}");
        assert!(problem.as_ref().is_none_or(|problem| problem.ends_with(cause)), "{case}: {problem:?}");
    }
}

#[test]
fn a_pause_is_a_failure_only_if_it_holds_something_back() {
    let pauses: [(Change, &str); 2] = [
        (|view| edit(&mut view.cluster, json!({"spec": {"paused": true}})), "failed: cluster demo is paused"),
        (
            |view| edit(&mut view.deployments[0], json!({"spec": {"paused": true}})),
            "failed: MachineDeployment demo-md-0 is paused",
        ),
    ];
    for (pause, start) in pauses {
        assert_eq!(verdict(pause), "settled");
        let verdict = verdict(|view| {
            pause(view);
            upgrade_workers(view);
        });
        assert!(verdict.starts_with(start), "{verdict}");
    }
}

#[test]
fn a_wait_for_the_control_plane_ignores_the_workers() {
    let mut view = settled();
    fail_bootstrap(&mut view, WORKER);
    let goal = Goal { expects_network: false, only: view.cluster.spec.control_plane_ref.clone() };
    assert_eq!(judge(&view, &goal, now()), Readiness::Settled);
    assert_eq!(steps(&view, &goal).len(), 1);
}

#[test]
fn a_deletion_names_what_goes_next_and_what_holds_it() {
    let mut view = settled();
    view.machines[WORKER].machine.status.conditions.set(Condition::yes(types::DELETING, "Hook").because("hook backup"));
    assert_eq!(deletion(&view), "Machine demo-md-0-s-w to go\n  hook backup");
    view.machines.pop();
    assert_eq!(deletion(&view), "Machine demo-control-plane-c to go");
}
