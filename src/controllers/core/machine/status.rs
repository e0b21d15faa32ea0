//! A Machine's status. Other controllers write conditions here too, so each keeps to its own types.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::super::revision;
use super::observe::Observed;
use crate::api::condition::{Condition, Conditions, Status, Summary, types};
use crate::api::core::{Machine, MachineDeployment, MachineNodeReference, MachinePhase, MachinePool, MachineSet};
use crate::api::keys::annotation;
use crate::contract;
use crate::extension::in_place::Stage;
use crate::object::Object;
use crate::workload::Unreachable;

/// For this long into an outage, a Machine keeps what was last known of its Node.
const OUTAGE_GRACE: SignedDuration = SignedDuration::from_mins(5);

/// Copies what the providers and the Node report. What is once known stays known.
pub(super) fn follow(machine: &mut Machine, seen: &Observed) {
    let (spec, status) = (&mut machine.spec, &mut machine.status);
    if let Some(secret) = seen.bootstrap.as_ref().and_then(|config| config.initialized()?.data_secret_name()) {
        spec.bootstrap.data_secret_name.get_or_insert(secret);
    }
    if seen.bootstrap.is_some() && spec.bootstrap.data_secret_name.is_some() {
        status.initialization.bootstrap_data_secret_created = Some(true);
    }
    if let Some(infrastructure) = seen.infrastructure.initialized()
        && let Some(provider_id) = infrastructure.provider_id()
    {
        spec.provider_id = Some(provider_id);
        spec.failure_domain = infrastructure.legacy_failure_domain().or(spec.failure_domain.take());
        status.addresses = infrastructure.addresses();
        status.failure_domain = infrastructure.failure_domain();
        status.initialization.infrastructure_provisioned = Some(true);
    }
    if let Some(node) = &seen.node {
        status.node_ref.get_or_insert_with(|| MachineNodeReference { name: node.name().to_owned() });
        status.node_info = node.status.as_ref().and_then(|status| status.node_info.clone());
    }
    if contract::is_control_plane(machine) {
        let config = seen.bootstrap.as_ref().and_then(|config| config.found());
        let stated = machine.annotation(annotation::CERTIFICATES_EXPIRY);
        let stated = stated.or_else(|| config?.object.annotation(annotation::CERTIFICATES_EXPIRY));
        machine.status.certificates_expiry_date = stated.and_then(|text| text.parse().ok()).map(Time);
    }
}

/// Sets the conditions and the phase. Gives the times at which they will change by themselves.
pub(super) fn judge(machine: &mut Machine, seen: &Observed, now: Timestamp) -> Vec<Timestamp> {
    let mut deadlines = Vec::new();
    let mut conditions = std::mem::take(&mut machine.status.conditions);

    conditions.extend(provider_conditions(machine, seen));
    match (&seen.workload, conditions.get(types::NODE_READY)) {
        (Err(Unreachable::Connecting), Some(_)) if machine.status.node_ref.is_some() => {}
        (Err(Unreachable::Down { since, .. }), Some(_))
            if machine.status.node_ref.is_some() && now < later(*since, OUTAGE_GRACE) =>
        {
            deadlines.push(later(*since, OUTAGE_GRACE));
        }
        _ => conditions.extend(node_conditions(machine, seen)),
    }
    if let Some((set, deployment)) = &seen.deployment {
        conditions.set(up_to_date(machine, set, deployment, now));
        deadlines.extend(revision::rollout_after(deployment));
    }
    // Only a pool's provider knows which hosts it will replace.
    if machine.owner::<MachinePool>().is_some() {
        conditions.set(Condition::flag(types::UP_TO_DATE, !machine.is_deleting()));
    }
    conditions.set(ready(machine, &conditions));

    let min_ready = SignedDuration::from_secs(machine.spec.min_ready_seconds.unwrap_or(0).into());
    let ready = conditions.get(types::READY).filter(|ready| ready.status == Status::True);
    let available_at = ready.map(|ready| later(ready.since().unwrap_or(now), min_ready));
    conditions.set(match available_at {
        None => Condition::no(types::AVAILABLE, "NotReady"),
        Some(time) if now < time && !min_ready.is_zero() => {
            Condition::no(types::AVAILABLE, "WaitingForMinReadySeconds")
        }
        Some(_) => Condition::yes(types::AVAILABLE, types::AVAILABLE),
    });
    deadlines.extend(available_at);
    machine.status.conditions = conditions;

    let phase = Some(phase(machine));
    if machine.status.phase != phase {
        (machine.status.phase, machine.status.last_updated) = (phase, Some(Time(now)));
    }
    deadlines.retain(|&deadline| deadline > now);
    deadlines
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

fn provider_conditions(machine: &Machine, seen: &Observed) -> [Condition; 2] {
    let initialization = &machine.status.initialization;
    let bootstrap = match &seen.bootstrap {
        Some(config) => {
            config.mirror(types::BOOTSTRAP_CONFIG_READY, initialization.bootstrap_data_secret_created == Some(true))
        }
        None => Condition::yes(types::BOOTSTRAP_CONFIG_READY, "DataSecretProvided"),
    };
    let infrastructure = if seen.cluster.is_none() && !machine.is_deleting() {
        let message = format!("Cluster {} does not exist", machine.spec.cluster_name);
        Condition::no(types::INFRASTRUCTURE_READY, "ClusterDoesNotExist").because(message)
    } else {
        seen.infrastructure.mirror(types::INFRASTRUCTURE_READY, initialization.infrastructure_provisioned == Some(true))
    };
    [bootstrap, infrastructure]
}

fn node_conditions(machine: &Machine, seen: &Observed) -> [Condition; 2] {
    let (status, reason, message) = match (&seen.node, machine.node_name(), &seen.workload) {
        (Some(node), ..) => return node_verdicts(node),
        (None, Some(name), Ok(_)) => (Status::False, "NodeDeleted", format!("Node {name} was deleted")),
        (None, Some(_), Err(why)) => (Status::Unknown, "ConnectionDown", why.to_string()),
        (None, None, _) if machine.is_deleting() => (Status::Unknown, "NodeDoesNotExist", "There is no Node".into()),
        (None, None, _) => (Status::Unknown, "InspectionFailed", "Waiting for the Node to join".into()),
    };
    [types::NODE_READY, types::NODE_HEALTHY].map(|type_| Condition::new(type_, status, reason).because(&message))
}

fn node_verdicts(node: &Node) -> [Condition; 2] {
    let reported = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let reported: Conditions = reported
        .map(|condition| {
            let status = condition.status.to_lowercase().parse::<bool>().map_or(Status::Unknown, Status::from);
            Condition::new(
                &format!("Node.{}", condition.type_),
                status,
                condition.reason.as_deref().unwrap_or_default(),
            )
            .because(condition.message.as_deref().unwrap_or_default())
        })
        .collect();
    let ready = || Summary::default().requiring(&reported, &["Node.Ready"]);
    let pressures = ["Node.MemoryPressure", "Node.DiskPressure", "Node.PIDPressure"];
    let healthy = pressures.iter().fold(ready(), |summary, pressure| summary.with(&reported, pressure, Status::False));
    [ready().affirm(types::NODE_READY, "Ready"), healthy.affirm(types::NODE_HEALTHY, "Healthy")]
        .map(|condition| Condition { reason: format!("Node{}", condition.reason), ..condition })
}

fn up_to_date(machine: &Machine, set: &MachineSet, deployment: &MachineDeployment, now: Timestamp) -> Condition {
    let reasons = revision::rollout_reasons(set, deployment, now);
    if !reasons.is_empty() {
        return Condition::flag(types::UP_TO_DATE, false).because(format!("* {}", reasons.join("\n* ")));
    }
    match (&machine.status.node_info, &machine.spec.version) {
        _ if Stage::of(machine).is_some() => {
            Condition::no(types::UP_TO_DATE, types::UPDATING).because("* It is being updated in place")
        }
        (Some(info), Some(wanted)) if info.kubelet_version != *wanted => {
            Condition::no(types::UP_TO_DATE, types::UPDATING)
                .because(format!("* The kubelet runs {}, and should run {wanted}", info.kubelet_version))
        }
        _ => Condition::flag(types::UP_TO_DATE, true),
    }
}

fn ready(machine: &Machine, conditions: &Conditions) -> Condition {
    let mut inputs = vec![types::BOOTSTRAP_CONFIG_READY, types::INFRASTRUCTURE_READY, types::NODE_HEALTHY];
    inputs.extend(conditions.get(types::HEALTH_CHECK_SUCCEEDED).map(|_| types::HEALTH_CHECK_SUCCEEDED));
    let summary = Summary::default().with(conditions, types::DELETING, Status::False);
    let summary = summary.with(conditions, types::UPDATING, Status::False).requiring(conditions, &inputs);
    let gates = machine.spec.readiness_gates.iter();
    gates
        .fold(summary, |summary, gate| summary.with(conditions, &gate.condition_type, gate.good_status()))
        .affirm(types::READY, types::READY)
}

fn phase(machine: &Machine) -> MachinePhase {
    if machine.is_deleting() {
        MachinePhase::Deleting
    } else if Stage::of(machine).is_some() {
        MachinePhase::Updating
    } else if machine.status.node_ref.is_some()
        && machine.status.initialization.infrastructure_provisioned == Some(true)
    {
        MachinePhase::Running
    } else if machine.spec.provider_id.is_some() {
        MachinePhase::Provisioned
    } else if machine.spec.bootstrap.data_secret_name.is_some() {
        MachinePhase::Provisioning
    } else {
        MachinePhase::Pending
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::super::lookup::Lookup;
    use super::*;
    use crate::contract::ProviderRole;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn running(memory_pressure: &str) -> Observed {
        let conditions = [
            ("Ready", "True"),
            ("MemoryPressure", memory_pressure),
            ("DiskPressure", "False"),
            ("PIDPressure", "False"),
        ];
        let conditions =
            conditions.map(|(type_, status)| json!({"type": type_, "status": status, "message": "says the kubelet"}));
        let infrastructure =
            json!({"spec": {"providerID": "thing://a"}, "status": {"initialization": {"provisioned": true}}});
        Observed {
            infrastructure: Lookup::example(ProviderRole::Infrastructure, Some(infrastructure)),
            node: serde_json::from_value(json!({"metadata": {"name": "a"}, "status": {"conditions": conditions}}))
                .unwrap(),
            ..Observed::example()
        }
    }

    fn pass(machine: &mut Machine, seen: &Observed, now: Timestamp) -> Vec<Timestamp> {
        machine.status.conditions.extend([types::DELETING, types::UPDATING].map(|type_| Condition::flag(type_, false)));
        follow(machine, seen);
        judge(machine, seen, now)
    }

    #[test]
    fn a_node_under_pressure_is_ready_but_not_healthy() {
        let mut machine = Machine::default();
        pass(&mut machine, &running("True"), START);

        let conditions = &machine.status.conditions;
        assert_eq!(machine.status.phase, Some(MachinePhase::Running));
        assert_eq!(conditions.reason(types::NODE_READY), Some("NodeReady"));
        assert_eq!(conditions.reason(types::NODE_HEALTHY), Some("NodeNotHealthy"));
        assert_eq!(
            conditions.get(types::READY).unwrap().message,
            "* NodeHealthy:\n  * Node.MemoryPressure: says the kubelet"
        );
    }

    #[test]
    fn a_ready_machine_asks_to_be_woken_when_it_becomes_available() {
        let mut machine = Machine::default();
        machine.spec.min_ready_seconds = Some(30);
        assert_eq!(pass(&mut machine, &running("False"), START), [START + SignedDuration::from_secs(30)]);
        assert_eq!(machine.status.conditions.reason(types::AVAILABLE), Some("WaitingForMinReadySeconds"));
    }

    #[test]
    fn an_outage_leaves_the_last_known_health_for_five_minutes() {
        let mut machine = Machine::default();
        pass(&mut machine, &running("False"), START);
        let down = Unreachable::Down { cause: "refused".into(), since: START };
        let outage = Observed { workload: Err(down), node: None, ..running("False") };

        assert_eq!(pass(&mut machine, &outage, START), [START + OUTAGE_GRACE]);
        assert!(machine.status.conditions.is_true(types::AVAILABLE));
        pass(&mut machine, &outage, START + OUTAGE_GRACE);
        assert_eq!(machine.status.conditions.reason(types::NODE_HEALTHY), Some("ConnectionDown"));
    }
}
