//! The KubeadmControlPlane controller: the Machines that run a cluster's API servers and its etcd.
//!
//! A pass observes the Machines and the cluster that they form, [`plan`]s one step, takes it, and reports.

mod addons;
mod adoption;
mod apply;
mod corefile;
mod deletion;
mod desired;
mod health;
mod in_place;
mod inspect;
mod kubeadm_config;
mod kubeconfig;
mod observe;
mod outdated;
mod plan;
mod record;
mod status;

use std::time::Duration;

use self::inspect::Inspection;
pub(crate) use self::observe::Instance;
use self::observe::Observed;
pub(crate) use self::outdated::reasons as rollout_reasons;
use self::plan::{Life, NoRemediation, Plan, Step, Wait};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::common::InheritedKeys;
use crate::api::condition::types;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{Cluster, Machine};
use crate::api::keys::finalizer;
use crate::contract;
use crate::extension::Extensions;
use crate::object::Object;
use crate::runtime::{Controller, Manager, Outcome, Pass, Result};
use crate::workload::{Unreachable, Workloads};

/// No watch reports on etcd's members. Their pods' readiness nearly does, so these are fallbacks.
const ASK_BUSY_ETCD_EVERY: Duration = Duration::from_secs(5);
const ASK_SETTLED_ETCD_EVERY: Duration = Duration::from_secs(60);

pub(crate) fn register(manager: &mut Manager, workloads: &Workloads) {
    manager.add(ControlPlanes { workloads: workloads.clone(), extensions: Extensions::default() });
}

struct ControlPlanes {
    workloads: Workloads,
    extensions: Extensions,
}

impl Controller for ControlPlanes {
    type Object = KubeadmControlPlane;
    const NAME: &'static str = "kubeadmcontrolplane";
    const FINALIZER: Option<&'static str> = Some(finalizer::KUBEADM_CONTROL_PLANE);
    const DELETION_IS_ROUTINE: bool = true;

    async fn reconcile(&self, plane: &mut KubeadmControlPlane, pass: &Pass) -> Result<Outcome> {
        let own = plane.to_reference();
        let cluster = contract::cluster_of(pass, plane).await?;
        let cluster = cluster.filter(|cluster| cluster.spec.control_plane_ref.as_ref() == Some(&own));
        let doomed = plane.is_deleting() || contract::namespace_is_deleting(pass).await?;
        match cluster {
            Some(cluster) if !doomed && !cluster.is_deleting() => self.maintain(plane, &cluster, pass).await,
            cluster => deletion::wind_down(pass, plane, cluster.as_ref()).await,
        }
    }

    /// Workers are created once there is a version, and join once it is initialised.
    fn is_routine(before: &KubeadmControlPlane, after: &KubeadmControlPlane) -> bool {
        let (before, after) = (&before.status, &after.status);
        (&before.version, &before.initialization, &before.last_remediation)
            == (&after.version, &after.initialization, &after.last_remediation)
            && ![before, after].iter().any(|status| status.conditions.is_true(types::AVAILABLE))
    }
}

impl ControlPlanes {
    async fn maintain(&self, plane: &mut KubeadmControlPlane, cluster: &Cluster, pass: &Pass) -> Result<Outcome> {
        let mut machines = match adoption::claim(pass, plane, cluster).await? {
            Ok(machines) => machines,
            Err(refusal) => {
                status::report_refusal(plane, &refusal);
                pass.warn("AdoptionFailed", refusal.to_string());
                return Ok(Outcome::Idle);
            }
        };
        propagate(pass, plane, &mut machines).await?;

        let seen = observe::observe(pass, &self.workloads, plane, cluster, machines).await?;
        let mut plan = plan::plan(&seen.state);
        tracing::debug!(?plan, "planned");
        set_timers(pass, plane, &seen, &plan);

        // None of these may keep the others from happening: a hook must be lifted even with a Secret missing.
        let kept_up = keep_up(pass, plane, cluster, &seen).await;
        let applied = apply::apply(pass, &self.extensions, &self.workloads, plane, cluster, &seen, &plan.step).await;
        if let (Step::UpdateOrDelete { machine }, Err(error)) = (&plan.step, &applied)
            && !error.is_conflict()
        {
            plan.step = Step::Wait(Wait::Updater { machine: machine.clone(), problem: error.to_string() });
        }
        let machines = report_on_machines(pass, plane, &seen, &plan).await?;
        status::report(plane, &seen, &plan, &machines);
        applied.and(kept_up).map(|()| Outcome::Idle)
    }
}

async fn propagate(pass: &Pass, plane: &mut KubeadmControlPlane, machines: &mut [Machine]) -> Result<()> {
    let template = plane.spec.machine_template.metadata.clone();
    contract::record_keys(pass, plane, |plane| &mut plane.status.inherited_keys, &template).await?;
    for machine in machines {
        let cluster = &machine.spec.cluster_name;
        let (metadata, spec) = (desired::metadata(plane, cluster), desired::machine(plane, cluster));
        contract::propagate(pass, machine, &metadata, &plane.status.inherited_keys, &spec).await?;
    }
    plane.status.inherited_keys = InheritedKeys::of(&template);
    Ok(())
}

/// Keeps the kubeconfig, and removes what a pass that died while creating a Machine has left.
async fn keep_up(pass: &Pass, plane: &KubeadmControlPlane, cluster: &Cluster, seen: &Observed) -> Result<()> {
    sweep(pass, plane, cluster.name()).await?;
    match cluster.spec.control_plane_endpoint.address() {
        Some(endpoint) if matches!(seen.certificates, Some(Ok(()))) => {
            kubeconfig::ensure(pass, plane, cluster.name(), &endpoint).await
        }
        _ => Ok(()),
    }
}

async fn sweep(pass: &Pass, plane: &KubeadmControlPlane, cluster: &str) -> Result<()> {
    let (configs, infrastructure) =
        (KubeadmConfig::default().to_reference(), &plane.spec.machine_template.spec.infrastructure_ref);
    contract::sweep_parts(pass, plane, cluster, &[&configs, infrastructure]).await
}

/// Writes the control plane's conditions on its Machines, and returns those that still exist.
async fn report_on_machines(
    pass: &Pass,
    plane: &KubeadmControlPlane,
    seen: &Observed,
    plan: &Plan,
) -> Result<Vec<Machine>> {
    let mut machines = Vec::new();
    for (instance, replica) in seen.instances.iter().zip(&seen.state.machines) {
        // Asking etcd took long enough for the Machine to have changed.
        let latest = pass.get::<Machine>(&replica.name).await?;
        let Some(mut machine) = latest.filter(|machine| machine.uid() == instance.machine.uid()) else { continue };
        pass.edit(&mut machine, |machine| {
            health::report(&mut machine.status.conditions, plane, seen, instance, replica);
            status::report_up_to_date(machine, outdated::reasons(plane, instance, seen.state.now));
            status::report_remediation(machine, plan);
        })
        .await?;
        machines.push(machine);
    }
    Ok(machines)
}

fn set_timers(pass: &Pass, plane: &KubeadmControlPlane, seen: &Observed, plan: &Plan) {
    let state = &seen.state;
    let mut deadlines: Vec<_> =
        seen.instances.iter().flat_map(|it| outdated::deadlines(plane, &it.machine)).map(|(time, _)| time).collect();
    if let Step::Wait(Wait::Backoff { until }) = plan.step {
        deadlines.push(until);
    }
    if let Some((_, NoRemediation::TooSoon { until })) = plan.refusal {
        deadlines.push(until);
    }
    deadlines.into_iter().filter(|&time| time > state.now).for_each(|time| pass.wake_at(time));

    let is_stopped = matches!(seen.inspection, Inspection::Unreachable(Unreachable::Stopped));
    if matches!(state.life, Life::Up(_)) && !state.machines.is_empty() && !is_stopped {
        let settled = plan.step == Step::Settled && state.machines.iter().all(|it| state.ailment(it).is_none());
        pass.wake_after(if settled { ASK_SETTLED_ETCD_EVERY } else { ASK_BUSY_ETCD_EVERY });
    }
}
