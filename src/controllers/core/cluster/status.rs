//! A Cluster's status, from what belongs to it.

use super::observe::{Members, Observed};
use crate::api::condition::{Condition, Conditions, Status, Summary, reason, types};
use crate::api::core::{Cluster, ClusterPhase, ClusterReplicaStatus, ClusterStatus, MachinePoolStatus};
use crate::contract::{self, MachineSummary};
use crate::object::Object;
use crate::workload::Unreachable;

const CONTROL_PLANE_AVAILABLE: &str = "ControlPlaneAvailable";
const WORKERS_AVAILABLE: &str = "WorkersAvailable";
const REMOTE_CONNECTION_PROBE: &str = "RemoteConnectionProbe";

/// Also fills in the endpoint, the one part of the spec that comes from the providers.
pub(super) fn update(cluster: &mut Cluster, seen: &Observed, deleting: Condition) {
    // These are the topology controller's.
    let plans = [&cluster.status.control_plane, &cluster.status.workers].map(|part| part.upgrade_plan.clone());
    follow_infrastructure(cluster, seen);
    follow_control_plane(cluster, seen);
    cluster.status.workers = worker_counts(&seen.members);
    [cluster.status.control_plane.upgrade_plan, cluster.status.workers.upgrade_plan] = plans;
    cluster.status.phase = Some(phase(cluster));

    let conditions = &mut cluster.status.conditions;
    conditions.extend(probe(&seen.connection, conditions));
    conditions.extend(aggregates(seen));
    conditions.set(deleting);

    let mut inputs =
        vec![REMOTE_CONNECTION_PROBE, types::INFRASTRUCTURE_READY, CONTROL_PLANE_AVAILABLE, WORKERS_AVAILABLE];
    // A topology that is on its way, as in an upgrade, is no reason to call the cluster unavailable.
    let verdict = conditions.reason(types::TOPOLOGY_RECONCILED);
    if cluster.spec.topology.is_some() && verdict.is_none_or(|it| it == reason::RECONCILE_FAILED) {
        inputs.insert(0, types::TOPOLOGY_RECONCILED);
    }
    let summary = Summary::default().with(conditions, types::DELETING, Status::False).requiring(conditions, &inputs);
    let own = &cluster.spec.availability_gates;
    let gates = if own.is_empty() { &seen.class_gates } else { own }.iter();
    let summary =
        gates.fold(summary, |summary, gate| summary.with(conditions, &gate.condition_type, gate.good_status()));
    conditions.set(summary.affirm(types::AVAILABLE, types::AVAILABLE));
}

fn follow_infrastructure(cluster: &mut Cluster, seen: &Observed) {
    let status = &mut cluster.status;
    let Some(infrastructure) = &seen.infrastructure else {
        if cluster.spec.topology.is_some() {
            return status.conditions.set(not_generated(types::INFRASTRUCTURE_READY));
        }
        status.initialization.infrastructure_provisioned = Some(true);
        return status.conditions.set(Condition::yes(types::INFRASTRUCTURE_READY, types::READY));
    };
    if let Some(provided) = infrastructure.initialized() {
        status.initialization.infrastructure_provisioned = Some(true);
        status.failure_domains = provided.failure_domains();
        if cluster.spec.control_plane_endpoint.address().is_none() {
            cluster.spec.control_plane_endpoint =
                provided.endpoint().unwrap_or(cluster.spec.control_plane_endpoint.clone());
        }
    }
    let provisioned = status.initialization.infrastructure_provisioned == Some(true);
    status.conditions.set(infrastructure.mirror(types::INFRASTRUCTURE_READY, provisioned));
}

fn follow_control_plane(cluster: &mut Cluster, seen: &Observed) {
    let status = &mut cluster.status;
    let mut initialized = status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED);
    if let Some(control_plane) = &seen.control_plane {
        if let Some(provided) = control_plane.initialized() {
            status.initialization.control_plane_initialized = Some(true);
            if cluster.spec.control_plane_endpoint.address().is_none() {
                cluster.spec.control_plane_endpoint =
                    provided.endpoint().unwrap_or(cluster.spec.control_plane_endpoint.clone());
            }
        }
        initialized |= status.initialization.control_plane_initialized == Some(true);
        status.conditions.set(control_plane.mirror(CONTROL_PLANE_AVAILABLE, initialized));
        status.control_plane = control_plane.found().map(|provided| provided.replicas()).unwrap_or_default();
    } else if cluster.spec.topology.is_some() {
        status.conditions.set(not_generated(CONTROL_PLANE_AVAILABLE));
    } else {
        let machines = &seen.members.control_planes;
        let summary = MachineSummary::of(machines);
        initialized |= machines.iter().any(|machine| machine.status.node_ref.is_some());
        status.conditions.set(match summary.available() {
            0 => {
                Condition::no(CONTROL_PLANE_AVAILABLE, "NotAvailable").because("No control-plane Machine is available")
            }
            _ => Condition::yes(CONTROL_PLANE_AVAILABLE, types::AVAILABLE),
        });
        status.control_plane = counts(&summary, summary.replicas());
    }
    status.conditions.set(if initialized {
        Condition::yes(types::CONTROL_PLANE_INITIALIZED, "Initialized")
    } else {
        Condition::no(types::CONTROL_PLANE_INITIALIZED, "NotInitialized")
            .because("The control plane has not come up yet")
    });
}

fn not_generated(type_: &str) -> Condition {
    Condition::no(type_, "ObjectDoesNotExist").because("Waiting for the topology to be reconciled")
}

fn worker_counts(members: &Members) -> ClusterReplicaStatus {
    let owners = members.deployments.iter().map(|deployment| deployment.spec.replicas);
    let owners = owners.chain(members.stand_alone_sets().map(|set| set.spec.replicas));
    let owners = owners.chain(members.pools.iter().map(|pool| pool.spec.replicas));
    let stand_alone = members.workers.iter().filter(|machine| machine.controller().is_none()).map(|_| Some(1));
    match owners.chain(stand_alone).flatten().reduce(i32::saturating_add) {
        Some(desired) => {
            let pools = members.pools_without_machines().map(|pool| &pool.status);
            pools.fold(counts(&MachineSummary::of(&members.workers), desired), with_pool)
        }
        None => ClusterReplicaStatus::default(),
    }
}

fn with_pool(sum: ClusterReplicaStatus, pool: &MachinePoolStatus) -> ClusterReplicaStatus {
    let add = |sum: Option<i32>, more: Option<i32>| sum.map(|sum| sum.saturating_add(more.unwrap_or(0)));
    let versions = sum.versions.iter().chain(&pool.versions).map(|it| (&it.version, it.replicas.unwrap_or(1)));
    ClusterReplicaStatus {
        replicas: add(sum.replicas, pool.replicas),
        ready_replicas: add(sum.ready_replicas, pool.ready_replicas),
        available_replicas: add(sum.available_replicas, pool.available_replicas),
        up_to_date_replicas: add(sum.up_to_date_replicas, pool.up_to_date_replicas),
        versions: contract::count_versions(versions),
        ..sum
    }
}

fn counts(summary: &MachineSummary, desired: i32) -> ClusterReplicaStatus {
    ClusterReplicaStatus {
        desired_replicas: Some(desired),
        replicas: Some(summary.replicas()),
        ready_replicas: Some(summary.ready()),
        available_replicas: Some(summary.available()),
        up_to_date_replicas: Some(summary.up_to_date()),
        versions: summary.versions(),
        upgrade_plan: Vec::new(),
    }
}

fn phase(cluster: &Cluster) -> ClusterPhase {
    let (spec, provisioned) = (&cluster.spec, cluster.status.initialization.infrastructure_provisioned == Some(true));
    if cluster.is_deleting() {
        ClusterPhase::Deleting
    } else if provisioned && spec.control_plane_endpoint.address().is_some() {
        ClusterPhase::Provisioned
    } else if spec.infrastructure_ref.is_some() || spec.control_plane_ref.is_some() {
        ClusterPhase::Provisioning
    } else {
        ClusterPhase::Pending
    }
}

/// `None` keeps the last verdict, so that a restart of the daemon does not look like an outage.
fn probe(connection: &Result<(), Unreachable>, conditions: &Conditions) -> Option<Condition> {
    match connection {
        Ok(()) => Some(Condition::yes(REMOTE_CONNECTION_PROBE, "ProbeSucceeded")),
        Err(Unreachable::Connecting) if conditions.get(REMOTE_CONNECTION_PROBE).is_some() => None,
        // No API can answer before that, so its error says nothing.
        Err(Unreachable::NoKubeconfig(_) | Unreachable::Down { .. })
            if !conditions.is_true(types::CONTROL_PLANE_INITIALIZED) =>
        {
            Some(Condition::no(REMOTE_CONNECTION_PROBE, "ProbeFailed").because("Waiting for the control plane"))
        }
        Err(why) => Some(Condition::no(REMOTE_CONNECTION_PROBE, "ProbeFailed").because(why.to_string())),
    }
}

fn aggregates(seen: &Observed) -> [Condition; 9] {
    let members = &seen.members;
    let (control_planes, workers) = (MachineSummary::of(&members.control_planes), MachineSummary::of(&members.workers));
    let deployments =
        || members.deployments.iter().map(|deployment| (deployment.name(), &deployment.status.conditions));
    let pools = || members.pools.iter().map(|pool| (pool.name(), &pool.status.conditions));
    let control_plane =
        seen.control_plane.as_ref().and_then(|lookup| Some((&lookup.reference, lookup.found()?.conditions())));

    // An owner that does not report the condition, such as a MachineSet for `RollingOut`, has no say.
    let activity = |type_| {
        let reports = |(_, conditions): &(&str, &Conditions)| conditions.get(type_).is_some();
        let sets = members.stand_alone_sets().map(|set| (set.name(), &set.status.conditions));
        let summary = control_plane.iter().fold(Summary::default(), |summary, (reference, conditions)| {
            summary.across(
                &reference.kind,
                Some((reference.name.as_str(), conditions)).filter(reports),
                type_,
                Status::False,
            )
        });
        summary
            .across("MachineDeployment", deployments().filter(reports), type_, Status::False)
            .across("MachinePool", pools().filter(reports), type_, Status::False)
            .across("MachineSet", sets.filter(reports), type_, Status::False)
            .raise(type_)
    };
    let workers_available = if members.deployments.is_empty() && members.pools.is_empty() {
        Condition::yes(WORKERS_AVAILABLE, "NoWorkers")
    } else {
        Summary::default()
            .across("MachineDeployment", deployments(), types::AVAILABLE, Status::True)
            .across("MachinePool", pools(), types::AVAILABLE, Status::True)
            .affirm(WORKERS_AVAILABLE, types::AVAILABLE)
    };
    [
        workers_available,
        control_planes.machines_ready("ControlPlaneMachinesReady"),
        workers.machines_ready("WorkerMachinesReady"),
        control_planes.machines_up_to_date("ControlPlaneMachinesUpToDate"),
        workers.machines_up_to_date("WorkerMachinesUpToDate"),
        MachineSummary::of(members.control_planes.iter().chain(&members.workers)).remediating(),
        activity(types::ROLLING_OUT),
        activity(types::SCALING_UP),
        activity(types::SCALING_DOWN),
    ]
}

/// The reasons and messages of the events that a change of status is worth.
pub(super) fn news(before: &ClusterStatus, after: &ClusterStatus) -> Vec<(String, String)> {
    let (was, is) = (&before.initialization, &after.initialization);
    let milestones = [
        (
            was.infrastructure_provisioned != is.infrastructure_provisioned,
            "InfrastructureReady",
            "The infrastructure is provisioned",
        ),
        (
            was.control_plane_initialized != is.control_plane_initialized,
            "ControlPlaneInitialized",
            "The control plane is up",
        ),
    ];
    let reached =
        milestones.into_iter().filter(|(reached, ..)| *reached).map(|(_, reason, text)| (reason.into(), text.into()));
    let phase = after.phase.filter(|_| after.phase != before.phase);
    reached.chain(phase.map(|phase| (phase.to_string(), format!("The Cluster is {phase}")))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::super::lookup::Lookup;
    use super::*;
    use crate::contract::ProviderRole;

    fn update_with(cluster: &mut Cluster, infrastructure: Value, connection: Result<(), Unreachable>) {
        let control_plane = json!({"status": {"initialization": {"controlPlaneInitialized": true}}});
        let seen = Observed {
            infrastructure: Some(Lookup::example(ProviderRole::Infrastructure, Some(infrastructure))),
            control_plane: Some(Lookup::example(ProviderRole::ControlPlane, Some(control_plane))),
            members: Members::default(),
            connection,
            class_gates: Vec::new(),
        };
        update(cluster, &seen, Condition::flag(types::DELETING, false));
    }

    fn provisioned_at(host: &str) -> Value {
        json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": 6443}}, "status": {"initialization": {"provisioned": true}}})
    }

    #[test]
    fn the_endpoint_is_copied_once_and_provisioning_latches() {
        let mut cluster = Cluster::default();
        for infrastructure in [provisioned_at("first"), provisioned_at("second"), json!({})] {
            update_with(&mut cluster, infrastructure, Ok(()));
            assert_eq!(cluster.spec.control_plane_endpoint.address().unwrap(), "first:6443");
            assert_eq!(cluster.status.phase, Some(ClusterPhase::Provisioned));
        }
    }

    #[test]
    fn a_cluster_stays_available_while_a_restarted_daemon_connects() {
        let mut cluster = Cluster::default();
        let down = Unreachable::Down { cause: "refused".into(), since: jiff::Timestamp::UNIX_EPOCH };
        for (connection, available) in [(Ok(()), true), (Err(Unreachable::Connecting), true), (Err(down), false)] {
            update_with(&mut cluster, provisioned_at("lb"), connection);
            assert_eq!(cluster.status.conditions.is_true(types::AVAILABLE), available);
        }
    }

    #[test]
    fn an_availability_gate_holds_until_its_condition_is_reported() {
        let mut cluster: Cluster =
            serde_json::from_value(json!({"spec": {"availabilityGates": [{"conditionType": "Audited"}]}})).unwrap();
        update_with(&mut cluster, provisioned_at("lb"), Ok(()));
        assert_eq!(cluster.status.conditions.get(types::AVAILABLE).unwrap().message, "* Audited: not reported yet");
    }
}
