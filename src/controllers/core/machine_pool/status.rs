//! A MachinePool's status, from its providers, Machines and Nodes.

use std::cmp::Ordering;

use k8s_openapi::api::core::v1::Node;

use super::nodes;
use super::observe::Observed;
use crate::api::condition::{Condition, types};
use crate::api::core::{MachinePool, MachinePoolPhase as Phase};
use crate::api::keys::annotation;
use crate::contract::{self, MachineSummary};
use crate::object::Object;

/// Copies what the providers report. Unlike a Machine's, a pool's infrastructure may stop being ready.
pub(super) fn follow(pool: &mut MachinePool, seen: &Observed) {
    let (bootstrap, status) = (&mut pool.spec.template.spec.bootstrap, &mut pool.status);
    if let Some(secret) = seen.bootstrap.as_ref().and_then(|config| config.initialized()?.data_secret_name()) {
        bootstrap.data_secret_name = Some(secret);
    }
    if bootstrap.data_secret_name.is_some() {
        status.initialization.bootstrap_data_secret_created = Some(true);
    }

    let ready = seen.infrastructure.initialized();
    if seen.infrastructure.found().is_some() {
        status.initialization.infrastructure_provisioned = Some(ready.is_some());
    }
    if let Some(infrastructure) = ready {
        let (listed, count) = (infrastructure.provider_ids(), infrastructure.replicas().replicas.unwrap_or(0));
        status.replicas = Some(count);
        // A provider that has hosts and lists none has not looked yet, and its Nodes must stay.
        if !listed.is_empty() || count == 0 {
            pool.spec.provider_id_list = listed;
        }
    }
}

pub(super) fn judge(pool: &mut MachinePool, seen: &Observed) {
    let desired = if pool.is_deleting() { 0 } else { pool.spec.replicas.unwrap_or(1) };
    let ready_nodes = if seen.has_machines() {
        count_machines(pool, seen, desired);
        Some(seen.machines.iter().filter(|machine| machine.status.conditions.is_true(types::NODE_READY)).count())
    } else {
        let nodes: Option<Vec<&Node>> = seen.workload.as_ref().map(|(_, all)| nodes::listed(pool, all).collect());
        count_hosts(pool, nodes.as_deref());
        nodes.map(|nodes| nodes.into_iter().filter(|node| nodes::is_ready(node)).count())
    };
    pool.status.phase = Some(phase(pool, ready_nodes));

    let providers = provider_conditions(pool, seen);
    let available = available(pool, desired, &providers);
    pool.status.conditions.extend(providers.into_iter().chain([available]));
}

fn count_machines(pool: &mut MachinePool, seen: &Observed, desired: i32) {
    let (summary, status) = (MachineSummary::of(&seen.machines), &mut pool.status);
    status.replicas = Some(summary.replicas());
    status.ready_replicas = Some(summary.ready());
    status.available_replicas = Some(summary.available());
    status.up_to_date_replicas = Some(summary.up_to_date());
    status.versions = summary.versions();
    status.conditions.extend([
        summary.scaling_up(desired, None),
        summary.scaling_down(desired, None),
        summary.machines_ready("MachinesReady"),
        summary.remediating(),
    ]);
}

/// With no Machines, the provider's count has to stand for the others.
fn count_hosts(pool: &mut MachinePool, nodes: Option<&[&Node]>) {
    let status = &mut pool.status;
    (status.ready_replicas, status.available_replicas) = (status.replicas, status.replicas);
    status.up_to_date_replicas = status.replicas.and(pool.spec.replicas);
    if let Some(nodes) = nodes {
        let systems = nodes.iter().filter_map(|node| node.status.as_ref()?.node_info.as_ref());
        status.versions = contract::count_versions(systems.map(|system| (&system.kubelet_version, 1)));
    }
}

/// `ready_nodes` is `None` while the cluster does not answer.
fn phase(pool: &MachinePool, ready_nodes: Option<usize>) -> Phase {
    let (status, reached) = (&pool.status, &pool.status.initialization);
    let desired = usize::try_from(pool.spec.replicas.unwrap_or(1)).unwrap_or(0);
    let is_autoscaled = pool.annotation(annotation::REPLICAS_MANAGED_BY).is_some_and(|value| value != "false");
    if pool.is_deleting() {
        Phase::Deleting
    } else if reached.infrastructure_provisioned == Some(true) {
        match ready_nodes.map(|ready| ready.cmp(&desired)) {
            None => status.phase.unwrap_or(Phase::Provisioning),
            Some(Ordering::Equal) => Phase::Running,
            Some(_) if is_autoscaled => Phase::Scaling,
            Some(Ordering::Less) => Phase::ScalingUp,
            Some(Ordering::Greater) => Phase::ScalingDown,
        }
    } else if !status.node_refs.is_empty() {
        Phase::Provisioned
    } else if reached.bootstrap_data_secret_created == Some(true) {
        Phase::Provisioning
    } else {
        Phase::Pending
    }
}

fn provider_conditions(pool: &MachinePool, seen: &Observed) -> [Condition; 2] {
    let reached = &pool.status.initialization;
    let bootstrap = match &seen.bootstrap {
        Some(config) => {
            config.mirror(types::BOOTSTRAP_CONFIG_READY, reached.bootstrap_data_secret_created == Some(true))
        }
        None => Condition::yes(types::BOOTSTRAP_CONFIG_READY, "DataSecretProvided"),
    };
    let infrastructure = if seen.cluster.is_none() && !pool.is_deleting() {
        let message = format!("Cluster {} does not exist", pool.spec.cluster_name);
        Condition::no(types::INFRASTRUCTURE_READY, "ClusterDoesNotExist").because(message)
    } else {
        seen.infrastructure.mirror(types::INFRASTRUCTURE_READY, reached.infrastructure_provisioned == Some(true))
    };
    [bootstrap, infrastructure]
}

/// A shortfall is explained by the first provider that has something to say.
fn available(pool: &MachinePool, desired: i32, providers: &[Condition]) -> Condition {
    let available = pool.status.available_replicas.unwrap_or(0);
    if pool.is_deleting() {
        return Condition::flag(types::AVAILABLE, false).because("The pool is being deleted");
    }
    if available >= desired {
        return Condition::flag(types::AVAILABLE, true);
    }
    let mut causes = providers.iter().chain(pool.status.conditions.get("MachinesReady"));
    let cause = causes.find(|it| !it.message.is_empty()).map(|it| format!("\n{}", it.message)).unwrap_or_default();
    Condition::flag(types::AVAILABLE, false).because(format!("{available} of {desired} replicas are available{cause}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::super::super::lookup::Lookup;
    use super::*;
    use crate::api::core::Cluster;
    use crate::contract::ProviderRole;

    fn pass(pool: &mut MachinePool, infrastructure: Value) {
        let seen = Observed {
            cluster: Some(Cluster::default()),
            bootstrap: None,
            infrastructure: Lookup::example(ProviderRole::InfrastructurePool, Some(infrastructure)),
            machines: Vec::new(),
            workload: None,
        };
        follow(pool, &seen);
        judge(pool, &seen);
    }

    #[test]
    fn provider_ids_are_read_while_the_provider_is_ready_and_an_empty_list_only_with_no_replicas() {
        let mut pool = MachinePool::default();
        let steps = [
            (false, json!(["a"]), 1, ""),
            (true, json!(["a", "b"]), 2, "a b"),
            (false, json!(["c"]), 1, "a b"),
            (true, json!([]), 2, "a b"),
            (true, json!([]), 0, ""),
        ];
        for (ready, listed, replicas, want) in steps {
            let status = json!({"ready": ready, "replicas": replicas});
            pass(&mut pool, json!({"spec": {"providerIDList": listed}, "status": status}));
            assert_eq!(pool.spec.provider_id_list.join(" "), want);
            assert_eq!(pool.status.initialization.infrastructure_provisioned, Some(ready));
        }
    }

    #[test]
    fn without_machines_the_providers_count_stands_for_the_others() {
        let mut pool: MachinePool = from_value(json!({"spec": {"replicas": 3}})).unwrap();
        pass(&mut pool, json!({"status": {"ready": true, "replicas": 2}}));

        let status = &pool.status;
        let counts = [status.replicas, status.ready_replicas, status.available_replicas, status.up_to_date_replicas];
        assert_eq!(counts, [2, 2, 2, 3].map(Some));
        assert_eq!(status.conditions.get(types::AVAILABLE).unwrap().message, "2 of 3 replicas are available");
    }

    #[test]
    fn the_phase_follows_the_ready_nodes_once_the_infrastructure_is_ready() {
        let reached = |flag: &str| json!({"status": {"phase": "Running", "initialization": {flag: true}}});
        let provisioned = || reached("infrastructureProvisioned");
        let managed_by = |value| {
            let mut pool = provisioned();
            pool["metadata"] = json!({"annotations": {annotation::REPLICAS_MANAGED_BY: value}});
            pool
        };
        let cases = [
            (json!({}), Some(0), Phase::Pending),
            (reached("bootstrapDataSecretCreated"), Some(0), Phase::Provisioning),
            (json!({"status": {"nodeRefs": [{"name": "a"}]}}), Some(1), Phase::Provisioned),
            (provisioned(), Some(0), Phase::ScalingUp),
            (provisioned(), Some(1), Phase::Running),
            (provisioned(), Some(2), Phase::ScalingDown),
            (provisioned(), None, Phase::Running),
            (managed_by(""), Some(2), Phase::Scaling),
            (managed_by("false"), Some(2), Phase::ScalingDown),
        ];
        for (pool, ready_nodes, want) in cases {
            assert_eq!(phase(&from_value(pool.clone()).unwrap(), ready_nodes), want, "{pool}");
        }
    }
}
