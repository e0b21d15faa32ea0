//! DockerCluster and DevCluster: a load balancer that comes before the first machine and goes after the last.

use std::marker::PhantomData;

use kube::api::ObjectMeta;

use super::kinds::{InfraCluster, On};
use super::members::{self, AnyInfraCluster, AnyInfraMachine};
use super::{Context, ask, balancer, power};
use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, Summary, name_some, types};
use crate::api::core::{Cluster, Machine};
use crate::api::identity::{self, ClusterId, Identity};
use crate::api::keys::{annotation, finalizer, label};
use crate::api::power::{Power, STARTING, STOPPED};
use crate::api::record::Record;
use crate::backend::{Backend, BalancerState, Endpoint};
use crate::contract;
use crate::docker::Removal;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Reader, Result};

const LOAD_BALANCER_AVAILABLE: &str = "LoadBalancerAvailable";
/// The fault by which an in-memory cluster's API stops answering.
const NO_API: &str = "drop-api";

pub(super) struct Clusters<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for Clusters<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = Some(finalizer::INFRA_CLUSTER);

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        if object.is_deleting() {
            return delete(&self.0, object, pass).await;
        }
        let Some(cluster) = contract::resolve_owner::<Cluster>(&pass.ignoring_status(), object).await? else {
            return Ok(Outcome::Idle);
        };

        object.set_label(label::CLUSTER_NAME, cluster.name());
        // The ID is stored before anything carries it, or a crash would leave containers that belong to nobody.
        let Some(Identity { id, address, .. }) = Identity::confirmed(&cluster.metadata) else {
            if let Err(unreadable) = Identity::of(&cluster.metadata) {
                report(object, Condition::no(LOAD_BALANCER_AVAILABLE, FAILED).because(unreadable.to_string()));
            }
            return Ok(Outcome::Idle);
        };
        identity::ON_INFRASTRUCTURE.into_iter().for_each(|key| object.remove_annotation(key));
        let has_served =
            object.status().cluster_id.is_some() || cluster.annotation(annotation::PUBLISHED_ENDPOINT).is_some();
        if !has_served && address.is_some() && object.endpoint().host == address {
            // It has come with a copy of another cluster's objects.
            object.endpoint_mut().host = None;
        }
        object.status_mut().cluster_id = Some(id.to_string());
        let infra_cluster = AnyInfraCluster::new(object, cluster.name(), id);
        serve(&self.0, object, pass, &cluster, infra_cluster).await?;
        Ok(Outcome::Idle)
    }
}

async fn serve(
    context: &Context,
    object: &mut impl InfraCluster,
    pass: &Pass,
    cluster: &Cluster,
    mut infra_cluster: AnyInfraCluster,
) -> Result<()> {
    power::follow(context, pass, cluster, &infra_cluster, &mut object.status_mut().conditions).await?;
    if infra_cluster.is_managed_externally {
        return Ok(());
    }
    object.status_mut().failure_domains = object.failure_domains().to_vec();
    let power = Power::of(&cluster.metadata);
    if power == Power::Stopped {
        if !infra_cluster.settings.is_docker() {
            infra_cluster.fault = Some(NO_API.to_owned());
            balancer::ensure(context, pass, cluster, &infra_cluster, false).await?;
        }
        report_stop(object);
        return Ok(());
    }
    // Should the cache not yet know of a deletion, the finalizer still sees to it that the balancer is removed.
    let may_create = !cluster.is_deleting() && !object.is_deleting();

    let unavailable = |reason, message: String| Condition::no(LOAD_BALANCER_AVAILABLE, reason).because(message);
    let condition = match balancer::ensure(context, pass, cluster, &infra_cluster, may_create).await {
        Ok(BalancerState::Serving(endpoint)) => {
            pass.edit(&mut cluster.clone(), |cluster| balancer::record(cluster, &infra_cluster, &endpoint)).await?;
            publish(object, endpoint);
            Condition::yes(LOAD_BALANCER_AVAILABLE, "Available")
        }
        Ok(BalancerState::Starting(doing)) => unavailable("NotAvailable", doing),
        // The command that starts it may be about to.
        Ok(BalancerState::Unavailable(why)) if power == Power::Starting => unavailable(STARTING, why),
        Ok(BalancerState::Unavailable(why)) => unavailable(FAILED, why),
        Err(error) => {
            // A balancer that has served goes on doing so, whatever keeps us from looking at it.
            if !object.status_mut().conditions.is_true(LOAD_BALANCER_AVAILABLE) {
                report(object, unavailable("InternalError", error.to_string()));
            }
            return Err(error);
        }
    };
    report(object, condition);
    Ok(())
}

fn publish(object: &mut impl InfraCluster, endpoint: Endpoint) {
    let in_spec = object.endpoint_mut();
    // A port without a host may be a default that the backend cannot follow.
    if in_spec.host.is_none() {
        (in_spec.host, in_spec.port) = (Some(endpoint.host), None);
    }
    in_spec.port.get_or_insert(endpoint.port.into());
    object.status_mut().initialization.provisioned = Some(true);
}

fn report(object: &mut impl InfraCluster, balancer: Condition) {
    let conditions = &mut object.status_mut().conditions;
    conditions.set(balancer);
    conditions.set(Summary::default().requiring(conditions, &[LOAD_BALANCER_AVAILABLE]).affirm(types::READY, "Ready"));
}

/// `Ready` carries the reason, so that the Cluster's own conditions tell of the stop.
fn report_stop(object: &mut impl InfraCluster) {
    let conditions = &mut object.status_mut().conditions;
    let Some(Condition { reason, message, .. }) = conditions.get(STOPPED).cloned() else { return };
    conditions
        .extend([LOAD_BALANCER_AVAILABLE, types::READY].map(|type_| Condition::no(type_, &reason).because(&message)));
}

async fn delete(context: &Context, object: &mut impl InfraCluster, pass: &Pass) -> Result<Outcome> {
    let Some(name) = &contract::cluster_name(object.metadata()).map(str::to_owned) else {
        return Ok(Outcome::Released);
    };
    let cluster = pass.ignoring_status().get::<Cluster>(name).await?;
    // An object that was restored has no status, and one that has outlived its Cluster has nothing else.
    let own = contract::reference_to(object);
    let records = cluster.as_ref().filter(|it| it.spec.infrastructure_ref.as_ref() == Some(&own)).map(Object::metadata);
    let recorded = ClusterId::of(records.unwrap_or(&ObjectMeta::default()), Some(object.metadata()));
    let Some(infra_cluster) =
        AnyInfraCluster::of(object).or_else(|| Some(AnyInfraCluster::new(object, name, recorded?)))
    else {
        return Ok(Outcome::Released);
    };

    let mut awaited = Awaited::read(pass, name).await?;
    if awaited.is_empty() {
        awaited = Awaited::read(&pass.live(), name).await?;
    }
    if !awaited.is_empty() {
        let lives_on = cluster.as_ref().filter(|cluster| !cluster.is_deleting()).map(Object::name);
        object.status_mut().conditions.set(awaited.explain(lives_on));
        if let Some(cluster) = cluster {
            serve(context, object, pass, &cluster, infra_cluster).await?;
        }
        return Ok(Outcome::Idle);
    }

    object
        .status_mut()
        .conditions
        .set(Condition::yes(types::DELETING, "Deleting").because("Removing the load balancer"));
    report(object, Condition::no(LOAD_BALANCER_AVAILABLE, "Deleting"));
    let action = "remove the load balancer";
    let removal = match infra_cluster.settings {
        On::Docker(_) => ask(pass, action, context.docker.remove_cluster(pass, &infra_cluster.cluster)).await?,
        On::InMemory(()) => ask(pass, action, context.memory.remove_cluster(pass, &infra_cluster.cluster)).await?,
    };
    Ok(if removal == Removal::Gone { Outcome::Released } else { Outcome::Idle })
}

/// What must be gone before the load balancer may go.
struct Awaited {
    machines: Vec<Machine>,
    infra_machines: Vec<AnyInfraMachine>,
}

impl Awaited {
    async fn read(reader: &Reader, cluster_name: &str) -> Result<Self> {
        let reader = reader.ignoring_status();
        Ok(Self {
            machines: reader.members(cluster_name).await?,
            infra_machines: members::infra_machines(&reader, cluster_name).await?,
        })
    }

    fn is_empty(&self) -> bool {
        self.machines.is_empty() && self.infra_machines.is_empty()
    }

    fn explain(&self, live_cluster: Option<&str>) -> Condition {
        let who = match self.infra_machines.first() {
            Some(first) if self.machines.is_empty() => {
                name_some(&first.kind, self.infra_machines.iter().map(|it| &it.name))
            }
            _ => name_some("Machine", self.machines.iter().map(Object::name)),
        };
        let mut message = format!("Waiting for {who} to be deleted");
        if let Some(cluster) = live_cluster {
            message += &format!(
                ". Cluster {cluster} is not being deleted, so the load balancer keeps serving. To finish, delete the Cluster"
            );
        }
        Condition::yes(types::DELETING, "WaitingForMachinesDeletion").because(message)
    }
}
