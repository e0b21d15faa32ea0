//! What a control plane says of itself.

use super::adoption;
use super::health::{self, Component, ETCD_MEMBER_HEALTHY, INSPECTION_FAILED};
use super::inspect::{Inside, Inspection};
use super::observe::Observed;
use super::plan::{self, Etcd, Host, Life, Plan, State, Step, Wait};
use super::record::{self, Remediation};
use crate::api::condition::{Condition, Status, Summary, name_some, reason, types};
use crate::api::control_plane::{KubeadmControlPlane, LastRemediationStatus};
use crate::api::core::Machine;
use crate::api::init_record::{Attempt, InitRecord};
use crate::api::keys::label::{self, NODE_ROLE};
use crate::api::power;
use crate::contract::MachineSummary;
use crate::extension::in_place::Stage;
use crate::object::Object;
use crate::workload::Unreachable;

const COMPONENTS_HEALTHY: &str = "ControlPlaneComponentsHealthy";
const ETCD_HEALTHY: &str = "EtcdClusterHealthy";

const NOT_INITIALIZED: &str = "NotInitialized";

const CHOICES: &str = "kubeadm init will not run again, as an empty cluster would take the old one's place. \
    Either restore a control-plane machine from a backup, or delete the Cluster and create it anew from its manifest";

pub(crate) fn report(plane: &mut KubeadmControlPlane, seen: &Observed, plan: &Plan, machines: &[Machine]) {
    let wait = match &plan.step {
        Step::Wait(wait) => Some(wait),
        _ => None,
    };
    let initialized = initialized(seen, wait);
    let earlier = &plane.status.conditions;
    let mut health = match seen.inspection.inside() {
        Some(inside) => {
            [Some(components_healthy(plane, inside, machines)), Some(etcd_healthy(plane, &seen.state, machines))]
        }
        None => [COMPONENTS_HEALTHY, ETCD_HEALTHY].map(|type_| health::without_inspection(type_, earlier, seen)),
    };
    let certificates = seen.certificates.as_ref().map(|found| match found {
        Ok(()) => Condition::yes(types::CERTIFICATES_AVAILABLE, "Available"),
        Err(why) => Condition::no(types::CERTIFICATES_AVAILABLE, "NotAvailable").because(why.to_string()),
    });
    let available = available(plane, seen, &initialized);
    // With the count right and no Machine outdated, no other condition would tell why a deletion is held.
    if let (Some(held @ Wait::Quorum { .. }), [_, etcd]) = (wait, &mut health) {
        *etcd = Some(Condition::no(ETCD_HEALTHY, "NotHealthy").because(held.to_string()));
    }

    if initialized.status == Status::True {
        plane.status.initialization.control_plane_initialized = Some(true);
    }
    let conditions = [Some(initialized), available, certificates, Some(Condition::flag(types::DELETING, false))];
    plane.status.conditions.extend(conditions.into_iter().chain(health).flatten());
    report_machines(plane, machines, wait.map(Wait::to_string).as_deref());
}

/// The counts, and the conditions that follow from the Machines alone. `obstacle` is what the next step waits for.
pub(crate) fn report_machines(plane: &mut KubeadmControlPlane, machines: &[Machine], obstacle: Option<&str>) {
    let summary = MachineSummary::of(machines);
    let desired = if plane.is_deleting() { 0 } else { plane.spec.replicas.unwrap_or(1) };
    let mut rolling_out = summary.rolling_out();
    if let Some(obstacle) = obstacle.filter(|_| rolling_out.status == Status::True) {
        rolling_out.message = format!("{obstacle}\n{}", rolling_out.message);
    }
    let cluster = plane.label(label::CLUSTER_NAME);
    let selector = cluster.map(|cluster| format!("{}={cluster},{}", label::CLUSTER_NAME, label::CONTROL_PLANE));
    let replaced = machines.iter().filter_map(|machine| Remediation::read(machine, record::REPLACES));
    let remediation = replaced.chain(Remediation::read(plane, record::IN_PROGRESS)).max_by_key(|it| it.timestamp);

    let status = &mut plane.status;
    status.selector = selector;
    status.replicas = Some(summary.replicas());
    status.ready_replicas = Some(summary.ready());
    status.available_replicas = Some(summary.available());
    status.up_to_date_replicas = Some(summary.up_to_date());
    status.versions = summary.versions();
    status.version = status.versions.first().map(|oldest| oldest.version.clone());
    if let Some(Remediation { machine, timestamp, retry_count }) = remediation {
        let retry_count = retry_count.try_into().unwrap_or(i32::MAX);
        status.last_remediation = Some(LastRemediationStatus { machine, time: timestamp, retry_count });
    }
    status.conditions.extend([
        summary.scaling_up(desired, obstacle),
        summary.scaling_down(desired, obstacle),
        summary.machines_ready("MachinesReady"),
        summary.machines_up_to_date("MachinesUpToDate"),
        summary.remediating(),
        rolling_out,
    ]);
}

pub(crate) fn report_refusal(plane: &mut KubeadmControlPlane, refusal: &adoption::NotAdoptable) {
    plane.status.conditions.set(Condition::unknown(types::AVAILABLE, INSPECTION_FAILED).because(refusal.to_string()));
}

fn initialized(seen: &Observed, wait: Option<&Wait>) -> Condition {
    let state = &seen.state;
    let limit = plan::attempt_limit(state.retries);
    let retrying = |failures: u32, error: &str| {
        let limit = limit.max(failures.saturating_add(1));
        Condition::no(types::INITIALIZED, reason::INITIALIZATION_RETRYING)
            .because(format!("Attempt {failures} of {limit} failed: {error}"))
    };
    match (&state.life, &seen.record) {
        (Life::Up(_), _) => Condition::yes(types::INITIALIZED, "Initialized"),
        (Life::Abandoned { machine, attempt, .. }, Some(InitRecord::Abandoned { error, .. })) => match wait {
            Some(Wait::AttemptsExhausted) => {
                Condition::no(types::INITIALIZED, reason::INITIALIZATION_FAILED).because(format!(
                    "Attempt {attempt} of {} failed, and Machine {machine} is kept for inspection. Correct the spec to \
                 start afresh, or delete the Machine to try once more. The last error: {error}",
                    limit.max(*attempt)
                ))
            }
            _ => retrying(*attempt, error),
        },
        (
            Life::Initializing { machine },
            Some(InitRecord::Initialising(Attempt { number, last_error: Some(error), .. })),
        ) if state.machine(machine).is_some_and(|machine| !machine.outdated) => {
            retrying(number.saturating_sub(1), error)
        }
        _ => {
            Condition::no(types::INITIALIZED, NOT_INITIALIZED).because(wait.unwrap_or(&Wait::FirstMachine).to_string())
        }
    }
}

/// `None` keeps what it was.
fn available(plane: &KubeadmControlPlane, seen: &Observed, initialized: &Condition) -> Option<Condition> {
    let state = &seen.state;
    let unavailable = |why: String| Some(Condition::no(types::AVAILABLE, "NotAvailable").because(why));
    let unknown = |why: String| Some(Condition::unknown(types::AVAILABLE, INSPECTION_FAILED).because(why));
    let lost: Vec<_> =
        state.machines.iter().filter(|it| matches!(it.host, Host::Lost { .. })).map(|it| &it.name).collect();

    match (&state.life, &seen.inspection) {
        (_, Inspection::NotInitialized) if initialized.reason == NOT_INITIALIZED => {
            unavailable(initialized.message.clone())
        }
        (_, Inspection::NotInitialized) => Some(initialized.mirrored_as(types::AVAILABLE)),
        _ if state.machines.is_empty() => {
            let data = match plane.spec.has_external_etcd() {
                true => "though the external etcd keeps its data",
                false => "and etcd's data is lost with them",
            };
            let why = format!("Every control-plane Machine is gone, {data}. {CHOICES}");
            Some(Condition::no(types::AVAILABLE, reason::CONTROL_PLANE_LOST).because(why))
        }
        (_, Inspection::Unreachable(Unreachable::Stopped)) => {
            Some(Condition::no(types::AVAILABLE, power::STOPPED).because("The cluster is stopped"))
        }
        _ if lost.len() == state.machines.len() => {
            Some(Condition::no(types::AVAILABLE, reason::CONTROL_PLANE_LOST).because(format!(
                "The host of every control-plane Machine is stopped or gone. If they are stopped, start them. \
             If they are gone, etcd's data is lost with them, and {CHOICES}"
            )))
        }
        (Life::Up(Etcd::Unreachable { .. } | Etcd::Silent { .. }), _)
            if state.machines.len() - lost.len() < plan::majority(state.machines.len()) =>
        {
            unavailable(format!(
                "etcd has no quorum without the stopped or removed hosts of {}",
                name_some("Machine", lost)
            ))
        }
        (_, Inspection::Unreachable(Unreachable::Connecting))
            if plane.status.conditions.get(types::AVAILABLE).is_some() =>
        {
            None
        }
        (_, Inspection::Unreachable(why)) => unknown(why.to_string()),
        // etcd is reached through a Node's pod.
        (Life::Up(Etcd::Silent { .. }), _) if state.machines.iter().all(|machine| !machine.has_node) => {
            unknown("Waiting for the first Node to register".into())
        }
        (Life::Up(Etcd::Silent { .. }), _) => unknown("No voting etcd member answers".into()),
        _ => match shortcoming(seen) {
            Some(why) => unavailable(why),
            None => Some(Condition::yes(types::AVAILABLE, "Available")),
        },
    }
}

/// What keeps a control plane that answers from being available.
fn shortcoming(seen: &Observed) -> Option<String> {
    let state = &seen.state;
    let voters = state.members().iter().filter(|member| member.votes());
    let (healthy, all) = (voters.clone().filter(|member| member.healthy).count(), voters.count());
    if let Some(Err(why)) = &seen.certificates {
        Some(why.to_string())
    } else if all > 0 && healthy < plan::majority(all) {
        Some(format!("{healthy} of {all} etcd members are healthy, and a quorum needs {}", plan::majority(all)))
    } else if state.machines.iter().all(|machine| state.ailment(machine).is_some()) {
        Some("No Machine has all its control-plane pods ready".into())
    } else {
        stray_members(state)
    }
}

/// Members without a Machine, unless a Machine that is still arriving may own them.
fn stray_members(state: &State) -> Option<String> {
    let arriving = state.machines.iter().any(|machine| !machine.has_node || state.is_joining(machine));
    let ids: Vec<_> = state.members().iter().filter(|it| it.machine.is_none()).map(|it| it.id.to_string()).collect();
    (!arriving && !ids.is_empty()).then(|| format!("No Machine runs {}", name_some("etcd member", ids)))
}

fn components_healthy(plane: &KubeadmControlPlane, inside: &Inside, machines: &[Machine]) -> Condition {
    let owned = |node: &str| machines.iter().any(|machine| machine.node_name().is_none_or(|own| own == node));
    let strays = inside.nodes.iter().filter(|node| node.label(NODE_ROLE).is_some() && !owned(node.name()));
    let strays: Vec<_> = strays.map(Object::name).collect();
    if !strays.is_empty() {
        let why = format!("No Machine stands for control-plane {}", name_some("Node", strays));
        return Condition::no(COMPONENTS_HEALTHY, "NotHealthy").because(why);
    }
    let types: Vec<_> = Component::of(plane).iter().map(|component| component.condition).collect();
    aggregate(COMPONENTS_HEALTHY, machines, &types)
}

fn etcd_healthy(plane: &KubeadmControlPlane, state: &State, machines: &[Machine]) -> Condition {
    match stray_members(state) {
        _ if plane.spec.has_external_etcd() => {
            Condition::unknown(ETCD_HEALTHY, "HealthUnknown").because("etcd is external")
        }
        Some(why) => Condition::no(ETCD_HEALTHY, "NotHealthy").because(why),
        None => aggregate(ETCD_HEALTHY, machines, &[ETCD_MEMBER_HEALTHY]),
    }
}

/// Several conditions of every Machine whose host exists, as one.
fn aggregate(type_: &str, machines: &[Machine], sources: &[&str]) -> Condition {
    let summarise = |machine: &Machine| {
        let summary = Summary::default().requiring(&machine.status.conditions, sources).affirm(type_, "Healthy");
        [summary].into_iter().collect()
    };
    let provisioned = machines.iter().filter(|machine| machine.spec.provider_id.is_some());
    let summaries: Vec<_> = provisioned.map(|machine| (machine.name(), summarise(machine))).collect();
    let each = summaries.iter().map(|(name, summary)| (*name, summary));
    let condition = Summary::default().across("Machine", each, type_, Status::True).affirm(type_, "Healthy");
    match condition.status {
        _ if summaries.is_empty() => Condition::unknown(type_, "HealthUnknown").because("No Machine has a host"),
        Status::Unknown => Condition { reason: "HealthUnknown".into(), ..condition },
        Status::True | Status::False => condition,
    }
}

pub(crate) fn report_up_to_date(machine: &mut Machine, outdated: Vec<String>) {
    let kubelet = machine.status.node_info.as_ref().map(|node| &node.kubelet_version);
    let condition = match kubelet.filter(|&kubelet| Some(kubelet) != machine.spec.version.as_ref()) {
        _ if !outdated.is_empty() => {
            Condition::flag(types::UP_TO_DATE, false).because(format!("* {}", outdated.join("\n* ")))
        }
        _ if Stage::of(machine).is_some() => {
            Condition::no(types::UP_TO_DATE, types::UPDATING).because("* It is being updated in place")
        }
        Some(kubelet) => {
            Condition::no(types::UP_TO_DATE, types::UPDATING).because(format!("* The kubelet has version {kubelet}"))
        }
        None => Condition::flag(types::UP_TO_DATE, true),
    };
    machine.status.conditions.set(condition);
}

/// Answers a MachineHealthCheck's request, in the reason of the condition that made it.
pub(crate) fn report_remediation(machine: &mut Machine, plan: &Plan) {
    let refusal = plan.refusal.as_ref().filter(|(refused, _)| refused == machine.name()).map(|(_, refusal)| refusal);
    let (deleting, conditions) = (machine.is_deleting(), &mut machine.status.conditions);
    let answer = |reason| Condition::no(types::OWNER_REMEDIATED, reason);
    if !conditions.is_false(types::OWNER_REMEDIATED) {
        return;
    }
    match refusal {
        _ if deleting => conditions.set(answer("MachineDeleting").because("The Machine is being deleted")),
        _ if conditions.is_true(types::HEALTH_CHECK_SUCCEEDED) => conditions.remove(types::OWNER_REMEDIATED),
        Some(refusal) if refusal.is_temporary() => {
            conditions.set(answer("RemediationDeferred").because(refusal.to_string()))
        }
        Some(refusal) => conditions.set(answer("CannotBeRemediated").because(refusal.to_string())),
        None => {}
    }
}
