//! MachineHealthChecks. This controller only judges and marks: a Machine's owner replaces it.

mod clock;
mod external;
mod health;
mod limit;
mod observe;
mod plan;
#[cfg(test)]
mod tests;

use self::clock::Awake;
use self::limit::Allowance;
use self::observe::Observed;
use self::plan::{Plan, Remedy, Step};
use crate::api::condition::{Condition, Status, types};
use crate::api::core::{Cluster, Machine, MachineHealthCheck};
use crate::api::countdown;
use crate::api::keys::label;
use crate::api::power::STOPPED;
use crate::object::Object;
use crate::runtime::{Controller, Manager, Outcome, Pass, Result};
use crate::workload::{Unreachable, Workloads};

const REMEDIATION_ALLOWED: &str = "RemediationAllowed";
const WAITING_FOR_REMEDIATION: &str = "WaitingForRemediation";

pub(crate) fn register(manager: &mut Manager, workloads: &Workloads) {
    manager.add(HealthCheckController { workloads: workloads.clone(), awake: Awake::new() });
}

struct HealthCheckController {
    workloads: Workloads,
    awake: Awake,
}

impl Controller for HealthCheckController {
    type Object = MachineHealthCheck;
    const NAME: &'static str = "machinehealthcheck";
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, check: &mut MachineHealthCheck, pass: &Pass) -> Result<Outcome> {
        let cluster = pass.get::<Cluster>(&check.spec.cluster_name).await?;
        let Some(cluster) = cluster.filter(|cluster| !cluster.is_deleting() && !check.is_deleting()) else {
            return Ok(Outcome::Idle);
        };
        check.set_owner(cluster.as_owner());
        check.set_label(label::CLUSTER_NAME, cluster.name());

        let workload = if cluster.status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED) {
            match self.workloads.connect(pass, &cluster).await? {
                Ok(workload) => Some(workload),
                // An outage that all Machines share says nothing about any one of them.
                Err(unreachable) => {
                    report_blindness(check, &unreachable);
                    if matches!(unreachable, Unreachable::Stopped) {
                        withdraw_verdicts(pass, check).await?;
                    }
                    return Ok(Outcome::Idle);
                }
            }
        } else {
            None
        };

        let seen = Observed::read(pass, check, cluster, workload.as_ref(), self.awake.since()).await?;
        let plan = plan::plan(check, &seen, pass.now());
        if let Some(deadline) = plan.next_deadline {
            pass.wake_at(deadline);
        }
        report(check, &plan, pass);

        // One Machine's trouble must not hold up the verdicts on the others.
        let mut outcome = Ok(Outcome::Idle);
        for (target, step) in seen.targets.into_iter().zip(plan.steps) {
            outcome = apply(pass, check, target.machine, step).await.and(outcome);
        }
        outcome
    }
}

fn report_blindness(check: &mut MachineHealthCheck, unreachable: &Unreachable) {
    // Every timeout starts again with the connection.
    countdown::report(&mut check.status.conditions, &[]);
    if !matches!(unreachable, Unreachable::Connecting) {
        let message = format!("No Machine is judged: {unreachable}");
        check.status.conditions.set(Condition::unknown(REMEDIATION_ALLOWED, "ConnectionDown").because(message));
    }
}

/// A start may well cure a Machine, and its owner would replace it before it could be judged again.
async fn withdraw_verdicts(pass: &Pass, check: &MachineHealthCheck) -> Result<()> {
    let open = Condition::unknown(types::HEALTH_CHECK_SUCCEEDED, STOPPED).because("The cluster is stopped");
    for mut machine in pass.members::<Machine>(&check.spec.cluster_name).await? {
        if observe::selects(check, &machine) && machine.status.conditions.is_false(types::HEALTH_CHECK_SUCCEEDED) {
            pass.edit(&mut machine, |machine| machine.status.conditions.set(open.clone())).await?;
        }
    }
    Ok(())
}

fn report(check: &mut MachineHealthCheck, plan: &Plan, pass: &Pass) {
    let status = &mut check.status;
    status.targets.clone_from(&plan.targets);
    status.expected_machines = Some(plan.expected);
    status.current_healthy = Some(plan.healthy);
    countdown::report(&mut status.conditions, &plan.countdowns);
    match &plan.allowance {
        Allowance::Within { spare } => {
            status.remediations_allowed = Some(*spare);
            status.conditions.set(Condition::flag(REMEDIATION_ALLOWED, true));
        }
        Allowance::Outside(why) => {
            status.remediations_allowed = Some(0);
            status.conditions.set(Condition::no(REMEDIATION_ALLOWED, "TooManyUnhealthy").because(why));
            if plan.steps.iter().any(|step| step.remedy == Remedy::Withheld) {
                pass.warn("RemediationRestricted", why);
            }
        }
    }
}

async fn apply(pass: &Pass, check: &MachineHealthCheck, mut machine: Machine, step: Step) -> Result<()> {
    let template = check.spec.remediation.template_ref.as_ref();
    let fresh_failure = step.condition.clone().filter(|condition| {
        condition.status == Status::False && !machine.status.conditions.is_false(types::HEALTH_CHECK_SUCCEEDED)
    });

    pass.edit(&mut machine, |machine| {
        let conditions = &mut machine.status.conditions;
        conditions.extend(step.condition);
        // From here on the reason is the owner's to change.
        if step.remedy == Remedy::Needed && template.is_none() && !conditions.is_false(types::OWNER_REMEDIATED) {
            let request = Condition::no(types::OWNER_REMEDIATED, WAITING_FOR_REMEDIATION);
            conditions.set(request.because("Waiting for the Machine's owner to replace it"));
        }
    })
    .await?;
    if let Some(failure) = fresh_failure {
        pass.note_on(&machine, "MachineMarkedUnhealthy", failure.message);
    }

    match (template, step.remedy) {
        (Some(template), Remedy::Needed) => external::request(pass, template, &mut machine).await,
        (Some(template), Remedy::Unneeded) => external::withdraw(pass, template, &mut machine).await,
        (None, _) | (_, Remedy::Withheld | Remedy::Undecided) => Ok(()),
    }
}
