//! Reading a control plane, and reducing it to the planner's [`State`].

use jiff::{SignedDuration, Timestamp};

use super::super::certificates::{self, Unavailable};
use super::super::init;
use super::desired::{self, Command};
use super::health::Component;
use super::inspect::{self, EtcdAccess, Inspection};
use super::outdated;
use super::plan::{
    Departure, Etcd, EtcdRole, FailedHealthCheck, Host, Life, Member, Replica, RetryPolicy, State, Surge, Wait,
};
use super::record::{self, Remediation};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::condition::{Conditions, Status, deletion_step, reason, types};
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{Cluster, Machine};
use crate::api::init_record::{self, InitRecord};
use crate::api::keys::annotation;
use crate::contract;
use crate::extension::in_place::Stage;
use crate::object::{Dynamic, Object};
use crate::runtime::{Error, Pass, Result};
use crate::workload::{Unreachable, Workloads};

const DEFAULT_MIN_HEALTHY_SECONDS: i32 = 3600;

pub(crate) struct Observed {
    /// In the order of `state.machines`.
    pub(crate) instances: Vec<Instance>,
    pub(crate) record: Option<InitRecord>,
    /// Not looked for until the Cluster's infrastructure is there.
    pub(crate) certificates: Option<Result<(), Unavailable>>,
    pub(crate) template: Option<Dynamic>,
    pub(crate) inspection: Inspection,
    pub(crate) state: State,
}

/// A Machine with its two provider objects, as far as they exist.
pub(crate) struct Instance {
    pub(crate) machine: Machine,
    pub(crate) config: Option<KubeadmConfig>,
    pub(crate) infra: Option<Dynamic>,
}

pub(crate) async fn observe(
    pass: &Pass,
    workloads: &Workloads,
    plane: &KubeadmControlPlane,
    cluster: &Cluster,
    machines: Vec<Machine>,
) -> Result<Observed> {
    let mut instances = Vec::new();
    for machine in machines {
        instances.push(Instance::read(pass, machine).await?);
    }
    let provisioned = cluster.status.initialization.infrastructure_provisioned == Some(true);
    // Until its infrastructure is there, a Cluster with no Machines may be a copy whose record is about to be dropped.
    let is_own = provisioned || !instances.is_empty();
    let record = InitRecord::of(&cluster.metadata).map_err(Error::other)?.filter(|_| is_own);
    let is_up = is_own && init_record::is_up(cluster);

    let mut certificates = None;
    if provisioned || is_up {
        let configuration = &plane.spec.kubeadm_config_spec.cluster_configuration;
        certificates = Some(certificates::ensure(pass, cluster, configuration, plane.as_controller()).await?.map(drop));
    }
    let template = read_template(pass, plane, cluster).await?;
    let lack = match (&certificates, &template) {
        _ if !provisioned || cluster.spec.control_plane_endpoint.address().is_none() => Some(Wait::Infrastructure),
        (None | Some(Err(_)), _) => Some(Wait::Certificates),
        (_, Err(problem)) => Some(Wait::Template { problem: problem.clone() }),
        (Some(Ok(())), Ok(_)) => (cluster.version_awaited_by(&plane.spec.version))
            .filter(|_| is_up)
            .map(|version| Wait::Topology { version: version.to_owned() }),
    };

    let inspection = match is_up {
        true => inspect::inspect(pass, workloads, plane, cluster, &instances).await?,
        false => Inspection::NotInitialized,
    };
    let now = pass.now();
    let mut machines: Vec<_> = instances.iter().map(|instance| replica(plane, instance, &inspection, now)).collect();
    let life = match &inspection {
        Inspection::NotInitialized => before_up(plane, record.as_ref(), &mut machines),
        Inspection::Unreachable(why) => Life::Up(Etcd::Unreachable { since: unreachable_since(why, now) }),
        Inspection::Done(inside) => Life::Up(etcd(&inside.etcd, &instances, inside.workload.connected_since())),
    };
    let domains = cluster.status.failure_domains.iter().filter(|domain| domain.control_plane == Some(true));
    let state = State {
        now,
        replicas: plane.spec.replicas.and_then(|replicas| replicas.try_into().ok()).unwrap_or(1).max(1),
        surge: surge(plane),
        retries: retry_policy(plane),
        domains: domains.map(|domain| domain.name.clone()).collect(),
        machines,
        life,
        lack,
        remediation: Remediation::read(plane, record::IN_PROGRESS),
    };
    Ok(Observed { instances, record, certificates, template: template.ok(), inspection, state })
}

/// The infrastructure template, or what is wrong with the reference to it.
async fn read_template(pass: &Pass, plane: &KubeadmControlPlane, cluster: &Cluster) -> Result<Result<Dynamic, String>> {
    let reference = &plane.spec.machine_template.spec.infrastructure_ref;
    if let Err(unserved) = contract::resolve(pass, &reference.api_group, &reference.kind).await? {
        return Ok(Err(unserved.to_string()));
    }
    let template = contract::claim_template(pass, cluster, reference).await?;
    Ok(template.ok_or_else(|| format!("{} {} does not exist", reference.kind, reference.name)))
}

impl Instance {
    async fn read(pass: &Pass, machine: Machine) -> Result<Self> {
        let config = machine.spec.bootstrap.config_ref.as_ref().map_or("", |reference| &reference.name);
        let config = pass.ignoring_status().get(config).await?;
        let infra = contract::find(pass, &machine.spec.infrastructure_ref).await?.map(|found| found.object);
        Ok(Self { machine, config, infra })
    }

    pub(crate) fn host(&self) -> Host {
        let Some(infra) = &self.infra else {
            let existed = self.machine.status.initialization.infrastructure_provisioned == Some(true);
            return if existed { Host::Lost { since: self.machine.created_at() } } else { Host::Pending };
        };
        if infra.field::<String>("spec.providerID").is_none() {
            return Host::Pending;
        }
        let conditions: Conditions = infra.field("status.conditions").unwrap_or_default();
        if let Some(lost) = conditions.get(types::CONTAINER_PROVISIONED).filter(|it| it.status == Status::False) {
            return Host::Lost { since: lost.since().unwrap_or_default() };
        }
        match conditions.get(types::BOOTSTRAP_COMPLETED) {
            Some(bootstrap) if bootstrap.status == Status::True => Host::Bootstrapped,
            Some(bootstrap) if bootstrap.reason == reason::FAILED => Host::Failed,
            _ => Host::Provisioned,
        }
    }
}

fn replica(plane: &KubeadmControlPlane, instance: &Instance, inspection: &Inspection, now: Timestamp) -> Replica {
    let (machine, host) = (&instance.machine, instance.host());
    let pods_run = inspection.inside().zip(machine.node_name()).is_some_and(|(inside, node)| {
        Component::of(plane).iter().all(|component| component.judge(inside, node).status == Status::True)
    });
    let update = Stage::of(machine);
    let wants_new_machine = outdated::deadlines(plane, machine).any(|(deadline, _)| deadline <= now)
        || [annotation::DELETE_MACHINE, annotation::REMEDIATE_MACHINE]
            .iter()
            .any(|key| machine.annotation(key).is_some());
    Replica {
        name: machine.name().to_owned(),
        created: machine.created_at(),
        domain: machine.spec.failure_domain.clone(),
        host,
        has_node: machine.node_name().is_some(),
        pods_healthy: pods_run && !matches!(host, Host::Lost { .. }),
        outdated: update == Some(Stage::Chosen) || !outdated::reasons(plane, instance, now).is_empty(),
        updatable: !wants_new_machine,
        update,
        preferred_victim: machine.annotation(annotation::DELETE_MACHINE).is_some(),
        failed_check: failed_check(machine),
        replaces: Remediation::read(machine, record::REPLACES),
        departure: departure(machine),
    }
}

pub(crate) fn failed_check(machine: &Machine) -> Option<FailedHealthCheck> {
    let conditions = &machine.status.conditions;
    let check = conditions.get(types::HEALTH_CHECK_SUCCEEDED)?;
    (check.status == Status::False && conditions.is_false(types::OWNER_REMEDIATED)).then(|| FailedHealthCheck {
        requested: machine.annotation(annotation::REMEDIATE_MACHINE).is_some(),
        message: check.explanation().to_owned(),
    })
}

pub(crate) fn departure(machine: &Machine) -> Option<Departure> {
    let deleted = machine.deleted_at()?;
    if machine.annotation(annotation::KCP_CLEANUP_HOOK).is_none() {
        return Some(Departure::Released);
    }
    // The kubelet needs its own API server, and that its member, for whatever other hooks still do on the Node.
    let hooks = machine.annotations().keys().filter(|key| key.starts_with(annotation::PRE_TERMINATE_HOOK)).count();
    if hooks > 1
        || machine.status.conditions.reason(types::DELETING) != Some(deletion_step::AWAITING_PRE_TERMINATE_HOOK)
    {
        return Some(Departure::Draining);
    }
    let since = machine.status.deletion.wait_for_pre_terminate_hook_start_time.as_ref();
    Some(Departure::Held { since: since.map_or(deleted, |time| time.0) })
}

fn before_up(plane: &KubeadmControlPlane, record: Option<&InitRecord>, machines: &mut [Replica]) -> Life {
    let (attempt, at) = match record {
        Some(InitRecord::Initialising(attempt)) => return Life::Initializing { machine: attempt.machine.clone() },
        Some(InitRecord::Abandoned { attempt, at, .. }) => (attempt, *at),
        Some(InitRecord::Up) | None => return Life::Untried,
    };
    let template = &plane.spec.machine_template.spec.infrastructure_ref.name;
    let mut corrected =
        attempt.spec_hash != init::spec_hash(&plane.spec.version, &desired::config(plane, Command::Init), template);
    // Even a field that would start no rollout, such as the DNS image, may be what made kubeadm fail.
    if let Some(failed) = machines.iter_mut().find(|machine| machine.name == attempt.machine) {
        failed.outdated |= corrected;
        corrected = failed.outdated;
    }
    if corrected {
        Life::Untried
    } else {
        Life::Abandoned { machine: attempt.machine.clone(), attempt: attempt.number, at }
    }
}

fn unreachable_since(why: &Unreachable, now: Timestamp) -> Timestamp {
    match why {
        Unreachable::Connecting | Unreachable::Stopped => now,
        Unreachable::Down { since, .. } => *since,
        Unreachable::NoKubeconfig(_) | Unreachable::BadKubeconfig { .. } => Timestamp::UNIX_EPOCH,
    }
}

fn etcd(access: &EtcdAccess, instances: &[Instance], connected: Timestamp) -> Etcd {
    let Some(membership) = access.membership() else {
        return if matches!(access, EtcdAccess::External) { Etcd::External } else { Etcd::Silent { connected } };
    };
    let members = membership.members.iter().map(|member| {
        let instance = instances.iter().find(|instance| access.member_of(instance) == Some(member));
        let answer = instance.and_then(|instance| access.answer(instance));
        Member {
            id: member.id,
            machine: instance.map(|instance| instance.machine.name().to_owned()),
            role: match member.is_learner {
                true => EtcdRole::Learner,
                false if member.id == membership.leader => EtcdRole::Leader,
                false => EtcdRole::Follower,
            },
            healthy: matches!(answer, Some(Ok(id)) if *id == member.id) && access.alarms_of(member.id).is_empty(),
        }
    });
    Etcd::Stacked(members.collect())
}

fn surge(plane: &KubeadmControlPlane) -> Surge {
    // The scale subresource can shrink a control plane below the three replicas that removing first needs.
    if plane.spec.max_surge() == 0 && plane.spec.replicas >= Some(3) { Surge::RemoveFirst } else { Surge::AddFirst }
}

fn retry_policy(plane: &KubeadmControlPlane) -> RetryPolicy {
    let spec = &plane.spec.remediation;
    let seconds = |count: i32| SignedDuration::from_secs(count.into());
    RetryPolicy {
        limit: spec.max_retry.map(|limit| limit.try_into().unwrap_or(0)),
        period: seconds(spec.retry_period_seconds.unwrap_or(0)),
        min_healthy: seconds(spec.min_healthy_period_seconds.unwrap_or(DEFAULT_MIN_HEALTHY_SECONDS)),
    }
}
