//! A machine's state as conditions and addresses.

use super::certificates::{CERTIFICATES_VALID, EXPIRED};
use super::plan::Wait;
use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, Conditions, Summary, types};
use crate::api::core::{MachineAddress, MachineAddressType};
use crate::api::infrastructure::InfraMachineStatus;
use crate::api::power::STOPPED;
use crate::backend::{Bootstrap, Host, MachineState, Progress, Step};

const NOT_PROVISIONED: &str = "NotProvisioned";

/// Upstream's words for a step.
struct Words {
    condition: &'static str,
    done: &'static str,
    underway: &'static str,
    /// The reason of the steps that wait for this one.
    awaited: &'static str,
}

fn words(step: Step) -> Words {
    const STARTING: &str = "WaitingForStartupTimeout";
    let (condition, done, underway, awaited) = match step {
        Step::Container => (types::CONTAINER_PROVISIONED, "Provisioned", NOT_PROVISIONED, "WaitingForContainer"),
        Step::CGroups => ("CGroupsReady", "Ready", "NotReady", "WaitingForCGroups"),
        Step::PreLoadedImages => ("PreLoadedImagesReady", "Ready", "NotReady", "WaitingForPreloadedImages"),
        Step::Vm => ("VMProvisioned", "Provisioned", STARTING, "WaitingForVM"),
        Step::Node => ("NodeProvisioned", "Provisioned", STARTING, "WaitingForNode"),
        Step::Etcd => ("EtcdProvisioned", "Provisioned", STARTING, "WaitingForEtcd"),
        Step::ApiServer => ("APIServerProvisioned", "Provisioned", STARTING, "WaitingForAPIServer"),
    };
    Words { condition, done, underway, awaited }
}

/// Reports a machine that is not being created.
pub(super) fn wait(status: &mut InfraMachineStatus, steps: &[Step], wait: &Wait) {
    let (reason, message) = match wait {
        Wait::Infrastructure => ("WaitingForClusterInfrastructureReady", "Waiting for the cluster's infrastructure"),
        Wait::ControlPlane => ("WaitingForControlPlaneInitialized", "Waiting for the control plane to be initialised"),
        Wait::BootstrapData => ("WaitingForBootstrapData", "Waiting for bootstrap data"),
        Wait::Deletion => ("Deleting", "The Machine or its Cluster is being deleted"),
        Wait::OtherBackend => (FAILED, "the machine and its cluster must both use docker, or both inMemory"),
        Wait::Error(message) => ("InternalError", message.as_str()),
    };
    let Some((&first, later)) = steps.split_first() else { return };
    let Words { condition, awaited, .. } = words(first);
    let conditions = &mut status.conditions;
    conditions.set(Condition::no(condition, reason).because(message));
    let later = later.iter().map(|&step| words(step).condition).chain([types::BOOTSTRAP_COMPLETED]);
    conditions.extend(later.map(|condition| Condition::no(condition, awaited)));
    summarise(conditions, steps);
}

pub(super) fn report(status: &mut InfraMachineStatus, steps: &[Step], state: &MachineState, has_node: bool) {
    let conditions = &mut status.conditions;
    if state.is_gone {
        conditions.set(Condition::flag(types::GONE, true));
    } else {
        conditions.remove(types::GONE);
    }
    let mut awaited = None;
    if let Host::Lost(why) = &state.host {
        // Other controllers look for the loss of any machine in `ContainerProvisioned`.
        for &step in steps.iter().take(1).chain(&[Step::Container]) {
            conditions.set(Condition::no(words(step).condition, NOT_PROVISIONED).because(why));
            awaited.get_or_insert(words(step).awaited);
        }
    } else {
        if !steps.contains(&Step::Container) {
            conditions.remove(types::CONTAINER_PROVISIONED);
        }
        for &step in steps {
            let words = words(step);
            let progress = state.steps.iter().find(|(begun, _)| *begun == step).map(|(_, progress)| progress);
            conditions.set(match progress {
                Some(Progress::Done) => Condition::yes(words.condition, words.done),
                Some(Progress::Underway(doing)) => Condition::no(words.condition, words.underway).because(doing),
                Some(Progress::Failed(why)) => Condition::no(words.condition, FAILED).because(why),
                None => Condition::no(words.condition, awaited.unwrap_or("WaitingForBootstrap")),
            });
            if progress.is_some_and(|progress| *progress != Progress::Done) {
                awaited.get_or_insert(words.awaited);
            }
        }
        status.addresses = addresses(state);
    }
    conditions.extend(bootstrap(conditions, &state.bootstrap, awaited, has_node));
    summarise(conditions, steps);
}

/// Puts the loss that was just reported down to the stop of the machine's cluster.
pub(super) fn stopped(status: &mut InfraMachineStatus, steps: &[Step]) {
    let lost = steps.iter().take(1).chain(&[Step::Container]).map(|&step| words(step).condition);
    let stopped = |type_| Condition::no(type_, STOPPED).because("The cluster is stopped");
    status.conditions.extend(lost.chain([types::READY]).map(stopped));
}

/// `None` keeps the condition as it is: the fate of a bootstrap outlives the machine that knew it.
fn bootstrap(before: &Conditions, state: &Bootstrap, awaited: Option<&str>, has_node: bool) -> Option<Condition> {
    const TYPE: &str = types::BOOTSTRAP_COMPLETED;
    let completed = Condition::yes(TYPE, "Completed");
    match state {
        _ if before.is_true(TYPE) => None,
        Bootstrap::Completed => Some(completed),
        Bootstrap::Failed(why) => Some(Condition::no(TYPE, FAILED).because(why)),
        Bootstrap::Running => Some(Condition::no(TYPE, "NotReady").because("Running the bootstrap")),
        Bootstrap::NotStarted | Bootstrap::Unknown if before.reason(TYPE) == Some(FAILED) => None,
        Bootstrap::Unknown if has_node => Some(completed),
        Bootstrap::NotStarted | Bootstrap::Unknown => Some(Condition::no(TYPE, awaited.unwrap_or("NotCompleted"))),
    }
}

/// `Ready` names a failure if there is one, and otherwise the first step that is not done. The rest only wait.
pub(super) fn summarise(conditions: &mut Conditions, steps: &[Step]) {
    let all = || steps.iter().map(|&step| words(step).condition).chain([types::BOOTSTRAP_COMPLETED]);
    let failed = all().find(|&type_| conditions.reason(type_) == Some(FAILED));
    let expired = (conditions.reason(CERTIFICATES_VALID) == Some(EXPIRED)).then_some(CERTIFICATES_VALID);
    let cause = failed.or_else(|| all().find(|type_| !conditions.is_true(type_))).or(expired);
    conditions.set(Summary::default().requiring(conditions, cause.as_slice()).affirm(types::READY, "Ready"));
}

fn addresses(state: &MachineState) -> Vec<MachineAddress> {
    let name = state.host_name.iter().map(|name| (MachineAddressType::Hostname, name.clone()));
    let ips = state.addresses.iter().flat_map(|address| {
        [MachineAddressType::InternalIp, MachineAddressType::ExternalIp].map(|type_| (type_, address.to_string()))
    });
    name.chain(ips).map(|(type_, address)| MachineAddress { type_, address }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEPS: &[Step] = &[Step::Container, Step::CGroups, Step::PreLoadedImages];

    fn up(bootstrap: Bootstrap) -> MachineState {
        let steps = STEPS.iter().map(|&step| (step, Progress::Done)).collect();
        MachineState {
            host: Host::Up,
            is_gone: false,
            bootstrap,
            steps,
            host_name: Some("a".into()),
            addresses: vec![[10, 0, 0, 2].into()],
        }
    }

    fn lost(bootstrap: Bootstrap) -> MachineState {
        MachineState { host: Host::Lost("the container a is gone".into()), bootstrap, ..MachineState::default() }
    }

    fn after(history: &[MachineState], has_node: bool) -> InfraMachineStatus {
        let mut status = InfraMachineStatus::default();
        history.iter().for_each(|state| report(&mut status, STEPS, state, has_node));
        status
    }

    #[test]
    fn later_steps_name_the_one_that_they_wait_for() {
        let steps = vec![(Step::Container, Progress::Done), (Step::CGroups, Progress::Underway("Booting".into()))];

        let conditions = after(&[MachineState { steps, ..MachineState::default() }], false).conditions;

        let reasons: Vec<_> = conditions.iter().map(|condition| condition.reason.as_str()).collect();
        assert_eq!(reasons, ["Provisioned", "NotReady", "WaitingForCGroups", "WaitingForCGroups", "NotReady"]);
        assert_eq!(conditions.get(types::READY).unwrap().message, "* CGroupsReady: Booting");
    }

    #[test]
    fn the_fate_of_a_bootstrap_outlives_its_container() {
        let failed = Bootstrap::Failed("exit 1".into());
        let cases = [
            ("completed, then removed", vec![up(Bootstrap::Completed), lost(Bootstrap::Unknown)], false, "Completed"),
            ("failed, then removed", vec![up(failed), lost(Bootstrap::Unknown)], true, FAILED),
            (
                "completed and stopped unseen",
                vec![up(Bootstrap::Running), lost(Bootstrap::Completed)],
                false,
                "Completed",
            ),
            ("removed midway", vec![up(Bootstrap::Running), lost(Bootstrap::Unknown)], false, "WaitingForContainer"),
            ("status lost, but it has a Node", vec![lost(Bootstrap::Unknown)], true, "Completed"),
        ];
        for (case, history, has_node, reason) in cases {
            let conditions = after(&history, has_node).conditions;
            assert_eq!(conditions.reason(types::BOOTSTRAP_COMPLETED), Some(reason), "{case}");
            assert!(conditions.is_false(types::CONTAINER_PROVISIONED) && conditions.is_false(types::READY), "{case}");
        }
    }

    #[test]
    fn a_lost_machine_keeps_its_addresses_and_one_that_is_started_again_is_ready_again() {
        let history = [up(Bootstrap::Completed), lost(Bootstrap::Completed), up(Bootstrap::Completed)];

        assert_eq!(after(&history[..2], true).addresses.len(), 3);
        assert!(after(&history, true).conditions.is_true(types::READY));
    }
}
