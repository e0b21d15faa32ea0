//! One Machine for each of the provider's infra machines.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::observe::Observed;
use crate::api::common::{InheritedKeys, TemplateMeta};
use crate::api::condition::{Condition, types};
use crate::api::core::{Bootstrap, Machine, MachinePool, MachineSpec};
use crate::api::keys::{finalizer, label};
use crate::api::version::Version;
use crate::contract;
use crate::object::{Dynamic, Object};
use crate::runtime::{Pass, Result};

/// A Machine that never joins is kept for this long, so that a pool whose hosts all fail at once does not churn.
const LEAST_LIFE: SignedDuration = SignedDuration::from_mins(2);

/// Brings the Machines up to the template's in-place fields. Their infra machines are the provider's own.
pub(super) async fn propagate(pool: &mut MachinePool, machines: &mut [Machine], pass: &Pass) -> Result<()> {
    let metadata = metadata(pool);
    contract::record_keys(pass, pool, |pool| &mut pool.status.inherited_keys, &metadata).await?;
    for machine in machines {
        pass.edit(machine, |machine| follow_template(machine, pool)).await?;
    }
    pool.status.inherited_keys = InheritedKeys::of(&metadata);
    Ok(())
}

fn follow_template(machine: &mut Machine, pool: &MachinePool) {
    machine.renew_owner(pool);
    contract::copy_in_place_fields(&mut machine.spec, &pool.spec.template.spec);
    // A hook that was lifted from a deleting Machine must stay lifted.
    if !machine.is_deleting() {
        contract::inherit(machine, &metadata(pool), &pool.status.inherited_keys);
    }
    // The provider chooses what a host runs, so the kubelet has the last word.
    let running = machine.status.node_info.as_ref().and_then(|info| info.kubelet_version.parse::<Version>().ok());
    if let Some(version) = running {
        machine.spec.version = Some(version.to_string());
    }
    // And where it runs. In the spec, that outlasts a move.
    if machine.spec.failure_domain.is_none() {
        machine.spec.failure_domain.clone_from(&machine.status.failure_domain);
    }
}

fn metadata(pool: &MachinePool) -> TemplateMeta {
    let mut metadata = pool.spec.template.metadata.clone();
    metadata.labels.insert(label::CLUSTER_NAME.into(), pool.spec.cluster_name.clone());
    metadata.labels.insert(label::POOL_NAME.into(), label::value_for(pool.name()));
    metadata
}

pub(super) async fn tend(pool: &MachinePool, seen: &mut Observed, pass: &Pass) -> Result<()> {
    for machine in &mut seen.machines {
        if !machine.is_deleting() && has_lost_its_host(machine, pass).await? {
            pass.delete(machine).await?;
        } else {
            remediate(machine, pass).await?;
        }
    }
    let served: HashSet<_> = seen.machines.iter().map(|machine| machine.spec.infrastructure_ref.name.clone()).collect();
    for host in hosts(pool, seen, pass).await? {
        if !served.contains(host.name()) && !host.is_deleting() {
            seen.machines.extend(provide_machine(pool, &host, pass).await?);
        }
    }
    Ok(())
}

async fn has_lost_its_host(machine: &Machine, pass: &Pass) -> Result<bool> {
    let host = contract::find_for_deletion(&pass.ignoring_status(), &machine.spec.infrastructure_ref).await?;
    Ok(host.is_none_or(|host| host.object.is_deleting()))
}

async fn hosts(pool: &MachinePool, seen: &Observed, pass: &Pass) -> Result<Vec<Dynamic>> {
    let Some(kind) = seen.machine_kind() else { return Ok(Vec::new()) };
    let served = contract::resolve(pass, &seen.infrastructure.reference.api_group, &kind).await??;
    let mut hosts = pass.ignoring_status().members_dynamic(&served.resource, &pool.spec.cluster_name).await?;
    hosts.retain(|host| host.label(label::POOL_NAME) == Some(&label::value_for(pool.name())));
    Ok(hosts)
}

/// Creates the host's Machine, or takes back one that has lost its owner.
async fn provide_machine(pool: &MachinePool, host: &Dynamic, pass: &Pass) -> Result<Option<Machine>> {
    // A stale cache may still show the host of a Machine that has just gone.
    let fresh = pass.live().ignoring_status().get_dynamic(&host.resource, host.name()).await?;
    if fresh.is_none_or(|host| host.is_deleting()) || !contract::may_grow(pass, pool, &pool.spec.cluster_name).await? {
        return Ok(None);
    }
    let wanted = new_machine(pool, host);
    let is_stray = |machine: &Machine| {
        super::rival(pool, machine).is_none() && machine.spec.infrastructure_ref == wanted.spec.infrastructure_ref
    };
    let Some(mut stray) = pass.get::<Machine>(host.name()).await?.filter(is_stray) else {
        let machine = pass.create(wanted).await?;
        pass.note("SuccessfulCreate", format!("Created Machine {}", machine.name()));
        return Ok(Some(machine));
    };
    pass.edit(&mut stray, |machine| machine.set_owner(pool.as_controller())).await?;
    Ok(Some(stray))
}

fn new_machine(pool: &MachinePool, host: &impl Object) -> Machine {
    let spec = MachineSpec {
        cluster_name: pool.spec.cluster_name.clone(),
        // The provider bootstraps the host, with the pool's data.
        bootstrap: Bootstrap { config_ref: None, data_secret_name: Some(String::new()) },
        infrastructure_ref: host.to_reference(),
        version: pool.spec.template.spec.version.clone(),
        ..MachineSpec::default()
    };
    let mut machine = Machine { spec, ..Machine::default() };
    machine.metadata.name = Some(host.name().to_owned());
    machine.metadata.finalizers = Some(vec![finalizer::MACHINE.to_owned()]);
    machine.set_owner(pool.as_controller());
    follow_template(&mut machine, pool);
    machine
}

#[derive(Debug, PartialEq)]
enum Remedy {
    /// Deleting the Machine deletes its host, and the provider makes another.
    Delete,
    DeferUntil(Timestamp),
    Recovered,
}

fn remedy(machine: &Machine, now: Timestamp) -> Option<Remedy> {
    let conditions = &machine.status.conditions;
    let old_enough_at = machine.created_at().checked_add(LEAST_LIFE).unwrap_or(Timestamp::MAX);
    if machine.is_deleting() || !conditions.is_false(types::OWNER_REMEDIATED) {
        None
    } else if !conditions.is_false(types::HEALTH_CHECK_SUCCEEDED) {
        Some(Remedy::Recovered)
    } else if machine.status.node_ref.is_none() && now < old_enough_at {
        Some(Remedy::DeferUntil(old_enough_at))
    } else {
        Some(Remedy::Delete)
    }
}

async fn remediate(machine: &mut Machine, pass: &Pass) -> Result<()> {
    match remedy(machine, pass.now()) {
        None => Ok(()),
        Some(Remedy::Delete) => pass.delete(machine).await,
        Some(Remedy::Recovered) => pass.edit(machine, |it| it.status.conditions.remove(types::OWNER_REMEDIATED)).await,
        Some(Remedy::DeferUntil(time)) => {
            pass.wake_at(time);
            let deferred = Condition::no(types::OWNER_REMEDIATED, "RemediationDeferred")
                .because(format!("The Machine never joined, and is replaced at {time:.0}"));
            if machine.status.conditions.reason(types::OWNER_REMEDIATED) == Some(&deferred.reason) {
                return Ok(());
            }
            pass.edit(machine, |machine| machine.status.conditions.set(deferred)).await
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::api::infrastructure::DevMachine;

    #[test]
    fn a_machine_has_the_templates_in_place_fields_and_in_the_end_its_kubelets_version() {
        let template = json!({
            "metadata": {"labels": {"team": "a"}},
            "spec": {"version": "v1.34.3", "minReadySeconds": 5, "bootstrap": {"dataSecretName": "data"}},
        });
        let pool = json!({"metadata": {"name": "spot"}, "spec": {"clusterName": "demo", "template": template}});
        let pool: MachinePool = from_value(pool).unwrap();
        let host: DevMachine = from_value(json!({"metadata": {"name": "worker-x"}})).unwrap();

        let mut machine = new_machine(&pool, &host);
        assert_eq!((machine.label("team"), machine.label(label::POOL_NAME)), (Some("a"), Some("spot")));
        assert_eq!((machine.spec.min_ready_seconds, machine.spec.version.as_deref()), (Some(5), Some("v1.34.3")));
        assert_eq!(machine.spec.bootstrap.data_secret_name.as_deref(), Some(""));

        machine.status.node_info.get_or_insert_default().kubelet_version = "v1.33.4".into();
        follow_template(&mut machine, &pool);
        assert_eq!(machine.spec.version.as_deref(), Some("v1.33.4"));
    }

    #[test]
    fn an_unhealthy_machine_goes_at_once_unless_it_is_young_and_never_joined() {
        let born = Timestamp::UNIX_EPOCH;
        let cases = [
            ("unhealthy", "False", true, born, Remedy::Delete),
            ("healthy again", "True", true, born, Remedy::Recovered),
            ("never joined", "False", false, born, Remedy::DeferUntil(born + LEAST_LIFE)),
            ("never joined, and old", "False", false, born + LEAST_LIFE, Remedy::Delete),
        ];
        for (case, healthy, joined, now, want) in cases {
            let conditions = json!([
                {"type": types::HEALTH_CHECK_SUCCEEDED, "status": healthy},
                {"type": types::OWNER_REMEDIATED, "status": "False"},
            ]);
            let status = json!({"conditions": conditions, "nodeRef": joined.then(|| json!({"name": "a"}))});
            assert_eq!(remedy(&from_value(json!({"status": status})).unwrap(), now), Some(want), "{case}");
        }
        assert_eq!(remedy(&Machine::default(), born), None);
    }
}
