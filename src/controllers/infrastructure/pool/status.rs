//! A pool's provider IDs, counts and conditions.

use super::InfraPool;
use super::observe::{Observed, Wait};
use super::plan::Service;
use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, Status, Summary, types};
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::object::{Kind, Object};

const REPLICAS_READY: &str = "ReplicasReady";

pub(super) fn wait<K: InfraPool>(object: &mut K, wait: &Wait) {
    let (reason, message) = match wait {
        Wait::MachinePool => ("WaitingForMachinePool", "Waiting for a MachinePool that refers to this pool"),
        Wait::Deletion => (types::DELETING, "The MachinePool or its Cluster is being deleted"),
        Wait::Infrastructure => ("WaitingForClusterInfrastructureReady", "Waiting for the cluster's infrastructure"),
        Wait::BootstrapData => ("WaitingForBootstrapData", "Waiting for bootstrap data"),
        Wait::OtherBackend => (FAILED, "an in-memory cluster needs a DevMachinePool"),
    };
    conclude(object, Condition::no(REPLICAS_READY, reason).because(message));
}

pub(super) fn report<K: InfraPool>(object: &mut K, seen: &Observed<K>) {
    let ready = ready(object, seen);
    let own_id = format!("{}:////{}-dmp-{}", K::SCHEME, seen.pool.spec.cluster_name, object.name());
    let hosts = seen.members.iter().map(|member| &member.host);

    let report = object.report();
    report.provider_id.get_or_insert(own_id);
    *report.provider_ids = hosts.filter_map(|host| host.provider_id()).map(str::to_owned).collect();
    report.provider_ids.sort();
    *report.replicas = Some(seen.members.len().try_into().unwrap_or(i32::MAX));
    *report.ready = Some(*report.ready == Some(true) || ready.status == Status::True);
    conclude(object, ready);
}

fn conclude<K: InfraPool>(object: &mut K, ready: Condition) {
    let report = object.report();
    *report.machine_kind = Some(<K::Machine as Kind>::api_resource().kind);
    report.conditions.extend([ready.mirrored_as(types::READY), ready]);
}

/// True when the pool has its size, and every machine is up to date and has joined.
fn ready<K: InfraPool>(object: &K, seen: &Observed<K>) -> Condition {
    let (desired, replicas) = (seen.desired(), seen.replicas(object));
    let joined = replicas.iter().filter(|it| !it.is_outdated && it.service >= Service::Joined).count();
    let outdated = replicas.iter().filter(|it| it.is_outdated).count();
    let (reason, message) = if outdated > 0 {
        (types::ROLLING_OUT, format!("Replacing machines: {joined} of {desired} have joined, and {outdated} must go"))
    } else if joined < desired {
        (types::SCALING_UP, format!("{joined} of {desired} machines have joined"))
    } else if seen.members.len() > desired {
        (types::SCALING_DOWN, format!("Scaling down from {} to {desired} machines", seen.members.len()))
    } else {
        return Condition::yes(REPLICAS_READY, types::READY);
    };

    let message = seen.obstacle.iter().fold(message, |text, obstacle| format!("{text}. {obstacle}"));
    let staying = seen.members.iter().filter(|member| !member.is_leaving());
    let failed = staying.map(|member| (member.host.name(), &member.host.status().conditions));
    let failed = failed.filter(|(_, conditions)| conditions.iter().any(|condition| condition.reason == FAILED));
    let failures = Summary::default().across("machine", failed, types::READY, Status::True);
    match failures.affirm(REPLICAS_READY, types::READY) {
        none if none.status == Status::True => Condition::no(REPLICAS_READY, reason).because(message),
        some => Condition::no(REPLICAS_READY, FAILED).because(format!("{message}\n{}", some.message)),
    }
}
