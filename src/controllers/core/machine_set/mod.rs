//! MachineSet: keeps a number of like Machines, and replaces those that a health check has failed.

mod failures;
mod in_place;
mod observe;
mod plan;
mod preflight;

use self::observe::Observed;
use self::plan::{Decision, Plan};
use super::owned;
use crate::api::common::{InheritedKeys, TemplateMeta};
use crate::api::condition::{Condition, types};
use crate::api::core::{Cluster, Machine, MachineSet};
use crate::api::keys::{finalizer, label};
use crate::api::naming::{self, Owner};
use crate::api::selector;
use crate::contract::{self, MachineParts, MachineSummary};
use crate::controllers::settings::PreflightChecks;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};

pub(super) struct MachineSetController {
    pub(super) preflight_checks: PreflightChecks,
}

impl Controller for MachineSetController {
    type Object = MachineSet;
    const NAME: &'static str = "machineset";
    const FINALIZER: Option<&'static str> = Some(finalizer::MACHINE_SET);
    const DELETION_IS_ROUTINE: bool = true;

    async fn reconcile(&self, set: &mut MachineSet, pass: &Pass) -> Result<Outcome> {
        let cluster_name = set.spec.cluster_name.clone();
        let mut machines = owned::adopt::<Machine>(pass, set, &cluster_name, &set.spec.selector).await?;

        // First, and also while deleting: a new timeout may be all that a blocked drain waits for.
        let metadata = machine_metadata(set);
        contract::record_keys(pass, set, |set| &mut set.status.inherited_keys, &metadata).await?;
        for machine in &mut machines {
            contract::propagate(pass, machine, &metadata, &set.status.inherited_keys, &set.spec.template.spec).await?;
        }
        set.status.inherited_keys = InheritedKeys::of(&metadata);
        let template = &set.spec.template.spec;
        let kinds: Vec<_> = template.bootstrap.config_ref.iter().chain([&template.infrastructure_ref]).collect();
        contract::sweep_parts(pass, set, &cluster_name, &kinds).await?;

        if set.is_deleting() {
            report(set, &machines, None);
            return owned::delete_children(pass, set, &cluster_name, &machines).await;
        }
        match contract::cluster(pass, &cluster_name).await? {
            Some(cluster) => scale(set, &cluster, machines, &self.preflight_checks, pass).await?,
            None => report(set, &machines, Some(&format!("Cluster {cluster_name} does not exist"))),
        }
        Ok(Outcome::Idle)
    }

    fn is_routine(before: &MachineSet, after: &MachineSet) -> bool {
        owned::is_filling(after, after.spec.replicas, before.status.available_replicas, after.status.available_replicas)
    }
}

async fn scale(
    set: &mut MachineSet,
    cluster: &Cluster,
    machines: Vec<Machine>,
    checks: &PreflightChecks,
    pass: &Pass,
) -> Result<()> {
    // One that was orphaned keeps the label, and waits to be adopted.
    if set.controller().is_none() && set.label(label::DEPLOYMENT_NAME).is_none() {
        set.set_owner(cluster.as_owner());
    }
    let mut seen = Observed::of(set, cluster, machines, checks, pass).await?;
    report(set, &seen.machines, seen.parts.as_ref().err().map(String::as_str));

    let mut plan = plan::plan(set, &seen, pass.now());
    if plan.changes_machines() {
        let Some(machines) = owned::confirm(pass, set, cluster.name(), &set.spec.selector).await? else {
            return Ok(());
        };
        seen.machines = machines;
        plan = plan::plan(set, &seen, pass.now());
    }
    apply(set, plan, seen, pass).await
}

async fn apply(set: &mut MachineSet, plan: Plan, seen: Observed, pass: &Pass) -> Result<()> {
    failures::store(plan.failures.as_ref(), set);
    if plan.changes_machines() {
        // The count of failures must be on record before the failed Machine is gone.
        pass.save(set).await?;
    }
    plan.retry_at.inspect(|&time| pass.wake_at(time));

    let batch = plan.create.min(contract::batch_size(seen.machines.len()));
    for mut machine in seen.machines {
        match plan.verdicts.get(machine.name()) {
            Some(Decision::ScaleDown) => {
                pass.delete(&machine).await?;
                pass.note("SuccessfulDelete", format!("Deleted Machine {}", machine.name()));
            }
            Some(Decision::HandOver) => {
                if let Some(destination) = &seen.destination {
                    in_place::hand_over(&mut machine, destination, pass).await?;
                }
            }
            Some(Decision::Update) => {
                if let Ok(parts) = &seen.parts {
                    in_place::begin(&machine, set, parts, pass).await?;
                }
            }
            Some(Decision::Remediate) => pass.delete(&machine).await?,
            Some(Decision::Explain { reason, message }) => {
                let condition = Condition::no(types::OWNER_REMEDIATED, reason).because(message);
                pass.edit(&mut machine, |machine| machine.status.conditions.set(condition)).await?;
            }
            Some(Decision::Recovered) => {
                pass.edit(&mut machine, |machine| machine.status.conditions.remove(types::OWNER_REMEDIATED)).await?;
            }
            None => {}
        }
    }
    if let Ok(parts) = seen.parts {
        for made in 0..batch {
            if !contract::may_extend_batch(pass, set, &set.spec.cluster_name, made).await? {
                break;
            }
            create_machine(set, parts.clone(), pass).await?;
        }
    }
    Ok(())
}

async fn create_machine(set: &MachineSet, parts: MachineParts, pass: &Pass) -> Result<()> {
    let (owner, random) = (Owner::MachineSet(set.name()), naming::random_suffix());
    let name = naming::machine_name(&set.spec.machine_naming, owner, &set.spec.cluster_name, &random);
    let mut machine = Machine { spec: set.spec.template.spec.clone(), ..Machine::default() };
    machine.metadata.name = Some(name.map_err(Error::other)?);

    let machine = contract::create_machine(pass, set, machine, &machine_metadata(set), parts).await?;
    pass.note("SuccessfulCreate", format!("Created Machine {}", machine.name()));
    Ok(())
}

fn machine_metadata(set: &MachineSet) -> TemplateMeta {
    let mut metadata = set.spec.template.metadata.clone();
    metadata.labels.insert(label::CLUSTER_NAME.into(), set.spec.cluster_name.clone());
    metadata.labels.insert(label::SET_NAME.into(), label::value_for(set.name()));
    metadata.labels.extend(set.label(label::DEPLOYMENT_NAME).map(|name| (label::DEPLOYMENT_NAME.into(), name.into())));
    metadata
}

/// `obstacle` says why no Machine can be created.
fn report(set: &mut MachineSet, machines: &[Machine], obstacle: Option<&str>) {
    let summary = MachineSummary::of(machines);
    let deleting = set.is_deleting();
    let desired = if deleting { 0 } else { set.spec.replicas.unwrap_or(1) };
    let status = &mut set.status;
    status.selector = selector::to_query(&set.spec.selector);
    status.replicas = Some(summary.replicas());
    status.ready_replicas = Some(summary.ready());
    status.available_replicas = Some(summary.available());
    status.up_to_date_replicas = Some(summary.up_to_date());
    status.versions = summary.versions();
    status.conditions.extend([
        summary.scaling_up(desired, obstacle),
        summary.scaling_down(desired, None),
        summary.machines_ready("MachinesReady"),
        summary.machines_up_to_date("MachinesUpToDate"),
        summary.remediating(),
        Condition::flag(types::DELETING, deleting).because(if deleting && !machines.is_empty() {
            summary.awaited()
        } else {
            String::new()
        }),
    ]);
}
