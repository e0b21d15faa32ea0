//! Reads what the init record depends on.

use k8s_openapi::Resource;

use super::plan::{Candidate, Fate, Observed};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::condition::{Status, reason, types};
use crate::api::core::{Cluster, ContractVersionedObjectReference, Machine};
use crate::api::init_record::{InfraMachine, InitRecord};
use crate::contract::{self, Provided, ProviderRole};
use crate::object::Object;
use crate::runtime::{Error, Reader, Result};

pub(super) async fn observe(reader: &Reader, cluster: &Cluster) -> Result<Observed> {
    let record = InitRecord::of(&cluster.metadata).map_err(Error::other)?;
    let mut machines = Vec::new();
    for machine in reader.members::<Machine>(cluster.name()).await?.iter().filter(|machine| is_candidate(machine)) {
        let ContractVersionedObjectReference { api_group, kind, name } = machine.spec.infrastructure_ref.clone();
        // One Machine's misspelt kind must not keep the others from initialising.
        let infrastructure = match contract::resolve(reader, &api_group, &kind).await? {
            Ok(_) => contract::find(reader, &machine.spec.infrastructure_ref).await?,
            Err(_) => None,
        };
        let uid = infrastructure.as_ref().map(|found| found.object.uid().to_owned()).unwrap_or_default();
        machines.push(Candidate {
            name: machine.name().to_owned(),
            uid: machine.uid().to_owned(),
            infrastructure: InfraMachine { api_group, kind, name, uid },
            has_data: machine.spec.bootstrap.data_secret_name.is_some(),
            fate: fate(machine, infrastructure.as_ref()),
        });
    }
    Ok(Observed { record, reported_up: cluster.status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED), machines })
}

fn is_candidate(machine: &Machine) -> bool {
    let config = machine.spec.bootstrap.config_ref.as_ref();
    contract::is_control_plane(machine)
        && config.is_some_and(|config| config.kind == KubeadmConfig::KIND && config.api_group == KubeadmConfig::GROUP)
}

/// Success comes first: a control plane that came up stays up, whatever has happened to its machine since.
fn fate(machine: &Machine, infrastructure: Option<&Provided>) -> Fate {
    let conditions = infrastructure.map(|it| it.conditions()).unwrap_or_default();
    let refuted = |type_| conditions.get(type_).filter(|condition| condition.status == Status::False);
    let failed = refuted(types::BOOTSTRAP_COMPLETED).filter(|condition| condition.reason == reason::FAILED);
    // The flag is written together with the condition. The provider ID is written before it.
    let was_provisioned = infrastructure.is_some_and(|found| found.is_initialized(ProviderRole::Infrastructure));
    let lost = refuted(types::CONTAINER_PROVISIONED).filter(|_| was_provisioned);

    if machine.node_name().is_some() || conditions.is_true(types::BOOTSTRAP_COMPLETED) {
        Fate::Bootstrapped
    } else if let Some(condition) = failed.or(lost) {
        Fate::Doomed(format!("Machine {}: {}", machine.name(), condition.explanation()))
    } else if machine.is_deleting() || infrastructure.is_some_and(|found| found.object.is_deleting()) {
        Fate::Doomed(format!("Machine {} was deleted", machine.name()))
    } else {
        Fate::Open
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_final_failure_or_a_lost_container_dooms_a_machine() {
        let doomed = |reason: &str| Fate::Doomed(format!("Machine : {reason}"));
        let cases = [
            (false, types::CONTAINER_PROVISIONED, "False", "WaitingForBootstrapData", Fate::Open),
            (true, types::BOOTSTRAP_COMPLETED, "False", "NotReady", Fate::Open),
            (true, types::BOOTSTRAP_COMPLETED, "True", "Completed", Fate::Bootstrapped),
            (true, types::BOOTSTRAP_COMPLETED, "False", "Failed", doomed("Failed")),
            (true, types::CONTAINER_PROVISIONED, "False", "NotProvisioned", doomed("NotProvisioned")),
        ];
        for (provisioned, type_, status, reason, want) in cases {
            let infrastructure = Provided::example(&json!({ "status": {
                "initialization": { "provisioned": provisioned },
                "conditions": [{ "type": type_, "status": status, "reason": reason }],
            }}));
            assert_eq!(fate(&Machine::default(), Some(&infrastructure)), want, "{type_} {reason}");
        }
    }
}
