//! What a cluster's objects mean for its stop or start: all pure.

use super::PowerError;
use crate::api::condition::{name_some, reason, types};
use crate::api::core::MachineAddressType;
use crate::api::power::{Power, STARTING, STOPPED, STOPPING};
use crate::client::view::{MachineView, View};
use crate::docker::power::Addresses;
use crate::object::Object;

/// How far a stop has come.
#[derive(Debug, PartialEq)]
pub(crate) enum Stop {
    Overtaken,
    Refused(String),
    /// No container may stop yet. The text completes "waiting for ...".
    Held(String),
    Due {
        is_reported: bool,
    },
}

pub(crate) fn progress(view: &View) -> Stop {
    if Power::of(&view.cluster.metadata) != Power::Stopped {
        return Stop::Overtaken;
    }
    let report = view.infrastructure.as_ref().and_then(|infrastructure| infrastructure.condition(STOPPED));
    let report = match report.filter(|report| report.reason != STARTING) {
        None => return Stop::Held("the daemon to take up the stop".to_owned()),
        Some(report) if report.reason == reason::FAILED => return Stop::Refused(report.message.clone()),
        Some(report) => report,
    };
    let machines = || view.machines.iter().filter(|member| !member.machine.has_paused_annotation());
    let joining: Vec<_> = machines().filter(|member| is_bootstrapping(member)).map(|it| it.machine.name()).collect();
    if !joining.is_empty() {
        return Stop::Held(format!("kubeadm to finish in {}", name_some("Machine", joining)));
    }
    let looks_up = view.cluster.status.conditions.is_true(types::AVAILABLE)
        || view.cluster.status.conditions.reason(types::INFRASTRUCTURE_READY) == Some(STOPPING)
        || machines().any(|member| member.machine.status.conditions.is_true(types::INFRASTRUCTURE_READY));
    Stop::Due { is_reported: report.reason == STOPPED && !looks_up }
}

/// A bootstrap runs once, so one that is cut short has failed.
fn is_bootstrapping(member: &MachineView) -> bool {
    member.infrastructure.as_ref().is_some_and(|host| {
        let is_due = host.provider_id().is_some() && !member.machine.is_deleting();
        let conditions = host.conditions();
        let bootstrap = conditions.reason(types::BOOTSTRAP_COMPLETED);
        is_due
            && conditions.is_true(types::CONTAINER_PROVISIONED)
            && matches!(bootstrap, Some("NotReady" | "NotCompleted"))
    })
}

pub(crate) fn check_quorum(view: &View) -> Result<(), PowerError> {
    let voters = || view.machines.iter().filter(|it| it.is_control_plane() && it.machine.node_name().is_some());
    let is_gone =
        |member: &&MachineView| member.infrastructure.as_ref().is_some_and(|it| it.conditions().is_true(types::GONE));
    let gone: Vec<_> = voters().filter(is_gone).map(|member| member.machine.name()).collect();
    if !gone.is_empty() && 2 * gone.len() >= voters().count() {
        return Err(PowerError::Lost(view.name(), name_some("Machine", gone)));
    }
    Ok(())
}

pub(crate) fn former_addresses(view: &View) -> Addresses {
    let of_node = |member: &MachineView| {
        let listed = member.infrastructure.as_ref()?.addresses();
        let first = |type_| listed.iter().find(|it| it.type_ == type_).map(|it| &it.address);
        Some((first(MachineAddressType::Hostname)?.clone(), first(MachineAddressType::InternalIp)?.parse().ok()?))
    };
    let endpoint = view.cluster.spec.control_plane_endpoint.host.as_ref().and_then(|host| host.parse().ok());
    let balancer = endpoint.map(|address| (format!("{}-lb", view.cluster.name()), address));
    view.machines.iter().filter_map(of_node).chain(balancer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::condition::Condition;
    use crate::api::power::ANNOTATION;
    use crate::client::view::fixture::{set_condition, settled};

    fn set_on_host(view: &mut View, machine: usize, condition: Condition) {
        set_condition(view.machines[machine].infrastructure.as_mut().unwrap(), condition);
    }

    #[test]
    fn containers_stop_once_the_daemon_holds_still_and_no_kubeadm_runs() {
        let report = |view: &mut View, condition| set_condition(view.infrastructure.as_mut().unwrap(), condition);
        let mut view = settled();
        assert_eq!(progress(&view), Stop::Overtaken);

        view.cluster.metadata.annotations.get_or_insert_default().insert(ANNOTATION.into(), "stopped".into());
        assert_eq!(progress(&view), Stop::Held("the daemon to take up the stop".into()));
        report(&mut view, Condition::no(STOPPED, reason::FAILED).because("claimed by another home"));
        assert_eq!(progress(&view), Stop::Refused("claimed by another home".into()));

        report(&mut view, Condition::no(STOPPED, STOPPING));
        set_on_host(&mut view, 1, Condition::no(types::BOOTSTRAP_COMPLETED, "NotReady"));
        assert_eq!(progress(&view), Stop::Held("kubeadm to finish in Machine demo-md-0-s-w".into()));
        set_on_host(&mut view, 1, Condition::no(types::BOOTSTRAP_COMPLETED, reason::FAILED));
        assert_eq!(progress(&view), Stop::Due { is_reported: false });

        report(&mut view, Condition::yes(STOPPED, STOPPED));
        assert_eq!(progress(&view), Stop::Due { is_reported: false }, "the Cluster still reads as available");
        view.cluster.status.conditions.set(Condition::flag(types::AVAILABLE, false));
        assert_eq!(progress(&view), Stop::Due { is_reported: true });
    }

    #[test]
    fn a_start_is_refused_without_the_control_plane_but_not_without_a_worker() {
        let mut view = settled();
        set_on_host(&mut view, 1, Condition::flag(types::GONE, true));
        assert!(check_quorum(&view).is_ok());
        set_on_host(&mut view, 0, Condition::flag(types::GONE, true));
        assert!(check_quorum(&view).unwrap_err().to_string().contains("Machine demo-control-plane-c"));
    }
}
